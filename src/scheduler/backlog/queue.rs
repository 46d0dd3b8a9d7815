//! The tasks in a backlog, and the schedulers that are idle meanwhile.
//!
//! A new task *notifies* an idle scheduler, which must then take a task before it does anything else. As it does, it
//! notifies the next if tasks are left. So while there is a task and any scheduler is idle, one is on its way.
//!
//! A task that has started never moves, so tasks that last must be spread as they start. A scheduler therefore *gives way*
//! to a notified one that has fewer tasks. Otherwise it would take a whole burst while the other was waking.
//!
//! A task is accepted under the same lock under which the queue is closed. So each is either refused or taken.
//!
//! A queue that *drains* accepts only what its own schedulers' tasks send. It closes when it is empty and every scheduler
//! has *finished*: it has said that only daemons remain there, and has taken no task since.

use std::collections::VecDeque;

use crate::steps;
use crate::sys::sync::atomic::Ordering::{Acquire, Release};
use crate::sys::sync::atomic::{AtomicBool, AtomicUsize};
use crate::sys::sync::{Mutex, lock};

pub(super) struct WorkQueue<T> {
    state: Mutex<State<T>>,
    /// These two are written under the lock, and read without.
    len: AtomicUsize,
    is_draining: Apart<AtomicBool>,
}

/// Gives a value cache lines of its own, away from those that every push writes. It is for the benchmark row `cores-spawn-1k`.
#[derive(Default)]
#[repr(align(128))]
struct Apart<T>(T);

struct State<T> {
    queued: VecDeque<T>,
    /// The idle schedulers that have not been notified, in the order in which they became idle.
    idle: Vec<Load>,
    /// The schedulers that have been notified, and have yet to answer.
    notified: Vec<Load>,
    finished: Vec<usize>,
    is_closed: bool,
}

/// A scheduler's number, and how many tasks it has.
#[derive(Clone, Copy)]
pub(super) struct Load {
    pub number: usize,
    pub tasks: usize,
}

impl<T> State<T> {
    fn gives_way(&self, load: Load) -> bool {
        self.notified.iter().any(|notified| notified.tasks + 1 < load.tasks)
    }

    /// Notifies the scheduler with the fewest tasks. Among equals it notifies the last to have become idle, whose caches are warm.
    fn notify_if_needed(&mut self) -> ToWake {
        if self.queued.len() <= self.notified.len() {
            return ToWake::Nobody;
        }
        let best = self.idle.iter().enumerate().rev().min_by_key(|(_, it)| it.tasks);
        let Some((place, &load)) = best.filter(|&(_, &it)| !self.gives_way(it)) else {
            return ToWake::Nobody;
        };
        self.notified.push(self.idle.remove(place));
        ToWake::One(load.number)
    }

    /// Returns whether the scheduler has been notified.
    fn end_idle(&mut self, number: usize) -> bool {
        let notified = self.notified.len();
        self.notified.retain(|it| it.number != number);
        self.idle.retain(|it| it.number != number);
        self.notified.len() < notified
    }
}

/// Which schedulers the caller must now wake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub(super) enum ToWake {
    Nobody,
    One(usize),
    All,
}

/// Which tasks a scheduler will take if it has not been notified.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wanted {
    None,
    /// Only the tasks that no other scheduler has been notified for.
    Unclaimed,
    Any,
}

impl<T> WorkQueue<T> {
    pub fn new() -> WorkQueue<T> {
        let state = State {
            queued: VecDeque::new(),
            idle: Vec::new(),
            notified: Vec::new(),
            finished: Vec::new(),
            is_closed: false,
        };
        let (len, is_draining) = Default::default();
        WorkQueue { state: Mutex::new(state), len, is_draining }
    }

    pub fn len(&self) -> usize {
        self.len.load(Acquire)
    }

    /// A queue that is closed counts as draining too.
    pub fn is_draining(&self) -> bool {
        self.is_draining.0.load(Acquire)
    }

    pub fn push(&self, task: T, is_from_inside: bool) -> Result<ToWake, T> {
        let mut state = lock(&self.state);
        if state.is_closed || self.is_draining() && !is_from_inside {
            return Err(task);
        }
        state.queued.push_back(task);
        self.len.store(state.queued.len(), Release);
        Ok(state.notify_if_needed())
    }

    /// False if there is a task for `load`. Otherwise its next [`WorkQueue::take`] must say that it was idle.
    pub fn begin_idle(&self, load: Load) -> bool {
        let mut state = lock(&self.state);
        let may_idle = state.queued.is_empty() || state.gives_way(load);
        if may_idle {
            state.idle.push(load);
        }
        may_idle
    }

    /// The oldest task. With the last one of a queue that drains, the others must be told that they can finish.
    pub fn take(&self, load: Load, was_idle: bool, wanted: Wanted) -> Option<(T, ToWake)> {
        if !was_idle && (wanted == Wanted::None || self.len() == 0) {
            return None;
        }
        let mut state = lock(&self.state);
        let is_wanted = match wanted {
            _ if was_idle && state.end_idle(load.number) => true,
            _ if state.gives_way(load) => false,
            Wanted::None => false,
            Wanted::Unclaimed => state.queued.len() > state.notified.len(),
            Wanted::Any => true,
        };
        let task = state.queued.pop_front_if(|_| is_wanted)?;
        steps::halve_if_sparse(&mut state.queued);
        self.len.store(state.queued.len(), Release);
        state.finished.retain(|&number| number != load.number);
        let is_last = state.queued.is_empty() && self.is_draining();
        Some((task, if is_last { ToWake::All } else { state.notify_if_needed() }))
    }

    pub fn drain(&self) {
        let _state = lock(&self.state);
        self.is_draining.0.store(true, Release);
    }

    pub fn close(&self) {
        lock(&self.state).is_closed = true;
        self.drain();
    }

    /// Says that only daemons remain on one of so many `schedulers`. If that was the last, the queue closes, and
    /// the caller must end them all.
    pub fn finish(&self, number: usize, schedulers: usize) -> bool {
        let mut state = lock(&self.state);
        if !state.queued.is_empty() || state.finished.contains(&number) {
            return false;
        }
        state.finished.push(number);
        let is_last = state.finished.len() == schedulers;
        state.is_closed |= is_last;
        is_last
    }
}

#[cfg(all(test, not(turnwise_loom)))]
mod tests;

#[cfg(all(test, turnwise_loom))]
mod models;
