//! The run list of the tasks that give way to all others.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use super::record::Task;
use crate::scheduler::base::Random;
use crate::steps::{self, Progress};

#[derive(Default)]
pub struct Background {
    ready: RefCell<VecDeque<Rc<Task>>>,
    /// The one that is having its turn.
    running: RefCell<Option<Rc<Task>>>,
    turns: Cell<u64>,
}

impl Background {
    /// How many tasks are on the list.
    #[inline]
    pub fn ready(&self) -> usize {
        self.ready.borrow().len()
    }

    /// How many turns such tasks have had.
    pub fn turns(&self) -> u64 {
        self.turns.get()
    }

    pub(super) fn push(&self, task: Rc<Task>) {
        self.ready.borrow_mut().push_back(task);
    }

    /// Takes a task for its turn: the first, or one that `random` picks. Call [`Background::end_turn`] afterwards.
    pub fn begin_turn(&self, random: Option<&Random>) -> Option<Rc<Task>> {
        let ready = &mut *self.ready.borrow_mut();
        if let Some(random) = random.filter(|_| !ready.is_empty()) {
            ready.swap(0, random.below(ready.len()));
        }
        let task = ready.pop_front()?;
        self.running.replace(Some(task.clone()));
        self.turns.update(|turns| turns + 1);
        Some(task)
    }

    pub fn end_turn(&self) {
        self.running.take();
    }

    /// If such a task is running, it yields at its next call that could wait.
    pub(super) fn give_way(&self) {
        if let Some(task) = &*self.running.borrow() {
            task.budget.spend_all();
        }
    }

    pub(super) fn shrink_some(&self) -> Progress {
        steps::shrink(&mut *self.ready.borrow_mut())
    }
}
