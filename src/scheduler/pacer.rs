//! Decides when a busy dispatcher looks at descriptors, timers and the inbox.
//!
//! A look costs as much as dozens of turns, so it goes by elapsed time. Even the cheapest clock
//! costs about one turn, so that is read only every few turns.

use std::cell::Cell;

use crate::sys::ticks;

/// Bounds the delay beside a task that computes for long between yields.
const TURNS_PER_READING: usize = 4;

/// One look in about 20 µs keeps a socket's latency low and takes a few per cent of the thread.
const LOOKS_PER_SECOND: u64 = 50_000;

/// Bounds the delay beside many busy tasks.
const TURNS_PER_ROUND: usize = 16;

pub(super) struct Pacer {
    /// Turns that must be given before the next look.
    owed: Cell<usize>,
    /// Turns since the clock was read.
    turns: Cell<usize>,
    turns_per_reading: usize,
    /// The tick of the last look.
    last: Cell<u64>,
    interval: u64,
}

impl Pacer {
    /// With `every_round`, real time plays no part.
    pub fn new(every_round: bool) -> Pacer {
        let (turns_per_reading, interval) = match every_round {
            true => (0, 0),
            false => (TURNS_PER_READING, ticks::per_second() / LOOKS_PER_SECOND),
        };
        let (owed, turns, last) = Default::default();
        Pacer { owed, turns, turns_per_reading, last, interval }
    }

    /// The length of the next round, when so many tasks are `ready`.
    #[inline(always)]
    pub fn round(&self, ready: usize) -> usize {
        ready.min(TURNS_PER_ROUND)
    }

    /// Puts off the next look until the tasks that are `ready` have run. Sooner, it would find the
    /// same descriptors again with nobody waiting, and drop their interest.
    pub fn owe(&self, ready: usize) {
        self.owed.set(ready);
    }

    /// Counts a round of `turns`, and says whether to look now.
    #[inline(always)]
    pub fn is_due(&self, turns: usize) -> bool {
        self.owed.update(|owed| owed.saturating_sub(turns));
        let turns = self.turns.get() + turns;
        if turns < self.turns_per_reading || self.owed.get() > 0 {
            self.turns.set(turns);
            return false;
        }
        self.turns.set(0);
        let now = ticks::now();
        let due = now.wrapping_sub(self.last.get()) >= self.interval;
        if due {
            self.last.set(now);
        }
        due
    }

    /// Notes a turn that was long, so that the clock is read after this round.
    pub fn hurry(&self) {
        self.turns.set(TURNS_PER_READING);
    }
}
