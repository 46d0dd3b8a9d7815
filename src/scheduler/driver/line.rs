//! The tasks that wait on one direction of one descriptor.
//!
//! An event wakes only the first. If its call then succeeds, it wakes the next, and so on until a call would
//! block. So one connection costs a few turns however many tasks wait for it, and the end of a stream still
//! reaches them all. If that chain breaks, the poller reports the descriptor again, to whoever is first by
//! then.
//!
//! Most lines never hold more than one task. So a plain call that finds its line vacant becomes its [`Leader`],
//! which takes no place in the queue.

use crate::scheduler::task::identity::Slot;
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

/// The waiter ahead of the queue. It waits for nothing else, and stays until its task runs again.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Leader {
    #[default]
    Nobody,
    Parked(Slot),
    Woken,
    /// Something else has ended its wait, so events go to those behind.
    GaveUp,
    /// The kernel is making its call, so the next data or room goes to that call.
    OnRing,
}

#[derive(Default)]
pub(super) struct Line {
    pub leader: Leader,
    pub last_call: LastCall,
    /// Boxed, so that all that is known of a descriptor fits in one cache line.
    queue: Option<Box<Queue<Waiter>>>,
}

impl Line {
    /// The waiters behind the leader.
    #[inline(always)]
    pub fn queue(&mut self) -> &mut Queue<Waiter> {
        self.queue.get_or_insert_default()
    }

    #[inline(always)]
    pub fn has_queue(&self) -> bool {
        self.queue.as_ref().is_some_and(|queue| !queue.is_empty())
    }

    #[inline(always)]
    pub fn is_vacant(&self) -> bool {
        self.leader == Leader::Nobody && !self.has_queue()
    }

    /// Whether anyone in it needs the poller.
    #[inline(always)]
    pub fn awaits_events(&self) -> bool {
        !matches!(self.leader, Leader::Nobody | Leader::OnRing) || self.has_queue()
    }

    /// Wakes the first waiter whose wait is still open, unless that has been done.
    #[inline(always)]
    pub fn wake_first(&mut self, by: WokenBy, tasks: &Tasks) {
        self.wake_leader(tasks);
        if let Leader::Nobody | Leader::GaveUp = self.leader {
            self.wake_first_in_queue(by, tasks);
        }
    }

    #[inline(always)]
    fn wake_leader(&mut self, tasks: &Tasks) {
        if let Leader::Parked(slot) = self.leader {
            let is_woken = tasks.wake(tasks.table().living(slot));
            self.leader = if is_woken { Leader::Woken } else { Leader::GaveUp };
        }
    }

    fn wake_first_in_queue(&mut self, by: WokenBy, tasks: &Tasks) {
        let Some(queue) = &mut self.queue else { return };
        while let Some(waiter) = queue.first().filter(|waiter| waiter.woken_by.is_none()) {
            if tasks.claim(waiter.token) {
                waiter.woken_by = Some(by);
                return;
            }
            queue.serve();
        }
    }

    pub fn wake_all(&mut self, tasks: &Tasks) {
        self.wake_leader(tasks);
        while let Some(waiter) = self.queue.as_mut().and_then(|queue| queue.serve()) {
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
