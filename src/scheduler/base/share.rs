//! The account of what background tasks are owed while others keep the thread busy.
//!
//! Its unit is the caller's: ticks or, where the order must repeat, turns.

use std::cell::Cell;

/// Others get this many parts of a busy thread for each part that goes to the background.
pub const PARTS_FOR_OTHERS: u32 = 15;

#[derive(Default)]
pub struct Share {
    /// The others' time that has not been matched yet. It is below zero after a long turn in the background.
    unmatched: Cell<i64>,
    /// The others' turns since nothing was owed.
    turns: Cell<usize>,
}

impl Share {
    /// Counts `turns` of other tasks, which took `length` while a background task was ready.
    pub fn earn(&self, turns: usize, length: u32) {
        self.unmatched.update(|unmatched| unmatched + i64::from(length));
        self.turns.update(|before| before + turns);
    }

    /// Whether a background task must run now. A few turns of others never bring that about, however long they are.
    pub fn is_due(&self) -> bool {
        self.unmatched.get() > 0 && self.turns.get() >= PARTS_FOR_OTHERS as usize
    }

    /// Counts a background turn. One that was not due took nothing from others, so it leaves no debt.
    pub fn spend(&self, length: u32) {
        let before = self.unmatched.get();
        let after = before - i64::from(length) * i64::from(PARTS_FOR_OTHERS);
        self.unmatched.set(if self.is_due() { after } else { after.max(before.min(0)) });
        if after <= 0 {
            self.turns.set(0);
        }
    }

    /// Call this when no background task can take another turn. They cannot save up.
    pub fn lapse(&self) {
        self.unmatched.update(|unmatched| unmatched.min(0));
        self.turns.set(0);
    }
}

#[cfg(test)]
mod tests;
