//! A socket's read or write in a run that has a ring.

use std::io;

use super::operation::{Effect, try_call};
use super::source::Source;
use crate::scheduler::{self, Act, Alarm, SYSTEM_CALL, checkpoint, go_on_waiting};
use crate::sys::pollable::KeepsDescriptor;
use crate::sys::request::Request;

impl<T: KeepsDescriptor> Source<T> {
    /// Whether a read or a write of so many `bytes` goes by [`Source::perform_on_ring`].
    #[inline]
    pub(super) fn uses_ring(&self, bytes: usize) -> bool {
        scheduler::has_ring() && self.kind().is_socket && bytes > 0 && !self.is_nonblocking()
    }

    /// Makes the call directly, unless it `skips_try`. If it would block, the kernel makes it through the ring. A call that
    /// finds others in line, or that the ring gives back, waits for the poller like any other.
    #[cfg_attr(not(debug_assertions), inline(always))]
    #[track_caller]
    pub(super) fn perform_on_ring(
        &self,
        mut request: Request<'_>,
        skips_try: bool,
    ) -> io::Result<usize> {
        checkpoint(SYSTEM_CALL)?;
        self.note(Act::Used);
        let (direction, fd) = (request.direction(), self.as_fd());
        let (line, label) = (self.line(direction), self.kind().labels[direction as usize]);
        let mut alarm = self.timeout(direction).map(Alarm::after);
        // The checkpoint may have yielded, and another task may have forked, so the ring is looked for again.
        let is_first = scheduler::has_ring() && line.is_vacant() && scheduler::can_park();
        if is_first {
            if !skips_try && let Some(result) = try_call(|| request.make_directly(fd)) {
                return result;
            }
            if let Some(result) = line.call_on_ring(&mut request, label, alarm.as_mut())? {
                return result;
            }
        }
        let mut operation = self.operation(direction, Effect::Takes, |_| request.make_directly(fd));
        if is_first {
            operation.stay_first();
        }
        go_on_waiting(&mut operation, alarm.as_mut())?
    }
}
