//! The driver of a run that is stepped. Its host does the waiting, until the poller has an event.
//!
//! The kernel puts a ring's work off until the thread asks for it, and no descriptor tells of that work in time: an eventfd does so
//! only after 10 ms or more. So the poller also watches the socket of each call that stays on the ring.

use std::sync::Arc;
use std::time::Instant;

use super::Driver;
use super::descriptors::{BLIND_RETRY, Descriptors};
use crate::sys::poller::{LineKey, Poller};

impl Driver {
    pub fn poller(&self) -> Arc<Poller> {
        self.descriptors.borrow().poller.clone()
    }

    /// Says whether it is a host that waits, or the driver itself.
    pub fn set_has_host(&self, has_host: bool) {
        self.descriptors.borrow_mut().new_ring_calls = (has_host && self.has_ring()).then(Vec::new);
    }

    /// As [`Driver::poll`], in one system call if nothing has come.
    ///
    /// If someone `is_listening` to the poller, it is asked even when no task waits. That takes the event that has woken the host.
    pub fn poll_before_turns(&self, is_listening: bool) {
        let may_miss_events = !self.descriptors.borrow().retries.is_empty();
        if self.poll_descriptors(is_listening || self.ring.calls() > 0) || may_miss_events {
            self.poll_ring();
        }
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
}

impl Descriptors {
    #[cold]
    pub fn note_new_ring_call(&mut self, key: LineKey) {
        self.new_ring_calls.get_or_insert_default().push(key);
    }

    /// Call this once the calls have been submitted. Most writes have completed by then, and need no watch.
    #[inline(always)]
    pub fn watch_new_ring_calls(&mut self) {
        while let Some(key) = self.new_ring_calls.as_mut().and_then(Vec::pop) {
            let is_unwatched =
                self.existing_line(key).is_some_and(|it| it.has_pending_call() && !it.is_watched);
            if is_unwatched && self.watch(key).is_err() {
                self.retries.set(key, Instant::now() + BLIND_RETRY);
            }
        }
    }
}
