//! Futures of this crate that a host polls between its steps. It is the steps that serve them.

use std::task::Waker;

use super::waker::is_waker_of_thread;
use super::woken::note_pending_in_task;
use crate::scheduler::task::{Tasks, needs_task, with_tasks};

/// Call this outside a task, before a future leaves `waker` with the scheduler. It panics if the caller is a host that would then wait
/// for ever, in a `block_on` that makes no steps.
#[cold]
pub fn refuse_endless_block(waker: &Waker, label: &'static str) {
    let makes_no_steps =
        |it: &Tasks| it.host.is_between_steps.get() && !it.host.steps_in_block_on.get();
    if is_waker_of_thread(waker) && with_tasks(makes_no_steps) == Some(true) {
        needs_task(&format!("waiting for {label}"));
    }
}

/// As `note_pending`, for a future that is about to leave `waker` with a timer or a descriptor. A host's wait must take that in, so it
/// is asked for a step.
#[inline]
pub fn note_new_wait(waker: &Waker, label: &'static str) {
    if note_pending_in_task(label, None).is_none() {
        refuse_endless_block(waker, label);
        with_tasks(Tasks::tell_host);
    }
}
