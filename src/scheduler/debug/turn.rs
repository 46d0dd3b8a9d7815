//! Finding out, from another thread, which turn a scheduler is in.
//!
//! It reads what the dispatcher keeps anyway: its count of turns, and its pointer to the running task. So being watched
//! costs a turn nothing.

#![allow(unsafe_code)]

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Acquire;

use crate::scheduler::task::identity::Site;
use crate::scheduler::task::record::Task;
use crate::scheduler::{Scheduler, current};
use crate::sys::shared_count::SharedCount;

/// Two that are equal are the same turn, since no task has two in one round. With a seed a task may, and those then
/// count as one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Turn {
    turns_before_round: u64,
    /// The task's number and spawn site. `None` while the dispatcher does work of its own.
    pub task: Option<(u64, Site)>,
}

pub(super) struct TurnReader {
    turns: *const SharedCount,
    running: *const AtomicPtr<Task>,
}

// SAFETY: it reaches nothing but atomics.
unsafe impl Send for TurnReader {}

impl TurnReader {
    /// Call this on the scheduler's thread.
    pub fn new(scheduler: &Scheduler) -> TurnReader {
        TurnReader { turns: scheduler.tasks.shared_turns(), running: current::place_of_task() }
    }

    /// # Safety
    ///
    /// Until this returns, the scheduler stays where it was, on a thread that lives, and frees no task's record.
    pub unsafe fn read(&self) -> Turn {
        // SAFETY: the caller's promise. A record is whole before it first runs, by the fence in the table. The reference
        // covers only its `origin`, which is made of atomics.
        unsafe {
            let task = (*self.running).load(Acquire);
            let origin = (!task.is_null()).then(|| &(*task).origin);
            let task = origin.map(|origin| (origin.id(), origin.site()));
            Turn { turns_before_round: (*self.turns).get(), task }
        }
    }
}
