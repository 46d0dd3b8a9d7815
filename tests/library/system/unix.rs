//! What the tests need of Linux and macOS.

use std::fs::File;
pub use std::os::fd::OwnedFd as OwnedSocket;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use rustix::fs::{OFlags, fcntl_getfl};
use rustix::process::{Pid, Resource, Rlimit, WaitId, WaitIdOptions};
use rustix::pty;
use turnwise::process::Command;

pub const NOWHERE: &str = "/dev/null";

/// `cat`, `echo` or `sleep`.
pub fn tool(name: &str) -> Command {
    Command::new(name)
}

pub fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    command
}

/// The same child, as a shell's script and as the steps that Windows's stand-in takes.
pub fn script(for_shell: &str, _steps: &str) -> Command {
    shell(for_shell)
}

pub fn set_stdin(stream: impl AsFd) {
    rustix::stdio::dup2_stdin(stream).unwrap();
}

pub fn set_stdout(stream: impl AsFd) {
    rustix::stdio::dup2_stdout(stream).unwrap();
}

pub fn set_limit(resource: Resource, limit: Option<u64>) {
    let maximum = rustix::process::getrlimit(resource).maximum;
    rustix::process::setrlimit(resource, Rlimit { current: limit.or(maximum), maximum }).unwrap();
}

pub fn allow_many_descriptors() {
    set_limit(Resource::Nofile, None);
}

pub fn forbid_core_dumps() {
    set_limit(Resource::Core, Some(0));
}

pub fn has_aborted(status: ExitStatus) -> bool {
    status.signal() == Some(libc::SIGABRT)
}

pub fn was_killed(status: ExitStatus) -> bool {
    status.signal() == Some(libc::SIGKILL)
}

/// Whether the process exists, even as a zombie.
pub fn exists(id: u32) -> bool {
    rustix::process::test_kill_process(Pid::from_raw(id as i32).unwrap()).is_ok()
}

/// It does not reap the child.
pub fn block_until_exit(id: u32) {
    let id = WaitId::Pid(Pid::from_raw(id as i32).unwrap());
    rustix::process::waitid(id, WaitIdOptions::EXITED | WaitIdOptions::NOWAIT).unwrap();
}

pub fn is_blocking(stream: impl AsFd) -> bool {
    !fcntl_getfl(stream).unwrap().contains(OFlags::NONBLOCK)
}

/// Two ends of a pipe, and then those of a terminal: its keyboard and screen, and what a program sees.
pub fn and_a_terminal(ours: OwnedFd, theirs: OwnedFd) -> Vec<(File, OwnedFd)> {
    let outer = pty::openpt(pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY).unwrap();
    rustix::io::fcntl_setfd(&outer, rustix::io::FdFlags::CLOEXEC).unwrap();
    pty::grantpt(&outer).and_then(|()| pty::unlockpt(&outer)).unwrap();
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let inner = rustix::fs::open(pty::ptsname(&outer, Vec::new()).unwrap(), flags, 0.into());
    vec![(ours.into(), theirs), (outer.into(), inner.unwrap())]
}

pub fn close_stdin_and_stdout() {
    // SAFETY: nothing in a test's own process uses these descriptors but the calls under test.
    unsafe { (libc::close(0), libc::close(1)) };
}
