//! What the tests need of Windows.

use std::fs::File;
pub use std::os::windows::io::OwnedSocket;
use std::os::windows::io::{AsHandle, AsRawHandle, FromRawHandle, IntoRawHandle, OwnedHandle};
use std::process::ExitStatus;
use std::{env, ptr};

use turnwise::process::Command;
use windows_sys::Win32::Foundation::{
    STATUS_STACK_BUFFER_OVERRUN, STATUS_STACK_OVERFLOW, WAIT_TIMEOUT,
};
use windows_sys::Win32::System::Console::{STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, SetStdHandle};
use windows_sys::Win32::System::Pipes::{GetNamedPipeHandleStateW, PIPE_NOWAIT};
use windows_sys::Win32::System::Threading::{
    INFINITE, OpenProcess, PROCESS_SYNCHRONIZE, WaitForSingleObject,
};

#[path = "stand_in.rs"]
mod stand_in;

pub const NOWHERE: &str = "NUL";

/// `cat`, `echo` or `sleep`.
pub fn tool(name: &str) -> Command {
    script("", name)
}

/// The same child, as a shell's script and as the steps that the stand-in takes.
pub fn script(_for_shell: &str, steps: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.arg(stand_in::FLAG).args(steps.split(' '));
    command
}

fn set_standard(which: u32, stream: impl AsHandle) {
    let handle = stream.as_handle().try_clone_to_owned().unwrap().into_raw_handle();
    // SAFETY: the handle is never closed.
    assert_ne!(unsafe { SetStdHandle(which, handle) }, 0);
}

pub fn set_stdin(stream: impl AsHandle) {
    set_standard(STD_INPUT_HANDLE, stream);
}

pub fn set_stdout(stream: impl AsHandle) {
    set_standard(STD_OUTPUT_HANDLE, stream);
}

/// There is no such limit.
pub fn allow_many_descriptors() {}

pub fn forbid_core_dumps() {}

/// std aborts with a fail-fast, which has the first code. After a thread's overflow it leaves the end to Windows.
pub fn has_aborted(status: ExitStatus) -> bool {
    matches!(status.code(), Some(STATUS_STACK_BUFFER_OVERRUN | STATUS_STACK_OVERFLOW))
}

pub fn was_killed(status: ExitStatus) -> bool {
    status.code() == Some(1)
}

fn runs_after(id: u32, milliseconds: u32) -> bool {
    // SAFETY: the calls take no pointer, and the handle is new.
    unsafe {
        let process = OpenProcess(PROCESS_SYNCHRONIZE, 0, id);
        let process = (!process.is_null()).then(|| OwnedHandle::from_raw_handle(process));
        process
            .is_some_and(|it| WaitForSingleObject(it.as_raw_handle(), milliseconds) == WAIT_TIMEOUT)
    }
}

/// Whether the process runs. There are no zombies.
pub fn exists(id: u32) -> bool {
    runs_after(id, 0)
}

pub fn block_until_exit(id: u32) {
    runs_after(id, INFINITE);
}

pub fn is_blocking(pipe: impl AsHandle) -> bool {
    let (pipe, mut mode, nothing) = (pipe.as_handle().as_raw_handle(), 0, ptr::null_mut());
    // SAFETY: the call writes only the mode.
    let succeeded = unsafe {
        GetNamedPipeHandleStateW(pipe, &mut mode, nothing, nothing, nothing, ptr::null_mut(), 0)
    };
    assert_ne!(succeeded, 0, "{}", std::io::Error::last_os_error());
    mode & PIPE_NOWAIT == 0
}

/// Only the two ends of a pipe. A console has tests of its own.
pub fn and_a_terminal(ours: OwnedHandle, theirs: OwnedHandle) -> Vec<(File, OwnedHandle)> {
    vec![(ours.into(), theirs)]
}

/// Leaves them as a program without a console has them.
pub fn close_stdin_and_stdout() {
    // SAFETY: the call takes no pointer, and std expects that a stream may be null.
    unsafe {
        (
            SetStdHandle(STD_INPUT_HANDLE, ptr::null_mut()),
            SetStdHandle(STD_OUTPUT_HANDLE, ptr::null_mut()),
        )
    };
}
