//! Calls on the standard streams that never block. The parent shares the streams' flags, so those stay as they are.

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

use super::check;
use super::descriptor::{self, AsFd, AsRawFd, BorrowedFd, Direction, MOST_BYTES};

/// Whether a write may still be on its way when [`Output::try_write`] returns.
pub(crate) const WRITES_BEHIND: bool = false;

pub(crate) struct Input(io::Stdin);

impl Input {
    pub fn new() -> Input {
        Input(io::stdin())
    }

    /// Reads what is there, or fails with `WouldBlock`. A stream that is closed is empty.
    pub fn try_read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        descriptor::require_ready(self.as_fd(), Direction::Read)?;
        descriptor::read(self.as_fd(), buffer).or_else(|error| if_closed(error, 0))
    }
}

impl AsFd for Input {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Where standard output or standard error goes.
pub(crate) struct Output {
    /// std's handle, or the terminal behind it, opened anew.
    stream: Box<dyn AsFd + Send + Sync>,
    /// Whether a write could block, and so must be small and wait until there is room.
    may_block: bool,
}

impl Output {
    pub fn stdout() -> Output {
        Output::new(io::stdout())
    }

    pub fn stderr() -> Output {
        Output::new(io::stderr())
    }

    fn new(stream: impl AsFd + Send + Sync + 'static) -> Output {
        // A terminal that polls writable may have room for just one byte, so it needs non-blocking writes.
        if let Some(terminal) = reopen_terminal(stream.as_fd()) {
            return Output { stream: Box::new(terminal), may_block: false };
        }
        let is_file = descriptor::is_storage(stream.as_fd()).unwrap_or(false);
        Output { stream: Box::new(stream), may_block: !is_file }
    }

    /// Writes what fits, or fails with `WouldBlock`. A stream that is closed takes everything.
    pub fn try_write(&self, bytes: &[u8], _may_block: bool) -> io::Result<usize> {
        let mut most = MOST_BYTES;
        if self.may_block {
            descriptor::require_ready(self.as_fd(), Direction::Write)?;
            // A pipe that has polled writable has room for so many.
            most = libc::PIPE_BUF;
        }
        let (fd, len) = (self.as_fd().as_raw_fd(), bytes.len().min(most));
        // SAFETY: the bytes are readable for `len`.
        let written = check(unsafe { libc::write(fd, bytes.as_ptr().cast(), len) });
        written.map(|count| count as usize).or_else(|error| if_closed(error, bytes.len()))
    }

    /// Succeeds once the last write has reached the system, which here is at once.
    pub fn finish_within(&self, _: Duration) -> io::Result<()> {
        Ok(())
    }
}

impl AsFd for Output {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}

/// Gives `count` if `error` says that the descriptor is closed, or is not open in that direction.
fn if_closed(error: io::Error, count: usize) -> io::Result<usize> {
    if error.raw_os_error() == Some(libc::EBADF) { Ok(count) } else { Err(error) }
}

/// Opens the terminal behind `fd` anew for non-blocking writes. The parent process shares the flags of
/// `fd`, but not those of the new descriptor.
fn reopen_terminal(fd: BorrowedFd<'_>) -> Option<File> {
    let mut name = [0_u8; 256];
    // SAFETY: the length is the buffer's own.
    let status = unsafe { libc::ttyname_r(fd.as_raw_fd(), name.as_mut_ptr().cast(), name.len()) };
    let name = CStr::from_bytes_until_nul(&name).ok().filter(|_| status == 0)?.to_bytes();
    // Opening the multiplexer would make a new terminal.
    if name.ends_with(b"ptmx") {
        return None;
    }
    let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
    File::options().write(true).custom_flags(flags).open(OsStr::from_bytes(name)).ok()
}

/// Writes to standard error, and neither locks nor allocates.
pub(crate) fn write_error(text: &str) -> io::Result<()> {
    // SAFETY: the pointer and length come from a live `str`.
    check(unsafe { libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len()) }).map(drop)
}
