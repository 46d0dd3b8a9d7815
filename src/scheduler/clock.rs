//! The time that timers go by: the system's, or a virtual one that skips ahead.

use std::cell::Cell;
use std::time::{Duration, Instant};

use super::current;

/// Longer durations are cut to this, so that no sum overflows.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

/// `start + duration`, without a panic.
#[inline]
pub(crate) fn later(start: Instant, duration: Duration) -> Instant {
    start.checked_add(duration.min(LONGEST)).unwrap_or(start)
}

/// The current scheduler's time, or the system's if there is none.
#[inline]
pub(crate) fn now() -> Instant {
    current::with_scheduler(|scheduler| scheduler.clock.now()).unwrap_or_else(Instant::now)
}

pub(crate) struct Clock {
    virtual_now: Cell<Option<Instant>>,
    /// How many [`Hold`]s exist.
    holds: Cell<usize>,
    /// The real time at which the newest hold lapses.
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

    pub(super) fn skip_to(&self, time: Instant) {
        self.virtual_now.set(Some(time.max(self.now())));
    }

    /// The real time until which the virtual clock must stand still.
    pub(super) fn held_until(&self) -> Option<Instant> {
        Some(self.hold_end.get()).filter(|&end| self.holds.get() > 0 && end > Instant::now())
    }
}

/// Keeps a virtual clock still, for a bounded real time, while a task awaits real work.
///
/// It must not be held across user code, which could carry it into another run.
pub(crate) struct Hold(());

impl Hold {
    /// `None` if there is no virtual clock to hold.
    pub fn new() -> Option<Hold> {
        current::with_task(|scheduler, _| {
            let clock = Some(&scheduler.clock).filter(|clock| clock.is_virtual())?;
            clock.holds.update(|holds| holds + 1);
            clock.hold_end.set(later(Instant::now(), clock.hold_limit));
            Some(Hold(()))
        })?
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        current::with_scheduler(|scheduler| scheduler.clock.holds.update(|holds| holds - 1));
    }
}
