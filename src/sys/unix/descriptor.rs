//! Calls on a single descriptor.

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;
use std::{io, mem};

use crate::sys::check;

/// The half of a descriptor that a call needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Read,
    Write,
}

/// Blocks the thread until `fd` is ready or `limit` has passed. A signal ends the wait early.
pub(crate) fn poll(
    fd: impl AsRawFd,
    direction: Direction,
    limit: Option<Duration>,
) -> io::Result<bool> {
    // Urgent data counts because `polling` reports it: otherwise its waiter would be woken for ever.
    let events = match direction {
        Direction::Read => libc::POLLIN | libc::POLLPRI,
        Direction::Write => libc::POLLOUT,
    };
    let millis = limit.map_or(-1, |limit| {
        limit.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(libc::c_int::MAX)
    });
    let mut entry = libc::pollfd { fd: fd.as_raw_fd(), events, revents: 0 };
    // SAFETY: one valid entry, and the count says one.
    match check(unsafe { libc::poll(&mut entry, 1, millis) }) {
        Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(false),
        result => result.map(|ready| ready > 0),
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
    // SAFETY: zeros are a valid `stat`, and `fstat` writes no more than one.
    let status = unsafe {
        let mut status: libc::stat = mem::zeroed();
        check(libc::fstat(fd.as_raw_fd(), &mut status))?;
        status
    };
    Ok(matches!(status.st_mode & libc::S_IFMT, libc::S_IFREG | libc::S_IFDIR | libc::S_IFBLK))
}

/// Opens the terminal behind `fd` anew for non-blocking writes. The parent process shares the flags of
/// `fd`, but not those of the new descriptor.
pub(crate) fn reopen_terminal(fd: BorrowedFd<'_>) -> Option<File> {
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

/// One `read`, past any buffer that std keeps for the descriptor.
pub(crate) fn read(fd: BorrowedFd<'_>, buffer: &mut [u8]) -> io::Result<usize> {
    let len = buffer.len().min(MOST_BYTES);
    // SAFETY: the buffer is writable for `len` bytes.
    check(unsafe { libc::read(fd.as_raw_fd(), buffer.as_mut_ptr().cast(), len) })
        .map(|n| n as usize)
}

/// One `write`, past any buffer that std keeps for the descriptor.
pub(crate) fn write(fd: BorrowedFd<'_>, bytes: &[u8]) -> io::Result<usize> {
    let len = bytes.len().min(MOST_BYTES);
    // SAFETY: the bytes are readable for `len`.
    check(unsafe { libc::write(fd.as_raw_fd(), bytes.as_ptr().cast(), len) }).map(|n| n as usize)
}

/// macOS refuses a larger count.
const MOST_BYTES: usize = libc::c_int::MAX as usize - 1;

/// A write of this many bytes to a pipe that polled writable does not block.
pub(crate) const ATOMIC_WRITE: usize = libc::PIPE_BUF;
