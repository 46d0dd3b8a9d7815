//! The time that timers go by: the system's, or a virtual one that skips ahead.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::scheduler::base::later;

pub struct Clock {
    virtual_now: Cell<Option<Instant>>,
    /// How many tasks keep the virtual clock still.
    holds: Cell<usize>,
    /// The real time at which the newest hold runs out.
    hold_end: Cell<Instant>,
    hold_limit: Duration,
}

impl Clock {
    pub fn new(is_virtual: bool, hold_limit: Duration) -> Clock {
        let now = Instant::now();
        let virtual_now = Cell::new(is_virtual.then_some(now));
        Clock { virtual_now, holds: Cell::new(0), hold_end: Cell::new(now), hold_limit }
    }

    #[inline]
    pub fn now(&self) -> Instant {
        self.virtual_now.get().unwrap_or_else(Instant::now)
    }

    pub fn is_virtual(&self) -> bool {
        self.virtual_now.get().is_some()
    }

    /// Moves a virtual clock on. It never goes back.
    pub fn skip_to(&self, time: Instant) {
        self.virtual_now.set(Some(time.max(self.now())));
    }

    /// Keeps a virtual clock still until [`Clock::release`] or the limit. False if the clock is real.
    pub fn hold(&self) -> bool {
        if self.is_virtual() {
            self.holds.update(|holds| holds + 1);
            self.hold_end.set(later(Instant::now(), self.hold_limit));
        }
        self.is_virtual()
    }

    pub fn release(&self) {
        self.holds.update(|holds| holds - 1);
    }

    /// The real time until which the virtual clock must stand still.
    pub fn held_until(&self, now: Instant) -> Option<Instant> {
        Some(self.hold_end.get()).filter(|&end| self.holds.get() > 0 && end > now)
    }
}
