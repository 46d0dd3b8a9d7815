//! The tasks that wait on one direction of one descriptor.
//!
//! An event wakes only the first. If its call then succeeds, it wakes the next, and so on until a call would
//! block. So one connection costs a few turns however many tasks wait for it, and the end of a stream still
//! reaches them all. If that chain breaks, the poller reports the descriptor again, to whoever is first by
//! then.

use crate::scheduler::task::tasks::Tasks;
use crate::scheduler::wait::queue::Queue;
use crate::scheduler::wait::token::Token;

/// Who has woken a waiter to try its call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WokenBy {
    /// An event, or the end of a rest.
    Poller,
    /// A poll under `Idle::Spin`.
    Spin,
    /// A task that thinks that the descriptor may be ready.
    OtherTask,
    /// A task that has woken the whole line.
    Broadcast,
}

/// What the call of the last waiter to be woken has done.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum LastCall {
    /// It would have blocked, or it is yet to be made.
    #[default]
    Nothing,
    Took,
    /// It only peeked. The next call to arrive, most likely from the same task, may skip the line.
    Peeked,
}

pub(super) struct Waiter {
    pub token: Token,
    /// A waiter that has been woken stays in line until it runs, so that nobody overtakes it.
    pub woken_by: Option<WokenBy>,
}

#[derive(Default)]
pub(super) struct Line {
    pub waiters: Queue<Waiter>,
    pub last_call: LastCall,
    /// Whether a call on the ring is ahead of them all. The kernel gives that one what comes next.
    pub is_behind_ring: bool,
}

impl Line {
    /// Wakes the first waiter whose wait is still open, unless that has been done.
    #[inline(always)]
    pub fn wake_first(&mut self, by: WokenBy, tasks: &Tasks) {
        if self.is_behind_ring {
            return;
        }
        while let Some(waiter) = self.waiters.first().filter(|waiter| waiter.woken_by.is_none()) {
            if tasks.claim(waiter.token) {
                waiter.woken_by = Some(by);
                return;
            }
            self.waiters.serve();
        }
    }

    pub fn wake_all(&mut self, tasks: &Tasks) {
        while let Some(waiter) = self.waiters.serve() {
            if tasks.claim(waiter.token) {
                waiter.woken_by = Some(WokenBy::Broadcast);
            }
        }
    }

    /// Whether the caller may skip the line, which only one caller may do after a peek.
    pub fn lets_one_pass(&mut self) -> bool {
        let lets_pass = self.last_call == LastCall::Peeked;
        if lets_pass {
            self.last_call = LastCall::Took;
        }
        lets_pass
    }
}
