//! How many calls that succeed at once a task may make in one turn.

use std::cell::Cell;

/// Enough for 128 calls on channels and locks, or 16 system calls. Either takes far less than a
/// millisecond, and far more than a yield.
const FULL: u8 = 128;

/// The cost of an attempt that is a system call. Others cost 1.
pub(crate) const SYSTEM_CALL: u8 = 8;

#[derive(Default)]
pub struct Budget(Cell<u8>);

impl Budget {
    #[inline(always)]
    pub fn refill(&self) {
        self.0.set(FULL);
    }

    /// False if there was not that much left. The task should then yield, which refills the budget.
    #[inline(always)]
    pub fn spend(&self, cost: u8) -> bool {
        let (left, is_overdrawn) = self.0.get().overflowing_sub(cost);
        self.0.set(left);
        !is_overdrawn
    }

    /// As [`Budget::spend`], for a caller that cannot yield.
    #[inline(always)]
    pub fn spend_what_is_left(&self, cost: u8) {
        self.0.update(|left| left.saturating_sub(cost));
    }

    #[inline(always)]
    pub fn left(&self) -> u8 {
        self.0.get()
    }

    #[inline(always)]
    pub fn is_low(&self) -> bool {
        self.left() < FULL / 2
    }

    pub fn spend_all(&self) {
        self.0.set(0);
    }
}
