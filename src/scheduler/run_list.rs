//! The tasks that can run, first in, first out. A task is on it at most once.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use super::tasks::Task;

#[derive(Default)]
pub(super) struct RunList(RefCell<VecDeque<Rc<Task>>>);

impl RunList {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.0.borrow().len()
    }

    #[inline(always)]
    pub fn push(&self, task: Rc<Task>) {
        self.0.borrow_mut().push_back(task);
    }

    #[inline(always)]
    pub fn pop(&self) -> Rc<Task> {
        self.0.borrow_mut().pop_front().expect("a round is no longer than the run list")
    }

    pub fn move_to_front(&self, index: usize) {
        self.0.borrow_mut().swap(0, index);
    }

    pub fn shrink(&self) {
        self.0.borrow_mut().shrink_to_fit();
    }
}
