//! Finding out which streams were chosen for a command that std has built. It has no call that tells.
//!
//! `spawn` and `output` give a child different streams by default, and the same one if it was chosen. So each is made to
//! start a child that says which files it has been given, and then exits in place of its `exec`.

use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::descriptor;

/// The numbers of a device and an inode.
type FileId = [u8; 16];

const STREAMS: [RawFd; 3] = [0, 1, 2];

/// Whether stdin, stdout and stderr were chosen.
pub(crate) fn find_chosen_streams(command: &mut Command) -> io::Result<[Option<bool>; 3]> {
    let placeholders = descriptor::fill_closed_standard_streams();
    let (mut reader, writer) = io::pipe()?;
    drop(placeholders);
    descriptor::set_nonblocking(reader.as_fd(), true)?;

    // std cannot take a hook away again, so it is turned off.
    let is_on = Arc::new(AtomicBool::new(true));
    let (pipe, pipe_id, is_on_in_child) =
        (writer.as_raw_fd(), id_of(writer.as_raw_fd()), is_on.clone());
    let hook =
        move || if is_on_in_child.load(Relaxed) { tell_streams(pipe, pipe_id) } else { Ok(()) };
    // SAFETY: the hook reads an atomic, and calls `fstat`, `write` and `_exit`. It neither allocates nor locks.
    unsafe { command.pre_exec(hook) };
    // If these cannot start, nor can the real child, which then gives the error.
    let _ = (command.spawn().and_then(|mut child| child.wait()), command.output());
    is_on.store(false, Relaxed);

    let mut files = [[FileId::default(); 3]; 2];
    if reader.read_exact(files.as_flattened_mut().as_flattened_mut()).is_err() {
        return Ok([None, Some(false), Some(false)]);
    }
    let ([by_spawn, by_output], own) = (files, STREAMS.map(id_of));
    // A stream that was chosen as `piped` is a new pipe each time, but `spawn` would have passed on our own.
    Ok([0, 1, 2].map(|stream| {
        Some(by_spawn[stream] == by_output[stream] || by_spawn[stream] != own[stream])
    }))
}

fn id_of(fd: RawFd) -> FileId {
    // SAFETY: zeros are a valid `stat`, and the call writes no more than one. If `fd` is closed, they stay.
    let status = unsafe {
        let mut status: libc::stat = std::mem::zeroed();
        libc::fstat(fd, &mut status);
        status
    };
    ((status.st_dev as u128) << 64 | status.st_ino as u128).to_ne_bytes()
}

fn tell_streams(pipe: RawFd, pipe_id: FileId) -> ! {
    let files = STREAMS.map(id_of);
    // SAFETY: the pointer and the length are those of `files`. A hook of the user's has come first, and may have closed or
    // replaced the pipe, so it is written only if it is still the same file.
    unsafe {
        if id_of(pipe) == pipe_id {
            libc::write(pipe, files.as_ptr().cast(), size_of_val(&files));
        }
        libc::_exit(0)
    }
}
