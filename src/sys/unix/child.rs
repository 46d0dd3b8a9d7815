//! Signalling a child process, and learning that it has exited.

use std::os::fd::{AsRawFd, OwnedFd};
use std::process::Child;
use std::time::Duration;
use std::{io, mem, thread};

use crate::sys::check;

/// `child` must not have been reaped yet, or its id could be another process's.
pub(crate) fn send_signal(child: &Child, signal: libc::c_int) -> io::Result<()> {
    // SAFETY: the call takes no pointer.
    check(unsafe { libc::kill(child.id() as libc::pid_t, signal) }).map(drop)
}

/// A descriptor that turns readable at the exit of `child`, which must not have been reaped yet. Only Linux
/// has these, from 5.3 on, and some sandboxes forbid them.
#[cfg(target_os = "linux")]
pub(crate) fn exit_descriptor(child: &Child) -> Option<OwnedFd> {
    // SAFETY: the call takes no pointer. The descriptor is new, so nobody else owns it.
    unsafe {
        let fd = check(libc::syscall(libc::SYS_pidfd_open, child.id(), 0)).ok()?;
        Some(std::os::fd::FromRawFd::from_raw_fd(fd as _))
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn exit_descriptor(_: &Child) -> Option<OwnedFd> {
    None
}

/// Whether the process has used half of its descriptors. A new one has the lowest free number.
pub(crate) fn are_descriptors_scarce(newest: &OwnedFd) -> bool {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: the call writes one `rlimit`.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    newest.as_raw_fd() as libc::rlim_t >= limit.rlim_cur / 2
}

/// Blocks until the child has exited or is no child of ours. It does not reap, and leaves SIGCHLD alone.
pub(crate) fn block_until_exit(pid: u32) {
    loop {
        // SAFETY: zeros are a valid `siginfo_t`, and `waitid` writes no more than one.
        let change = unsafe {
            let mut change: libc::siginfo_t = mem::zeroed();
            let flags = libc::WEXITED | libc::WNOWAIT;
            check(libc::waitid(libc::P_PID, pid, &mut change, flags)).map(|_| change.si_code)
        };
        match change {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(_) | Ok(libc::CLD_EXITED | libc::CLD_KILLED | libc::CLD_DUMPED) => return,
            // macOS reports a stopped child too, at once and for as long as it is stopped.
            Ok(_) => thread::sleep(Duration::from_millis(50)),
        }
    }
}
