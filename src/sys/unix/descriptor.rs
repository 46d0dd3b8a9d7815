//! Calls on a single descriptor.

use std::ffi::c_short;
use std::fs::File;
pub(crate) use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::time::Duration;
use std::{io, mem};

use super::check;
pub(crate) use crate::sys::Direction;

/// Blocks the thread until `fd` is ready or `limit` has passed. A signal ends the wait early.
pub(crate) fn poll(
    fd: impl AsRawFd,
    direction: Direction,
    limit: Option<Duration>,
) -> io::Result<bool> {
    if let Some(result) = super::blind_spots::select_if_blind(fd.as_raw_fd(), direction, limit) {
        return result;
    }
    // Urgent data counts, as it does for `polling`.
    let events = match direction {
        Direction::Read => libc::POLLIN | libc::POLLPRI,
        Direction::Write => libc::POLLOUT,
    };
    poll_for(fd.as_raw_fd(), events, limit).map(|found| found != 0)
}

/// One `poll`. It gives the events that it found.
pub(super) fn poll_for(fd: RawFd, events: c_short, limit: Option<Duration>) -> io::Result<c_short> {
    let millis = limit.map_or(-1, |limit| {
        limit.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(libc::c_int::MAX)
    });
    let mut entry = libc::pollfd { fd, events, revents: 0 };
    // SAFETY: one valid entry, and the count says one.
    match check(unsafe { libc::poll(&mut entry, 1, millis) }) {
        Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(0),
        result => result.map(|_| entry.revents),
    }
}

/// Succeeds if `fd` is ready now, and gives `WouldBlock` if not.
pub(crate) fn require_ready(fd: BorrowedFd<'_>, direction: Direction) -> io::Result<()> {
    match poll(fd, direction, Some(Duration::ZERO))? {
        true => Ok(()),
        false => Err(io::ErrorKind::WouldBlock.into()),
    }
}

/// Whether `fd` is ready now. A failed check counts as ready, so that the call itself reports why.
pub(crate) fn is_ready(fd: RawFd, direction: Direction) -> bool {
    poll(fd, direction, Some(Duration::ZERO)).unwrap_or(true)
}

/// How many bytes the kernel holds in one direction, or zero if the descriptor cannot tell.
#[cold]
pub(crate) fn queued_bytes(fd: BorrowedFd<'_>, direction: Direction) -> u32 {
    let mut count: libc::c_int = 0;
    // SAFETY: each request writes one `int`, or fails.
    let mut ask = |request| unsafe { libc::ioctl(fd.as_raw_fd(), request, &mut count) } == 0;
    // A pipe answers only FIONREAD, at either end.
    let _ = (direction == Direction::Write && ask(libc::TIOCOUTQ)) || ask(libc::FIONREAD);
    count as u32
}

/// Sets or clears O_NONBLOCK, which every duplicate of `fd` shares. Returns the old setting.
pub(crate) fn set_nonblocking(fd: BorrowedFd<'_>, on: bool) -> io::Result<bool> {
    // SAFETY: these commands take no pointer, and the descriptor is open.
    unsafe {
        let old = check(libc::fcntl(fd.as_raw_fd(), libc::F_GETFL))?;
        let new = if on { old | libc::O_NONBLOCK } else { old & !libc::O_NONBLOCK };
        check(libc::fcntl(fd.as_raw_fd(), libc::F_SETFL, new))?;
        Ok(old & libc::O_NONBLOCK != 0)
    }
}

/// Whether `fd` is a file, folder or disk: always "ready", however long a call on it takes.
pub(crate) fn is_storage(fd: BorrowedFd<'_>) -> io::Result<bool> {
    let kind = status(fd.as_raw_fd())?.st_mode & libc::S_IFMT;
    Ok(matches!(kind, libc::S_IFREG | libc::S_IFDIR | libc::S_IFBLK))
}

pub(super) fn status(fd: RawFd) -> io::Result<libc::stat> {
    // SAFETY: zeros are a valid `stat`, and `fstat` writes no more than one.
    unsafe {
        let mut status = mem::zeroed();
        check(libc::fstat(fd, &mut status)).map(|_| status)
    }
}

/// Fills the numbers of any standard streams that are closed, until the result is dropped. A descriptor
/// that is opened meanwhile cannot be taken for one of them.
pub(in crate::sys) fn fill_closed_standard_streams() -> Vec<File> {
    let placeholders = std::iter::from_fn(|| File::open("/dev/null").ok());
    placeholders.take_while(|file| file.as_raw_fd() <= 2).collect()
}

/// One `read`, past any buffer that std keeps for the descriptor.
pub(super) fn read(fd: BorrowedFd<'_>, buffer: &mut [u8]) -> io::Result<usize> {
    let len = buffer.len().min(MOST_BYTES);
    Ok(rustix::io::read(fd, &mut buffer[..len])?)
}

/// macOS refuses a larger transfer, where Linux makes a short one.
pub(super) const MOST_BYTES: usize = libc::c_int::MAX as usize - 1;

/// Implements std's traits for lending a descriptor, by way of the std type that `$inner` refers to. Sockets and
/// handles are one family here.
macro_rules! lent_traits {
    ($family:ident, $type:ty, |$this:ident| $inner:expr) => {
        impl std::os::fd::AsFd for $type {
            fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
                let $this = self;
                std::os::fd::AsFd::as_fd($inner)
            }
        }

        impl std::os::fd::AsRawFd for $type {
            fn as_raw_fd(&self) -> std::os::fd::RawFd {
                std::os::fd::AsFd::as_fd(self).as_raw_fd()
            }
        }
    };
}

/// Implements the conversions to and from a raw descriptor, by way of those to and from an `OwnedFd`.
macro_rules! owned_traits {
    ($family:ident, $name:ident) => {
        /// As the conversion to `OwnedFd`.
        impl std::os::fd::IntoRawFd for $name {
            fn into_raw_fd(self) -> std::os::fd::RawFd {
                std::os::fd::OwnedFd::from(self).into_raw_fd()
            }
        }

        #[allow(unsafe_code)]
        impl std::os::fd::FromRawFd for $name {
            unsafe fn from_raw_fd(fd: std::os::fd::RawFd) -> $name {
                // SAFETY: the caller makes the same promise.
                unsafe { std::os::fd::OwnedFd::from_raw_fd(fd) }.into()
            }
        }
    };
}

pub(crate) use {lent_traits, owned_traits};
