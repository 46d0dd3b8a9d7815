//! A descriptor that the user brings.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::{fmt, io};

use super::HalfClose;
use super::methods::readiness;
use super::source::Kind;
use super::source::Source;
use super::stream::{reading_half, writing_half};
use crate::sys::descriptor::{self, Direction};

static KIND: Kind = Kind {
    labels: ["data on a descriptor", "room in a descriptor"],
    is_socket: false,
    holds_clock: false,
};

/// Any descriptor that can be polled: a serial port, inotify, a C library's socket.
///
/// `Read` and `Write` act on the descriptor itself, past any buffer that `T` keeps. For other calls
/// use [`read_with`](Fd::read_with) and [`write_with`](Fd::write_with).
///
/// ```
/// use std::os::unix::net::UnixDatagram;
/// use turnwise::io::Fd;
///
/// let (ours, theirs) = UnixDatagram::pair()?;
/// let ours = Fd::new(ours)?;
/// let length = turnwise::run(|| {
///     turnwise::spawn(move || theirs.send(b"ping"));
///     ours.read_with(|socket| socket.recv(&mut [0; 16]))
/// })?;
/// assert_eq!(length, 4);
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct Fd<T> {
    /// It holds a duplicate, because nothing obliges `T` to keep its own descriptor open.
    source: Source<File>,
    was_nonblocking: bool,
    inner: T,
}

impl<T: AsFd> Fd<T> {
    /// Makes the descriptor non-blocking, which its duplicates will notice too.
    ///
    /// # Errors
    ///
    /// `InvalidInput` for a regular file, a folder or a disk, and for descriptors 0 to 2, whose
    /// flags the parent process shares.
    pub fn new(inner: T) -> io::Result<Fd<T>> {
        let fd = inner.as_fd();
        let refuse = |cause| Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        if descriptor::is_storage(fd)? {
            return refuse("a regular file cannot be polled: use `turnwise::fs::File`");
        } else if fd.as_raw_fd() <= 2 {
            return refuse("for a standard stream use `turnwise::io::{stdin, stdout, stderr}`");
        }
        let duplicate = File::from(fd.try_clone_to_owned()?);
        let was_nonblocking = descriptor::set_nonblocking(duplicate.as_fd(), true)?;
        Ok(Fd { source: Source::new(duplicate, &KIND), was_nonblocking, inner })
    }
}

impl<T> Fd<T> {
    /// The value that was wrapped.
    pub fn get_ref(&self) -> &T {
        &self.inner
    }

    /// Gives the value back, blocking or not as it was at first.
    pub fn into_inner(self) -> io::Result<T> {
        descriptor::set_nonblocking(self.source.as_fd(), self.was_nonblocking)?;
        Ok(self.inner)
    }

    /// Calls `call`, and again each time the descriptor turns readable, until it gives something
    /// other than `WouldBlock` or `Interrupted`.
    ///
    /// If several tasks wait, they try in order until one would block. If the very first would, all try.
    ///
    /// If `call` blocks 32 times in a row while the descriptor stays ready and holds as many bytes, the
    /// tries are spaced out, up to 50 ms apart. So a call that works in steps, or skips datagrams, should go
    /// on until the descriptor itself would block.
    #[track_caller]
    pub fn read_with<R>(&self, mut call: impl FnMut(&T) -> io::Result<R>) -> io::Result<R> {
        self.source.perform_user_call(Direction::Read, |_| call(&self.inner))
    }

    /// Like [`read_with`](Fd::read_with), but waits for the descriptor to turn writable.
    #[track_caller]
    pub fn write_with<R>(&self, mut call: impl FnMut(&T) -> io::Result<R>) -> io::Result<R> {
        self.source.perform_user_call(Direction::Write, |_| call(&self.inner))
    }
}

readiness!(Fd<T>, Read);
readiness!(Fd<T>, Write);
reading_half!(Fd<T>);
writing_half!(Fd<T>);

impl<T> HalfClose for Fd<T> {
    fn half_close(&self) -> io::Result<()> {
        self.source.half_close()
    }
}

impl<T> AsFd for Fd<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.source.as_fd()
    }
}

impl<T> AsRawFd for Fd<T> {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

impl<T: fmt::Debug> fmt::Debug for Fd<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Fd").field(&self.inner).finish()
    }
}
