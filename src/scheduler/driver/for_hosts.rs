//! The driver of a run that is stepped. Its host does the waiting, until the poller has an event.

use std::sync::Arc;
use std::time::Instant;

use super::Driver;
use crate::sys::poller::Poller;

impl Driver {
    pub fn poller(&self) -> Arc<Poller> {
        self.descriptors.borrow().poller.clone()
    }

    /// As [`Driver::poll`], in one system call if nothing has come: a ring that has results has notified the poller.
    ///
    /// If someone `is_listening` to the poller, it is asked even when no task waits. That takes the event that has woken the host.
    pub fn poll_before_turns(&self, is_listening: bool) {
        if self.poll_descriptors(is_listening || self.ring.calls() > 0) {
            self.ring.poll();
        }
    }

    /// Hands the kernel the calls that a step has queued for the ring. First it takes the notification that the ring has sent with
    /// the results which that step has used.
    pub fn poll_after_turns(&self, is_listening: bool) {
        if is_listening {
            self.poll_descriptors(true);
        }
        self.ring.poll();
    }

    /// Call this before another thread waits in the poller.
    pub fn spare_needless_looks(&self) {
        self.descriptors.borrow_mut().spare_needless_looks();
    }

    /// Whether some wait can end only by a poll, as under `Idle::Spin`.
    pub fn must_spin(&self) -> bool {
        let descriptors = self.descriptors.borrow();
        descriptors.spins && descriptors.is_any_awaited()
    }

    /// When a line must be woken without an event. This is real time.
    pub fn next_retry(&self) -> Option<Instant> {
        self.descriptors.borrow().retries.next()
    }

    /// Call this before the driver waits for itself. It would otherwise wake itself with each result.
    pub fn stop_notifying(&self) {
        self.ring.stop_notifying();
    }
}
