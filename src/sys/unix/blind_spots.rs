//! Descriptors that macOS's kqueue and `poll` do not report in full.
//!
//! Neither tells that a named pipe's last writer has gone, and both refuse some devices, such as /dev/tty.
//! `select` handles both cases. So it is used for these *blind spots*, and a task that waits on one also tries now and
//! then.

use std::os::fd::RawFd;
use std::time::Duration;
use std::{io, mem, ptr};

use super::check;
use super::descriptor::{Direction, poll_for, status};

/// Always false on Linux.
#[inline]
pub(crate) fn is_blind_spot(fd: RawFd) -> bool {
    let is_refused = || {
        let found = poll_for(fd, libc::POLLIN | libc::POLLOUT, Some(Duration::ZERO));
        found.is_ok_and(|found| found & libc::POLLNVAL != 0)
    };
    cfg!(target_os = "macos")
        && status(fd).is_ok_and(|status| match status.st_mode & libc::S_IFMT {
            // Only a named pipe is on a device.
            libc::S_IFIFO => status.st_dev != 0,
            libc::S_IFCHR => is_refused(),
            _ => false,
        })
}

/// Does the work of `descriptor::poll` for a blind spot. `None` for any other descriptor, and for one whose
/// number is too high for `select`.
pub(super) fn select_if_blind(
    fd: RawFd,
    direction: Direction,
    limit: Option<Duration>,
) -> Option<io::Result<bool>> {
    let fits = usize::try_from(fd).is_ok_and(|fd| fd < libc::FD_SETSIZE);
    (fits && is_blind_spot(fd)).then(|| select(fd, direction, limit))
}

fn select(fd: RawFd, direction: Direction, limit: Option<Duration>) -> io::Result<bool> {
    // macOS refuses a limit of years. The caller asks again.
    let limit = limit.unwrap_or(Duration::MAX).min(Duration::from_secs(24 * 60 * 60));
    let mut limit =
        libc::timeval { tv_sec: limit.as_secs() as _, tv_usec: limit.subsec_micros() as _ };
    // SAFETY: zeros are an empty set, the caller has checked that `fd` fits, and every pointer is to a local.
    let result = unsafe {
        let mut set = mem::zeroed();
        libc::FD_SET(fd, &mut set);
        let mut sets = [ptr::null_mut(); 2];
        sets[direction as usize] = &raw mut set;
        check(libc::select(fd + 1, sets[0], sets[1], ptr::null_mut(), &mut limit))
    };
    match result {
        Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(false),
        result => result.map(|ready| ready > 0),
    }
}

#[cfg(test)]
mod tests;
