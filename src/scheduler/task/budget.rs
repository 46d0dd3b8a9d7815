//! How many calls that succeed at once a task may make in one turn.

use std::cell::Cell;

use crate::scheduler::base::Random;

/// Enough for 128 calls on channels and locks, or 16 system calls. Either takes far less than a
/// millisecond, and far more than a yield.
pub const FULL_BUDGET: u8 = 128;

/// The cost of an attempt that is a system call. Others cost 1.
pub const SYSTEM_CALL: u8 = 8;

#[derive(Default)]
pub struct Budget(Cell<u8>);

impl Budget {
    #[inline]
    pub fn refill(&self, amount: u8) {
        self.0.set(amount);
    }

    /// The amount for the next turn of a run with a seed, so that each call is sometimes the one that yields. Small amounts
    /// are the likeliest, since most turns make few calls. A task that has just run out gets one that is not low.
    pub fn random_amount(&self, random: &Random) -> u8 {
        let is_overdrawn = self.left() > FULL_BUDGET;
        match is_overdrawn {
            true => FULL_BUDGET - random.below(usize::from(FULL_BUDGET / 4)) as u8,
            false => random.below(1 + (usize::from(FULL_BUDGET) >> random.below(8))) as u8,
        }
    }

    /// False if there was not that much left. The task should then yield, which refills the budget.
    #[inline]
    pub fn spend(&self, cost: u8) -> bool {
        let (left, is_overdrawn) = self.0.get().overflowing_sub(cost);
        self.0.set(left);
        !is_overdrawn
    }

    /// As [`Budget::spend`], for a caller that cannot yield.
    #[inline]
    pub fn spend_what_is_left(&self, cost: u8) {
        self.0.update(|left| left.saturating_sub(cost));
    }

    #[inline]
    pub fn left(&self) -> u8 {
        self.0.get()
    }

    #[inline]
    pub fn is_low(&self) -> bool {
        self.left() < FULL_BUDGET / 2
    }

    pub fn spend_all(&self) {
        self.0.set(0);
    }
}
