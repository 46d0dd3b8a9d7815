//! Signalling a child process or its group, and learning that it has exited.

use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;
use std::{io, mem, thread};

use super::check;
pub(crate) use super::chosen_streams::find_chosen_streams;

pub(crate) type ExitDescriptor = OwnedFd;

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

/// A call that blocks until `child` has exited or is no child of ours. It does not reap, and leaves SIGCHLD alone.
pub(crate) fn exit_waiter(child: &Child) -> io::Result<impl FnOnce() + Send + use<>> {
    let pid = child.id();
    Ok(move || block_until_exit(pid))
}

fn block_until_exit(pid: u32) {
    loop {
        match look_at(pid, 0) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(_) | Ok(Some(_)) => return,
            // macOS reports a stopped child too, at once and for as long as it is stopped.
            Ok(None) => thread::sleep(Duration::from_millis(50)),
        }
    }
}

/// As `try_wait`, but the child is not reaped, so no other process can get its id.
fn peek_at_status(child: &Child) -> io::Result<Option<ExitStatus>> {
    look_at(child.id(), libc::WNOHANG)
}

fn look_at(pid: u32, flags: libc::c_int) -> io::Result<Option<ExitStatus>> {
    // SAFETY: zeros are a valid `siginfo_t`, `waitid` writes no more than one, and its status is a plain number.
    let (code, status) = unsafe {
        let mut change: libc::siginfo_t = mem::zeroed();
        check(libc::waitid(libc::P_PID, pid, &mut change, libc::WEXITED | libc::WNOWAIT | flags))?;
        (change.si_code, change.si_status())
    };
    // `waitpid` packs them in this way on both systems.
    Ok(match code {
        libc::CLD_EXITED => Some(ExitStatus::from_raw((status & 0xff) << 8)),
        libc::CLD_KILLED => Some(ExitStatus::from_raw(status)),
        libc::CLD_DUMPED => Some(ExitStatus::from_raw(status | 0x80)),
        _ => None,
    })
}

/// The process group that the user has chosen. Starting a group replaces it, and std has no way to read it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Placement(pub Option<i32>);

impl Placement {
    /// Undoes what [`Group::start`] has done to `command`.
    pub fn restore(self, command: &mut Command) {
        // SAFETY: the call takes no argument.
        command.process_group(self.0.unwrap_or_else(|| unsafe { libc::getpgrp() }));
    }
}

/// A child, and all that it starts: a process group.
#[derive(Clone)]
pub(crate) struct Group(u32);

impl Group {
    pub fn start(command: &mut Command, _: Placement) -> io::Result<(Child, Group)> {
        let leader = command.process_group(0).spawn()?;
        let id = leader.id();
        // Under an emulator, a spawn can return before the child has run at all. Elsewhere this fails, as the child
        // is past its `exec`.
        // SAFETY: the call takes no pointer.
        unsafe { libc::setpgid(id as libc::pid_t, 0) };
        Ok((leader, Group(id)))
    }

    /// The leader is not reaped, so no other process can get its id.
    pub fn leader_status(&self, leader: &mut Child) -> io::Result<Option<ExitStatus>> {
        peek_at_status(leader)
    }

    pub fn kill(&self, leader: &Child) -> io::Result<()> {
        signal_group(leader, libc::SIGKILL)
    }

    pub fn is_running(&self) -> bool {
        is_group_running(self.0)
    }
}

/// Signals the group that `leader` was started in, and `leader` itself if it has left.
///
/// A group's id is its first leader's, and is safe from reuse for as long as that process is not reaped. So this fails,
/// and signals nobody, if something else in the program has reaped it.
pub(crate) fn signal_group(leader: &Child, signal: libc::c_int) -> io::Result<()> {
    let (has_exited, id) = (peek_at_status(leader)?.is_some(), leader.id() as libc::pid_t);
    // SAFETY: neither call takes a pointer.
    let (sent, has_left) = unsafe { (check(libc::killpg(id, signal)), libc::getpgid(id) != id) };
    match sent {
        _ if has_left && !has_exited => send_signal(leader, signal),
        // macOS refuses if only zombies are left.
        Err(_) if has_exited => Ok(()),
        sent => sent.map(drop),
    }
}

/// Whether any process of the group has yet to exit. It may take milliseconds.
///
/// To a signal of 0 a zombie counts as a member, and the leader is kept as one, so this has to look at every process.
#[cfg(target_os = "linux")]
fn is_group_running(id: u32) -> bool {
    let is_running_member = |pid: libc::pid_t| {
        let state = || std::fs::read(format!("/proc/{pid}/stat")).unwrap_or_default();
        // The state follows the name, which is in brackets and may hold any byte.
        let runs = |state: Vec<u8>| {
            let after_name = state.rsplit(|&byte| byte == b')').next();
            after_name.is_some_and(|rest| !rest.is_empty() && !rest.starts_with(b" Z"))
        };
        // SAFETY: the call takes no pointer.
        (unsafe { libc::getpgid(pid) }) == id as libc::pid_t && runs(state())
    };
    // With no way to tell, the group gets its whole grace period.
    let Ok(entries) = std::fs::read_dir("/proc") else { return true };
    entries
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .any(is_running_member)
}

#[cfg(not(target_os = "linux"))]
fn is_group_running(id: u32) -> bool {
    // SAFETY: the call takes no pointer, and sends nothing.
    unsafe { libc::killpg(id as libc::pid_t, 0) == 0 }
}
