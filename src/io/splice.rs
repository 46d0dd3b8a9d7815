//! The calls of a relay between two plain sockets, whose bytes need not leave the kernel.

use std::io;

use super::operation::{Effect, try_call};
use super::source::Source;
use crate::scheduler::{SYSTEM_CALL, checkpoint};
use crate::sys::descriptor::Direction;
use crate::sys::pollable::KeepsDescriptor;
use crate::sys::splice::Splicer;

/// A fill moves as much as several reads and writes. A turn that moved more would leave its peer a backlog.
const FILL: u8 = 8 * SYSTEM_CALL;

/// It is `pub` for the sake of [`HalfClose`](super::HalfClose). Users have no path to it, so no stream of theirs can give one.
#[allow(missing_debug_implementations)]
pub struct PlainSocket<'a>(pub(crate) &'a dyn Splices);

pub(crate) trait Splices {
    /// `None` unless at least so many bytes wait to be read.
    fn splicer(&self, least: usize) -> Option<Splicer>;

    /// It gives 0 rather than wait.
    fn fill(&self, splicer: &Splicer) -> io::Result<usize>;

    /// As a write of so many of the splicer's bytes.
    fn drain(&self, splicer: &Splicer, count: usize) -> io::Result<usize>;
}

impl<T: KeepsDescriptor> Splices for Source<T> {
    fn splicer(&self, least: usize) -> Option<Splicer> {
        Splicer::new(self.as_fd(), least)
    }

    fn fill(&self, splicer: &Splicer) -> io::Result<usize> {
        checkpoint(FILL)?;
        let result = try_call(|| splicer.fill(self.as_fd())).unwrap_or(Ok(0));
        self.note_moved(Direction::Read, &result);
        result
    }

    fn drain(&self, splicer: &Splicer, count: usize) -> io::Result<usize> {
        let call = |_: &T| splicer.drain(self.as_fd(), count);
        let result = self.perform(Direction::Write, Effect::Takes, call);
        self.note_moved(Direction::Write, &result);
        result
    }
}
