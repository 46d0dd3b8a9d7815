//! What a task runs.
//!
//! A task need not have a stack to be on the run list or to be woken. Only its turn asks for the fibre,
//! which is made then if there is none.

use std::backtrace::Backtrace;
use std::cell::RefCell;
use std::mem;
use std::rc::Rc;

use crate::sys::stack::fibre::Root;
use crate::sys::stack::{Reservation, StackPool};

/// A task's work. It catches its own panics, and is dropped on the task's own fibre.
pub(crate) trait Job {
    fn run(self: Rc<Self>);
}

/// It is borrowed for as long as the task runs.
#[derive(Default)]
pub struct Body(RefCell<Stage>);

#[derive(Default)]
enum Stage {
    /// The record has no task.
    #[default]
    Empty,
    WithoutStack(Rc<dyn Job>, Reservation),
    OnStack(Root),
}

impl Body {
    /// Fills an empty body.
    #[inline(always)]
    pub(in crate::scheduler) fn set(&self, job: Rc<dyn Job>, stack: Reservation) {
        // Forgetting the empty stage spares a call to its destructor.
        mem::forget(self.0.replace(Stage::WithoutStack(job, stack)));
    }

    /// Lets `turn` resume the fibre. If there is none yet, `start` makes it.
    #[inline(always)]
    pub(in crate::scheduler) fn with_fibre<T>(
        &self,
        start: impl FnOnce(Rc<dyn Job>, Reservation) -> Root,
        turn: impl FnOnce(&mut Root) -> T,
    ) -> T {
        let stage = &mut *self.0.borrow_mut();
        if !matches!(stage, Stage::OnStack(_)) {
            let Stage::WithoutStack(job, stack) = mem::take(stage) else {
                unreachable!("a record without a task is never on the run list")
            };
            mem::forget(mem::replace(stage, Stage::OnStack(start(job, stack))));
        }
        let Stage::OnStack(fibre) = stage else { unreachable!() };
        turn(fibre)
    }

    /// Empties a body whose fibre has ended, and gives its stack back to `pool`.
    #[inline(always)]
    pub(in crate::scheduler) fn clear(&self, pool: &StackPool) {
        match self.0.take() {
            Stage::OnStack(fibre) => pool.give_back(fibre.into_stack()),
            other => mem::forget(other),
        }
    }

    pub fn is_running(&self) -> bool {
        self.0.try_borrow().is_err()
    }

    /// `None` if the task has no stack.
    pub fn backtrace(&self) -> Option<Backtrace> {
        match self.0.try_borrow_mut().as_deref_mut() {
            Ok(Stage::OnStack(fibre)) => fibre.backtrace(),
            Ok(_) => None,
            Err(_running) => Some(Backtrace::force_capture()),
        }
    }

    /// Gives back the stack pages that a paused task has touched but no longer uses. Returns how many bytes
    /// it does use.
    pub(in crate::scheduler) fn discard_dead_pages(&self, pool: &StackPool) -> usize {
        match &mut *self.0.borrow_mut() {
            Stage::OnStack(fibre) => fibre.discard_dead_pages(pool),
            _ => 0,
        }
    }
}
