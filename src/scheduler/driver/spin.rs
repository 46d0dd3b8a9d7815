//! `Idle::Spin`: each poll counts as an event for every line, and the poller is not asked.

use std::mem;

use super::descriptors::{Descriptors, WokenBy};
use crate::sys::poller::LineKey;

impl Descriptors {
    pub fn wake_every_line(&mut self) {
        let mut spinning = mem::take(&mut self.spinning);
        spinning.retain(|&key| self.wake_line(key));
        self.spinning = spinning;
    }

    /// Returns whether anyone still waits in the line.
    fn wake_line(&mut self, key: LineKey) -> bool {
        // A select that is woken leaves the lines of its other arms, and would miss what they are offered. So it is woken only
        // for a descriptor that is really ready. So is a future, which may be one of its arms.
        let first = self.line(key).waiters.first().map(|first| first.token);
        if first.is_some_and(|token| token.is_outside_select() || self.poller.is_ready(key)) {
            self.line(key).wake_first(WokenBy::Spin);
        }
        if self.watchers.get(key).is_some() && self.poller.is_ready(key) {
            self.watchers.make_due(key);
        }
        let is_awaited = self.is_awaited(key);
        self.line(key).is_spinning = is_awaited;
        is_awaited
    }
}
