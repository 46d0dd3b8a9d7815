//! What the running task can ask about itself. Outside a task, each question gives `None`.

use std::any::Any;
use std::rc::Rc;

use super::current::with_task;
use super::identity::Identity;

pub fn task_identity() -> Option<Identity> {
    with_task(|_, task| task.identity())
}

/// The task-local value under `key`, or `Some(None)` if the task's end has dropped it.
pub fn task_local(key: usize) -> Option<Option<Rc<dyn Any>>> {
    with_task(|_, task| task.local(key))?
}

/// If `key` has a value already, that one stands.
pub fn add_local(key: usize, value: &Rc<dyn Any>) {
    with_task(|_, task| task.add_local(key, value));
}

/// Takes out the task-local value that was made last, for the caller to drop.
#[inline]
pub fn take_newest_local() -> Option<Rc<dyn Any>> {
    with_task(|_, task| task.take_newest_local())?
}
