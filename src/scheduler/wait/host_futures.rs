//! Futures of this crate that a host polls between its steps. It is the steps that serve them.

use std::task::Waker;

use super::waker::is_waker_of_thread;
use crate::scheduler::task::{Tasks, in_task, needs_task, with_tasks};

/// Call this before a future leaves `waker` with the scheduler. It panics if the host would then wait for ever, in a `block_on`
/// that makes no steps.
#[inline]
pub fn refuse_endless_block(waker: &Waker, label: &'static str) {
    #[cold]
    fn check(waker: &Waker, label: &'static str) {
        let makes_no_steps =
            |it: &Tasks| it.host.is_between_steps.get() && !it.host.steps_in_block_on.get();
        if is_waker_of_thread(waker) && with_tasks(makes_no_steps) == Some(true) {
            needs_task(&format!("waiting for {label}"));
        }
    }
    if !in_task() {
        check(waker, label);
    }
}

/// As [`refuse_endless_block`], for a timer or a descriptor. The host's wait must take that in, so it is asked for a step.
#[inline]
pub fn note_new_work(waker: &Waker, label: &'static str) {
    if !in_task() {
        refuse_endless_block(waker, label);
        with_tasks(Tasks::tell_host);
    }
}
