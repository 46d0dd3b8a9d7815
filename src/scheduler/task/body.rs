//! What a task does in its next turn: start a job, or go on with the root fibre that a job has paused on.
//!
//! A task need not have a stack to be on the run list or to be woken.

use std::backtrace::Backtrace;
use std::cell::{Cell, OnceCell, RefCell};

use crate::sys::stack::root::{Job, Root, Stop};
use crate::sys::stack::{Reservation, StackPool};

/// The bytes that a small future takes, with what it shares with its handle.
const SMALL_FUTURE: usize = 192;

/// Between its turns, a task has either a root or a job.
#[derive(Default)]
#[repr(C)]
pub struct Body {
    /// The box is allocated when the task first pauses on a stack, and then stays with the record. The cell is borrowed
    /// while the root runs.
    root: OnceCell<Box<RefCell<Option<Root>>>>,
    job: Cell<Option<Job>>,
    /// A closure is sure to get its stack. A future's poll asks for one when its turn comes.
    stack: Cell<Option<Reservation>>,
}

impl Body {
    /// The task has no other job, and will have no root at its next turn.
    #[inline]
    pub fn set_job(&self, job: Job, stack: Option<Reservation>) {
        self.job.set(Some(job));
        self.stack.set(stack);
    }

    #[inline]
    pub fn take_job(&self) -> (Job, Option<Reservation>) {
        (self.job.take().expect("a ready task has a root or a job"), self.stack.take())
    }

    #[inline]
    fn with_job<T>(&self, look: impl FnOnce(&Job) -> T) -> Option<T> {
        let job = self.job.take()?;
        let seen = look(&job);
        self.job.set(Some(job));
        Some(seen)
    }

    #[inline]
    pub fn has_job(&self) -> bool {
        self.with_job(|_| ()).is_some()
    }

    /// As a future's next poll is, and sent work that has not begun.
    #[inline]
    pub fn has_unreserved_job(&self) -> bool {
        let stack = self.stack.take();
        let is_unreserved = stack.is_none() && self.has_job();
        self.stack.set(stack);
        is_unreserved
    }

    /// Where the root of a job that has paused is kept.
    #[inline]
    pub fn home(&self) -> &RefCell<Option<Root>> {
        self.root.get_or_init(Box::default)
    }

    /// Goes on with a paused job until it stops. `None` if the task has a job to start instead.
    #[inline(always)]
    pub fn resume(&self) -> Option<Stop> {
        Some(self.root.get()?.borrow_mut().as_mut()?.resume())
    }

    /// Calls `work` if the task is paused on a stack. It must not run the task's code.
    #[inline]
    fn with_root<T>(&self, work: impl FnOnce(&mut Root) -> T) -> Option<T> {
        self.root.get()?.try_borrow_mut().ok()?.as_mut().map(work)
    }

    /// Whether the task, which must be alive, is having its turn.
    pub fn is_running(&self) -> bool {
        !self.has_job() && self.with_root(|_| ()).is_none()
    }

    /// Whether its last turn ended in a yield.
    pub fn has_yielded(&self) -> bool {
        self.with_root(|root| root.has_yielded()) == Some(true)
    }

    /// Begins to load the start of the task's job, or else its stack, as [`Root::prefetch`] does.
    #[inline]
    pub fn prefetch(&self, below: usize, above: usize) {
        if self.with_job(|job| job.prefetch(SMALL_FUTURE)).is_none() {
            self.with_root(|root| root.prefetch(below, above));
        }
    }

    /// `None` if the task has no stack.
    pub fn backtrace(&self) -> Option<Backtrace> {
        match self.is_running() {
            true => Some(Backtrace::force_capture()),
            false => self.with_root(Root::backtrace)?,
        }
    }

    /// As [`Root::discard_dead_pages`]. Zero if the task has no stack.
    pub fn discard_dead_pages(&self, pool: &StackPool, pause: Option<u64>) -> usize {
        self.with_root(|root| root.discard_dead_pages(pool, pause)).unwrap_or(0)
    }
}
