//! Finding out which streams were chosen for a command that std has built. It has no call that tells.
//!
//! `spawn` and `output` give a child different streams by default, and the same one if it was chosen. So each is made to
//! start a child that says which files it has been given, and then fails before its `exec`.

use std::io::{self, Read, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use super::descriptor;

/// The numbers of a device and an inode.
type FileId = [u8; 16];

/// In the place of the pipe's descriptor, once the search is over. std cannot take a hook away again.
const NO_PIPE: i32 = -1;

/// Whether stdin, stdout and stderr were chosen. One that was chosen as `piped` counts as not chosen.
pub(crate) fn find_chosen_streams(command: &mut Command) -> io::Result<[Option<bool>; 3]> {
    let placeholders = descriptor::fill_closed_standard_streams();
    let (mut reader, writer) = io::pipe()?;
    drop(placeholders);
    descriptor::set_nonblocking(std::os::fd::AsFd::as_fd(&reader), true)?;
    let pipe = Arc::new(AtomicI32::new(writer.as_raw_fd()));
    let pipe_in_child = pipe.clone();
    // SAFETY: the hook reads an atomic, and calls `fstat` and `write`. It neither allocates nor locks.
    unsafe { command.pre_exec(move || tell_streams(pipe_in_child.load(Relaxed))) };
    let failures = [command.spawn().err(), command.output().err()];
    pipe.store(NO_PIPE, Relaxed);

    let mut files = [[FileId::default(); 3]; 2];
    if let Err(error) = reader.read_exact(files.as_flattened_mut().as_flattened_mut()) {
        // A child has failed before the hook, as the real one would.
        return Err(failures
            .into_iter()
            .flatten()
            .find(|it| it.raw_os_error() != Some(libc::ECANCELED))
            .unwrap_or(error));
    }
    Ok([0, 1, 2].map(|stream| Some(files[0][stream] == files[1][stream])))
}

fn tell_streams(pipe: i32) -> io::Result<()> {
    if pipe == NO_PIPE {
        return Ok(());
    }
    let files = [0, 1, 2].map(|stream| {
        // SAFETY: it is only asked about, and if it is closed that fails.
        let status = rustix::fs::fstat(unsafe { BorrowedFd::borrow_raw(stream) });
        status.map_or(0, |it| (it.st_dev as u128) << 64 | it.st_ino as u128).to_ne_bytes()
    });
    // SAFETY: the parent had it open at the fork, and it is never dropped.
    let mut pipe = ManuallyDrop::new(unsafe { io::PipeWriter::from_raw_fd(pipe) });
    pipe.write_all(files.as_flattened())?;
    Err(io::Error::from_raw_os_error(libc::ECANCELED))
}
