//! Moving bytes from one socket to another through a pipe, with no copy.

use std::io::{self, PipeReader, PipeWriter};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{mem, ptr};

use rustix::pipe::{SpliceFlags, fcntl_setpipe_size, splice};

use super::descriptor::BorrowedFd;

const CAPACITY: usize = 256 << 10;

/// A pipe is held for as long as its bytes wait for room. So without a limit, slow peers would triple a relay's descriptors.
const MOST_PIPES: usize = 16;

static PIPES: AtomicUsize = AtomicUsize::new(0);

pub(crate) struct Splicer(PipeReader, PipeWriter);

impl Splicer {
    /// `None` unless `source` has at `least` so many bytes, and there is a pipe to spare. Also unless SIGPIPE is ignored, as no flag keeps
    /// `splice` from raising it.
    pub fn new(source: BorrowedFd<'_>, least: usize) -> Option<Splicer> {
        let has_enough = || rustix::io::ioctl_fionread(source).is_ok_and(|it| it >= least as u64);
        if PIPES.load(Relaxed) >= MOST_PIPES || !has_enough() || !is_sigpipe_ignored() {
            return None;
        }
        let (reader, writer) = io::pipe().ok()?;
        // A user who has too many large pipes gets one of two pages, through which a copy would be quicker.
        fcntl_setpipe_size(&writer, CAPACITY).ok()?;
        PIPES.fetch_add(1, Relaxed);
        let splicer = Splicer(reader, writer);
        // A filter may forbid the call. Nothing moves, as it asks for no bytes.
        splicer.drain(source, 0).is_ok().then_some(splicer)
    }

    /// Takes what `socket` has, into a pipe that must be empty. It may give 0 before the end of the stream, at urgent data.
    pub fn fill(&self, socket: BorrowedFd<'_>) -> io::Result<usize> {
        Ok(splice(socket, None, &self.1, None, CAPACITY, SpliceFlags::NONBLOCK)?)
    }

    pub fn drain(&self, socket: BorrowedFd<'_>, count: usize) -> io::Result<usize> {
        Ok(splice(&self.0, None, socket, None, count, SpliceFlags::NONBLOCK)?)
    }
}

impl Drop for Splicer {
    fn drop(&mut self) {
        PIPES.fetch_sub(1, Relaxed);
    }
}

fn is_sigpipe_ignored() -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only writes the old one.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(libc::SIGPIPE, ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}
