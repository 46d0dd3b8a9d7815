//! Tokens: the right to end one particular wait.
//!
//! Every wait has a number that is never used again. The first claim with that number wakes the
//! task; later ones, and stale ones, are refused.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::AcqRel};

use super::tasks::{Slot, Task};
use super::{Scheduler, current};

/// A task's wait number while it is not waiting.
pub(super) const NOT_WAITING: u64 = 0;

/// Set in a task's wait number while claims must pass its [`Gate`]. Ordinary tokens then miss the
/// fast comparison, so ordinary waits pay nothing for gates.
const GATED: u64 = 1 << 63;

/// Why a wait ended: the index of one of several events, or one of the constants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reason(pub u32);

impl Reason {
    /// The event that is being asked.
    pub const EVENT: Reason = Reason(u32::MAX);
    /// Another event of the same wait.
    pub const OTHER_EVENT: Reason = Reason(u32::MAX - 1);
    pub const TIMED_OUT: Reason = Reason(u32::MAX - 2);
    pub const CANCELLED: Reason = Reason(u32::MAX - 3);
}

#[derive(Clone, Copy, Debug)]
pub struct Token {
    wait: u64,
    slot: Slot,
    reason: Reason,
}

impl Token {
    /// Claims the wait from the scheduler's own thread. Returns whether this claim was the first.
    #[inline(always)]
    pub fn claim(self) -> bool {
        current::with_scheduler(
            #[inline(always)]
            |scheduler| scheduler.claim(self),
        ) == Some(true)
    }

    #[inline(always)]
    pub fn because(self, reason: Reason) -> Token {
        Token { reason, ..self }
    }

    /// Whether the wait has no event but this one.
    #[inline(always)]
    pub fn is_sole(self) -> bool {
        self.reason == Reason::EVENT
    }

    /// Lets another thread be the first to claim the running task's wait. Whoever passes the gate
    /// delivers the token that is returned with it.
    pub(crate) fn gated(self) -> (Gate, Token) {
        let gate = current::with_task(|_, task| {
            let mut gate = task.extras().gate.borrow_mut();
            if task.wait.get() == self.wait {
                task.wait.set(self.wait | GATED);
                *gate = Some(Gate::default());
            }
            gate.clone().filter(|_| task.wait.get() != NOT_WAITING)
        });
        let closed = || Gate(Arc::new(AtomicBool::new(true)));
        (gate.flatten().unwrap_or_else(closed), Token { wait: self.wait | GATED, ..self })
    }
}

/// Decides between threads who claims a wait first.
#[derive(Clone, Default)]
pub(crate) struct Gate(Arc<AtomicBool>);

impl Gate {
    /// True for the first caller only.
    pub fn pass(&self) -> bool {
        !self.0.swap(true, AcqRel)
    }
}

impl PartialEq for Gate {
    fn eq(&self, other: &Gate) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Scheduler {
    /// Opens a new wait for the running task.
    #[inline(always)]
    pub(super) fn open_wait(&self, task: &Task) -> Token {
        let wait = self.last_wait.get() + 1;
        self.last_wait.set(wait);
        task.wait.set(wait);
        Token { wait, slot: task.slot, reason: Reason::EVENT }
    }

    #[inline(always)]
    pub(super) fn claim(&self, token: Token) -> bool {
        let records = self.tasks.records();
        let Some(task) = records.get(token.slot.index()) else { return false };
        if task.wait.get() != token.wait && !passes_gate(task, token) {
            return false;
        }
        task.wait.set(NOT_WAITING);
        task.reason.set(token.reason);
        self.run_list.push(task.clone());
        true
    }

    /// Ends whatever wait `task` is in, for a cancellation.
    pub(super) fn interrupt(&self, task: &Task) {
        if task.is_waiting() {
            let wait = task.wait.get() & !GATED;
            self.claim(Token { wait, slot: task.slot, reason: Reason::CANCELLED });
        }
    }
}

#[cold]
fn passes_gate(task: &Task, token: Token) -> bool {
    task.wait.get() == token.wait | GATED
        && task.extras().gate.borrow().as_ref().is_some_and(Gate::pass)
}
