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
        self.unwatch(line);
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
        let is_any_ready = || with_tasks(|tasks| tasks.is_any_ready()) == Some(true);
        if !mem::take(&mut self.has_retried_early) && !is_any_ready() {
            self.retry(None);
            self.has_retried_early = is_any_ready() || self.watchers.has_due();
        }
    }

    /// Wakes the first in each line whose retry is due by `now`, and has the poller watch it again.
    #[cold]
    fn retry(&mut self, now: Option<Instant>) {
        for key in Vec::from_iter(iter::from_fn(|| self.retries.pop_due(now))) {
            if !self.is_awaited(key) {
                continue;
            }
            let watched = self.watch(key);
            match watched {
                Ok(()) => self.line(key).wake_first(WokenBy::Poller),
                // Each waiter then meets the refusal itself, but those behind a call on the ring only at a later retry.
                Err(_) => self.line(key).wake_all(),
            }
            self.watchers.make_due(key);
            // The first waiter may leave and others stay, so the next retry is set here.
            if watched.is_err() || self.poller.is_blind_spot(key.descriptor) {
                self.retries.set(key, Instant::now() + BLIND_RETRY);
            }
        }
    }
}
