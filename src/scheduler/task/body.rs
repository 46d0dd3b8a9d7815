//! What a task runs: first a job, and once that has paused, a root fibre.
//!
//! A task need not have a stack to be on the run list or to be woken.

use std::backtrace::Backtrace;
use std::cell::{Cell, RefCell};

use super::stacks::Stacks;
use crate::sys::stack::root::{Job, Root, Stop};
use crate::sys::stack::{Owner, Reservation, StackPool};

#[derive(Default)]
#[repr(C)]
pub struct Body {
    /// It is borrowed for as long as the task runs.
    root: RefCell<Option<Root>>,
    unstarted: Cell<Option<(Job, Reservation)>>,
}

impl Body {
    /// Fills an empty body.
    #[inline(always)]
    pub(in crate::scheduler) fn set(&self, job: Job, stack: Reservation) {
        self.unstarted.set(Some((job, stack)));
    }

    /// Runs the task until it stops. `owner` is called if this is its first turn.
    #[inline(always)]
    pub(in crate::scheduler) fn run(&self, stacks: &Stacks, owner: impl FnOnce() -> Owner) -> Stop {
        let home = &mut *self.root.borrow_mut();
        let Some(root) = home else {
            let (job, stack) = self.unstarted.take().expect("a ready task has a body");
            return stacks.start(job, stack, owner, home);
        };
        let stop = root.resume();
        if stop == Stop::Ended {
            stacks.keep(home.take());
        }
        stop
    }

    #[inline(always)]
    pub(in crate::scheduler) fn prefetch(&self, bytes: usize) {
        self.root.borrow_mut().iter().for_each(|root| root.prefetch(bytes));
    }

    pub fn is_running(&self) -> bool {
        self.root.try_borrow().is_err()
    }

    /// `None` if the task has no stack.
    pub fn backtrace(&self) -> Option<Backtrace> {
        match self.root.try_borrow_mut() {
            Ok(mut root) => root.as_mut()?.backtrace(),
            Err(_running) => Some(Backtrace::force_capture()),
        }
    }

    /// Gives back the stack pages that a paused task has touched but no longer uses. Returns how many bytes
    /// it does use.
    pub(in crate::scheduler) fn discard_dead_pages(&self, pool: &StackPool) -> usize {
        self.root.borrow().as_ref().map_or(0, |root| root.discard_dead_pages(pool))
    }
}
