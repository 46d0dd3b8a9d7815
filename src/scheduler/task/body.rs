//! What a task does in its next turn: start a job, or go on with the root fibre that a job has paused on.
//!
//! A task need not have a stack to be on the run list or to be woken.

use std::backtrace::Backtrace;
use std::cell::Cell;
use std::mem;

use crate::sys::stack::Reservation;
use crate::sys::stack::root::{Job, Root};

/// The bytes that a small future takes, with what it shares with its handle.
const SMALL_FUTURE: usize = 192;

/// It has a root or a job, or neither while the task has its turn. One enum would be moved through memory at each
/// turn, which stalls the processor.
#[derive(Default)]
#[repr(C)]
pub(in crate::scheduler) struct Body {
    root: Cell<Option<Box<Root>>>,
    job: Cell<Option<Job>>,
    /// A closure is sure to get its stack. A future's poll asks for one when its turn comes.
    stack: Cell<Option<Reservation>>,
}

impl Body {
    /// Fills an empty body.
    #[inline(always)]
    pub fn set_job(&self, job: Job, stack: Option<Reservation>) {
        self.job.set(Some(job));
        self.stack.set(stack);
    }

    /// Fills an empty body.
    #[inline(always)]
    pub fn set_root(&self, root: Box<Root>) {
        // What comes out is `None`, so forgetting it spares a test.
        mem::forget(self.root.replace(Some(root)));
    }

    #[inline(always)]
    pub fn take_root(&self) -> Option<Box<Root>> {
        self.root.take()
    }

    #[inline(always)]
    pub fn take_job(&self) -> (Job, Option<Reservation>) {
        (self.job.take().expect("a ready task has a body"), self.stack.take())
    }

    #[inline(always)]
    fn with_job<T>(&self, look: impl FnOnce(&Job) -> T) -> Option<T> {
        let job = self.job.take()?;
        let seen = look(&job);
        self.job.set(Some(job));
        Some(seen)
    }

    #[inline(always)]
    pub fn has_job(&self) -> bool {
        self.with_job(|_| ()).is_some()
    }

    /// Calls `work` if the task is paused on a stack. It must not run the task's code.
    #[inline(always)]
    pub fn with_root<T>(&self, work: impl FnOnce(&mut Root) -> T) -> Option<T> {
        let mut root = self.take_root()?;
        let value = work(&mut root);
        self.set_root(root);
        Some(value)
    }

    /// Of a living task: whether it is having its turn.
    pub fn is_running(&self) -> bool {
        !self.has_job() && self.with_root(|_| ()).is_none()
    }

    /// Begins to load so many `bytes` of the task's innermost frames, or else the start of its job.
    #[inline(always)]
    pub fn prefetch(&self, bytes: usize) {
        if self.with_root(|root| root.prefetch(bytes)).is_none() {
            self.with_job(|job| job.prefetch(SMALL_FUTURE));
        }
    }

    /// `None` if the task has no stack.
    pub fn backtrace(&self) -> Option<Backtrace> {
        match self.is_running() {
            true => Some(Backtrace::force_capture()),
            false => self.with_root(Root::backtrace)?,
        }
    }
}
