//! A polled socket that leaves its short reads and writes to the dispatcher. `scheduler/driver/batch.rs` has the other side.
//!
//! Such a socket holds bytes that its stream knows nothing of, so it is only for code that never gives the stream back.

use std::io::{self, IoSlice};
use std::mem;
use std::task::Waker;

use crate::scheduler::{READ_AHEAD, send_after_turn};
use crate::sys::buffers::{Backlog, Buffers, Owner, ReadAhead};
use crate::sys::read_buffer::ReadBuffer;

/// The most that is queued for one socket. Beside the copying of more, a system call costs little.
const MOST_QUEUED: usize = 8 << 10;

pub(crate) struct Batched {
    buffers: Owner,
    /// Whether a write may be queued, and a flush may leave it so. Whoever sets this must flush again each time that the
    /// waker of the write is woken, and must clear it for a last flush.
    pub queues_writes: bool,
    may_have_input: bool,
    /// How many bytes have come since the last wait, or between that and the wait before.
    lately_read: usize,
    has_waited: bool,
}

impl Batched {
    pub fn new(buffers: Owner) -> Batched {
        Batched {
            buffers,
            queues_writes: false,
            may_have_input: false,
            lately_read: 0,
            has_waited: false,
        }
    }

    pub fn buffers(&self) -> &Buffers {
        &self.buffers
    }

    /// Call this as a wait to read begins. A peer that sends much at a time is better read straight into the caller's buffer.
    #[inline]
    pub(super) fn allow_read_ahead(&mut self) -> Option<ReadAhead> {
        (self.has_waited, self.may_have_input) = (true, self.lately_read < READ_AHEAD);
        self.may_have_input.then(|| self.buffers.allow_read_ahead())
    }

    #[inline]
    pub(super) fn may_have_input(&self) -> bool {
        self.may_have_input
    }

    /// Gives what has been read ahead, or else reads `directly`. Nothing more is read ahead until the next wait.
    #[inline]
    pub(super) fn read<B: ReadBuffer + ?Sized>(
        &mut self,
        buffer: &mut B,
        directly: impl FnOnce(&mut B) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let taken = if self.may_have_input { self.buffers.take(buffer) } else { None };
        self.may_have_input = matches!(taken, Some((_, true)));
        let count = taken.map_or_else(|| directly(buffer), |(result, _)| result)?;
        let before = if mem::take(&mut self.has_waited) { 0 } else { self.lately_read };
        self.lately_read = before.saturating_add(count);
        Ok(count)
    }

    /// Returns how many bytes it has queued, which is all or none.
    #[inline]
    pub(super) fn queue(&mut self, slices: &[IoSlice<'_>], writer: &Waker) -> Option<usize> {
        let length = slices.iter().fold(0, |sum: usize, slice| sum.saturating_add(slice.len()));
        let is_queued = self.queues_writes
            && length <= MOST_QUEUED
            && self.buffers.queue((slices, length), MOST_QUEUED, writer, send_after_turn);
        is_queued.then_some(length)
    }

    /// Whether bytes have been counted that the kernel does not have yet.
    #[inline]
    pub fn has_backlog(&self) -> bool {
        self.buffers.backlog() != Backlog::None
    }

    /// Whether a flush has nothing to do.
    #[inline]
    pub(super) fn is_flushed(&self) -> bool {
        match self.buffers.backlog() {
            Backlog::None => true,
            Backlog::Listed => self.queues_writes,
            Backlog::Stuck => false,
        }
    }

    pub(super) fn send_before_shutdown(&self) {
        self.buffers.send_before_shutdown();
    }

    /// It fails with `WouldBlock` if some is left.
    pub(super) fn send_backlog(&mut self) -> io::Result<()> {
        if self.has_backlog() { self.buffers.send_backlog() } else { Ok(()) }
    }
}
