//! Waiting for a task to end.

use std::cell::Cell;

use super::identity::Slot;
use crate::scheduler::current;
use crate::scheduler::wait::{Event, Key, Reason, Token};

/// Wakes all who wait for the running task. Call it just after clearing the slot that they watch.
#[inline]
pub(crate) fn wake_joiners() {
    current::with_task(
        #[inline(always)]
        |scheduler, task| {
            while let Some(token) = task.pop_joiner() {
                scheduler.tasks.claim(token);
            }
        },
    );
}

/// The event of a task ending.
pub(crate) struct TaskEnd<'a> {
    /// The task's slot in the current scheduler, until it ends.
    task: &'a Cell<Option<Slot>>,
    place: Option<Key>,
}

impl TaskEnd<'_> {
    #[inline(always)]
    pub fn new(task: &Cell<Option<Slot>>) -> TaskEnd<'_> {
        TaskEnd { task, place: None }
    }
}

impl Event for TaskEnd<'_> {
    type Output = ();

    #[inline(always)]
    fn label(&self) -> &'static str {
        "a task to end"
    }

    #[inline(always)]
    fn attempt(&mut self) -> Option<()> {
        self.task.get().is_none().then_some(())
    }

    #[inline(always)]
    fn enlist(&mut self, token: Token) {
        let Some(slot) = self.task.get() else { return };
        current::with_task(
            #[inline(always)]
            |scheduler, joiner| {
                self.place = scheduler.tasks.table().living(slot).add_joiner(token);
                if token.is_outside_select() {
                    joiner.set_joins(Some(slot));
                    scheduler.tasks.note_blocked();
                }
            },
        );
    }

    #[inline(always)]
    fn delist(&mut self, reason: Reason) -> Option<()> {
        current::with_task(
            #[inline(always)]
            |scheduler, joiner| {
                joiner.set_joins(None);
                // A task that has ended has taken its joiners out itself.
                if let Some(slot) = self.task.get() {
                    scheduler.tasks.table().living(slot).remove_joiner(self.place);
                }
            },
        );
        (reason == Reason::EVENT).then_some(())
    }
}
