//! Signalling a child process, and a descriptor that turns readable when it has exited.

use std::os::fd::OwnedFd;
use std::process::Child;
use std::{io, mem, thread};

use crate::sys::{check, explain};

/// `child` must not have been reaped yet, or its id could be another process's.
pub(crate) fn send_signal(child: &Child, signal: libc::c_int) -> io::Result<()> {
    // SAFETY: the call takes no pointer.
    check(unsafe { libc::kill(child.id() as libc::pid_t, signal) }).map(drop)
}

/// Watches `child`, which must not have been reaped yet, and does not reap it.
pub(crate) fn exit_descriptor(child: &Child) -> io::Result<OwnedFd> {
    #[cfg(target_os = "linux")]
    // SAFETY: the call takes no pointer.
    match check(unsafe { libc::syscall(libc::SYS_pidfd_open, child.id(), 0) }) {
        // SAFETY: the descriptor is new, so nobody else owns it.
        Ok(fd) => return Ok(unsafe { std::os::fd::FromRawFd::from_raw_fd(fd as _) }),
        // Kernels before 5.3 lack the call, and some sandboxes forbid it.
        Err(error) if matches!(error.raw_os_error(), Some(libc::ENOSYS | libc::EPERM)) => {}
        Err(error) => return Err(error),
    }
    watch_from_thread(child.id())
}

/// The portable way. It leaves SIGCHLD to the program, at the price of a small thread.
fn watch_from_thread(pid: u32) -> io::Result<OwnedFd> {
    let (reader, writer) = io::pipe()?;
    let watch = move || {
        // SAFETY: zeros are a valid `siginfo_t`, and `waitid` writes no more than one.
        let wait = || unsafe {
            libc::waitid(libc::P_PID, pid, &mut mem::zeroed(), libc::WEXITED | libc::WNOWAIT)
        };
        while check(wait()).is_err_and(|error| error.kind() == io::ErrorKind::Interrupted) {}
        drop(writer);
    };
    let thread = thread::Builder::new().name("turnwise-child".into()).stack_size(128 << 10);
    thread.spawn(watch).map_err(|error| explain("no thread to wait for a child", error))?;
    Ok(reader.into())
}
