//! `Idle::Spin`: each poll counts as an event for every line, and the poller is not asked.

use std::mem;

use super::descriptors::{Descriptors, WokenBy};
use crate::sys::Direction;
use crate::sys::poller::{LineKey, PollKey};

impl Descriptors {
    pub fn wake_every_line(&mut self) {
        let mut spinning = mem::take(&mut self.spinning);
        spinning.retain(|&key| key.index() < self.entries.len() && self.wake_both_lines(key));
        self.spinning = spinning;
    }

    /// Returns whether anyone still waits on the descriptor.
    fn wake_both_lines(&mut self, descriptor: PollKey) -> bool {
        let mut has_waiters = false;
        for direction in Direction::BOTH {
            let key = LineKey { descriptor, direction };
            // A select that is woken leaves the lines of its other arms, and would miss what they are offered. So it is
            // woken only for a descriptor that is really ready. So is a future, which may be one of its arms.
            let first = self.line(key).waiters.first().map(|first| first.token);
            if first.is_some_and(|it| it.is_outside_select() || self.poller.is_ready(key)) {
                self.line(key).wake_first(WokenBy::Spin);
            }
            if self.line(key).watcher.is_some() && self.poller.is_ready(key) {
                self.make_watcher_due(key);
            }
            has_waiters |= self.line(key).needs_poller();
        }
        self.entry(descriptor).is_spinning = has_waiters;
        has_waiters
    }
}
