//! What a task does in its next turn: start a job, or go on with the root fibre that a job has paused on.
//!
//! A task need not have a stack to be on the run list or to be woken.

use std::backtrace::Backtrace;
use std::cell::Cell;
use std::mem;

use crate::sys::stack::Reservation;
use crate::sys::stack::root::{Job, Root};

#[derive(Default)]
pub(in crate::scheduler) enum Next {
    /// The task is having its turn, or the record has no task.
    #[default]
    Nothing,
    Resume(Box<Root>),
    /// A closure, with the stack that it is sure to get.
    Start(Job, Reservation),
    /// One poll of a future, which borrows a stack when its turn comes.
    Poll(Job),
}

#[derive(Default)]
pub(in crate::scheduler) struct Body(Cell<Next>);

impl Body {
    /// Fills an empty body.
    #[inline(always)]
    pub fn set(&self, next: Next) {
        // What comes out is `Nothing`, so forgetting it spares a test.
        mem::forget(self.0.replace(next));
    }

    #[inline(always)]
    pub fn take(&self) -> Next {
        self.0.take()
    }

    /// `look` must not run the task's code.
    #[inline(always)]
    fn look<T>(&self, look: impl FnOnce(&mut Next) -> T) -> T {
        let mut next = self.take();
        let seen = look(&mut next);
        self.set(next);
        seen
    }

    /// Of a living task: whether it is having its turn.
    #[inline(always)]
    pub fn is_running(&self) -> bool {
        self.look(|next| matches!(next, Next::Nothing))
    }

    /// Calls `work` if the task is paused on a stack.
    #[inline(always)]
    pub fn with_root<T>(&self, work: impl FnOnce(&mut Root) -> T) -> Option<T> {
        self.look(|next| if let Next::Resume(root) = next { Some(work(root)) } else { None })
    }

    /// `None` if the task has no stack.
    pub fn backtrace(&self) -> Option<Backtrace> {
        match self.is_running() {
            true => Some(Backtrace::force_capture()),
            false => self.with_root(Root::backtrace)?,
        }
    }
}
