//! Lines that a time wakes, because the poller cannot be trusted to.
//!
//! A line *backs off* when the poller keeps calling it ready while its calls would block. The poller then stops watching it
//! until its retry. A *blind spot* is the opposite: a descriptor whose events the poller may miss, and which is retried
//! every so often for as long as anyone waits.

use std::time::{Duration, Instant};
use std::{iter, mem};

use super::descriptors::{BLIND_RETRY, Descriptors, WaiterKey, WokenBy, with_descriptors};
use crate::scheduler::task::with_tasks;
use crate::sys::poller::LineKey;

impl WaiterKey {
    /// Has this waiter's line ignore the poller for `pause`, and then wakes the first in it.
    pub fn back_off(self, pause: Duration) {
        with_descriptors(|descriptors| descriptors.back_off(self.line, pause));
    }
}

impl Descriptors {
    #[cold]
    pub fn back_off(&mut self, line: LineKey, pause: Duration) {
        self.retries.set(line, Instant::now() + pause);
        let entry = &mut self.entries[line.descriptor.index()];
        entry.narrow(&self.poller, line.descriptor, entry.interest.with(line.direction, false));
    }

    /// Shortens `limit`, if a retry comes sooner.
    pub fn until_next_retry(&self, limit: Option<Duration>) -> Option<Duration> {
        let Some(retry) = self.retries.next() else { return limit };
        let left = retry.saturating_duration_since(Instant::now());
        Some(limit.map_or(left, |limit| limit.min(left)))
    }

    #[inline]
    pub fn retry_those_due(&mut self) {
        if !self.retries.is_empty() {
            self.retry(Some(Instant::now()));
        }
    }

    /// Retries are in real time, so a virtual clock could skip a deadline before one is due. Call this before each skip.
    /// It brings all retries forward, but only every other time, or a call that keeps blocking would stop the clock.
    pub fn retry_early(&mut self) {
        let is_any_ready = || with_tasks(|tasks| tasks.ready() > 0) == Some(true);
        if !mem::take(&mut self.has_retried_early) && !is_any_ready() {
            self.retry(None);
            self.has_retried_early = is_any_ready() || !self.due_watchers.is_empty();
        }
    }

    /// Wakes the first in each line whose retry is due by `now`, and has the poller watch it again.
    #[cold]
    fn retry(&mut self, now: Option<Instant>) {
        for key in Vec::from_iter(iter::from_fn(|| self.retries.pop_due(now))) {
            let Some(entry) = self.entries.get_mut(key.descriptor.index()) else { continue };
            if !entry.lines[key.direction as usize].needs_poller() {
                continue;
            }
            // The first waiter may leave and others stay, so the next retry is set here.
            if entry.is_blind_spot {
                self.retries.set(key, Instant::now() + BLIND_RETRY);
            }
            match entry.widen(&self.poller, key) {
                Ok(()) => self.line(key).wake_first(WokenBy::Poller),
                // Each waiter then meets the refusal itself.
                Err(_) => self.line(key).wake_all(),
            }
            self.make_watcher_due(key);
        }
    }
}
