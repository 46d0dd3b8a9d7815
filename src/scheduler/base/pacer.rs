//! Decides when a busy dispatcher polls descriptors, timers and the inbox.
//!
//! A poll costs as much as dozens of turns, so polls are spaced by elapsed time. Even the tick counter
//! costs about one turn to read, so it is read only every few turns, and after a round in which a task has yielded.

use std::cell::Cell;

use crate::sys::ticks;

/// Bounds the delay beside tasks that compute for long, and wake each other in turn.
const TURNS_PER_READING: isize = 4;

/// One poll in about 20 µs keeps a socket's latency low and takes a few per cent of the thread.
const POLLS_PER_SECOND: u64 = 50_000;

/// Polls come only between rounds, so this bounds the delay beside many busy tasks.
pub const TURNS_PER_ROUND: usize = 16;

/// A loop that computes gets this many polls' time, about 200 µs, before a checkpoint ends its turn.
const POLLS_PER_LONG_TURN: u64 = 10;

pub struct Pacer {
    turns_before_reading: Cell<isize>,
    turns_per_reading: isize,
    /// The most turns in a round.
    pub longest_round: Cell<usize>,
    /// The count of turns before which there is no poll.
    put_off_until: Cell<u64>,
    /// The tick of the last poll.
    last_poll: Cell<u64>,
    ticks_per_poll: u64,
    polls_per_long_turn: Cell<u64>,
    /// The budget left at the last call of [`Pacer::is_turn_long`], and the tick of the first call in that turn.
    computing: Cell<(u8, u64)>,
}

pub struct Slice {
    start: u64,
    ticks: u64,
}

impl Slice {
    pub fn is_over(&self) -> bool {
        ticks::now().wrapping_sub(self.start) >= self.ticks
    }
}

impl Pacer {
    /// With `ignores_time`, a poll follows every round that has not been put off.
    pub fn new(ignores_time: bool) -> Pacer {
        let (turns_per_reading, ticks_per_poll) = match ignores_time {
            true => (0, 0),
            false => (TURNS_PER_READING, ticks::per_second() / POLLS_PER_SECOND),
        };
        Pacer {
            turns_before_reading: Cell::new(turns_per_reading),
            turns_per_reading,
            longest_round: Cell::new(TURNS_PER_ROUND),
            put_off_until: Cell::new(0),
            last_poll: Cell::new(0),
            ticks_per_poll,
            polls_per_long_turn: Cell::new(POLLS_PER_LONG_TURN),
            computing: Cell::new((0, 0)),
        }
    }

    /// How many turns the next round has, when so many tasks are `ready`.
    #[inline]
    pub fn round_length(&self, ready: usize) -> usize {
        ready.min(self.longest_round.get())
    }

    /// Puts off the next poll until the tasks that are `ready` have run. An earlier poll would only
    /// find the descriptors that have just woken them.
    pub fn put_off_poll(&self, ready: usize, turns_so_far: u64) {
        self.turns_before_reading.set(self.turns_per_reading);
        self.put_off_until.set(turns_so_far + ready as u64);
    }

    /// Notes that a task gives way with work left. Its turn may have been long, so the ticks are read after this round.
    #[inline]
    pub fn note_yield(&self) {
        self.turns_before_reading.set(0);
    }

    /// Whether the running task has computed for long since it first asked in this turn. It must spend budget between
    /// two questions, as a budget that has not shrunk is the sign of a new turn. A wrong guess costs one yield.
    #[inline]
    pub fn is_turn_long(&self, budget_left: u8) -> bool {
        let ((left_before, since), now) = (self.computing.get(), ticks::now());
        let since = if budget_left < left_before { since } else { now };
        self.computing.set((budget_left, since));
        self.ticks_per_poll > 0
            && now.wrapping_sub(since) > self.polls_per_long_turn.get() * self.ticks_per_poll
    }

    /// Gives a `turn` that is long as soon as a poll is due. The ticks are read after it.
    pub fn with_short_turn(&self, turn: impl FnOnce()) {
        self.polls_per_long_turn.set(1);
        turn();
        self.polls_per_long_turn.set(POLLS_PER_LONG_TURN);
        self.note_yield();
    }

    /// The time from now until the next poll is due.
    pub fn begin_slice(&self) -> Slice {
        Slice { start: ticks::now(), ticks: self.ticks_per_poll }
    }

    /// Counts a round of `turns`, and says whether it is time to ask [`Pacer::is_poll_due`].
    #[inline]
    pub fn is_reading_due(&self, turns: usize) -> bool {
        // This goes below zero in a round that is longer than the turns that were left.
        let left = self.turns_before_reading.get() - turns as isize;
        if left > 0 {
            self.turns_before_reading.set(left);
            return false;
        }
        self.turns_before_reading.set(self.turns_per_reading);
        true
    }

    /// `read_ticks` is called only if need be.
    #[inline]
    pub fn is_poll_due(&self, turns_so_far: u64, read_ticks: impl FnOnce() -> u64) -> bool {
        if turns_so_far < self.put_off_until.get() {
            return false;
        }
        let now = read_ticks();
        let is_due = now.wrapping_sub(self.last_poll.get()) >= self.ticks_per_poll;
        if is_due {
            self.last_poll.set(now);
        }
        is_due
    }
}

#[cfg(test)]
mod tests;
