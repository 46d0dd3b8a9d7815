//! Waiting for a task to end.

use std::cell::Cell;
use std::task::{Context, Poll};

use super::identity::Slot;
use crate::scheduler::current;
use crate::scheduler::wait::woken::note_pending;
use crate::scheduler::wait::{Event, KeptWaker, Key, Reason, Token};

const LABEL: &str = "a task to end";

/// Wakes all tasks that wait for the running one. Call it just after clearing the slot that they watch. If a future
/// waits, its waker is left to the caller.
#[inline]
#[must_use]
pub(crate) fn wake_joiners() -> Option<KeptWaker> {
    current::with_task(
        #[inline(always)]
        |scheduler, task| {
            while let Some(token) = task.pop_joiner() {
                scheduler.tasks.claim(token);
            }
            task.take_awaiter()
        },
    )?
}

/// As [`TaskEnd`], for the one future that a task's handle can become.
pub(crate) fn poll_end(task: &Cell<Option<Slot>>, context: &Context<'_>) -> Poll<()> {
    // Cloning a waker is user code, so the slot is read again after that.
    if let (Some(waker), Some(slot)) =
        (task.get().map(|_| KeptWaker::new(context.waker())), task.get())
    {
        note_pending(LABEL, Some(slot));
        current::with_scheduler(|it| it.tasks.table().living(slot).replace_awaiter(waker));
        return Poll::Pending;
    }
    Poll::Ready(())
}

/// Undoes [`poll_end`].
pub(crate) fn stop_awaiting(task: Slot) {
    current::with_scheduler(|it| it.tasks.table().living(task).take_awaiter());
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
        LABEL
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
                    joiner.wait.set_joins(Some(slot));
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
                joiner.wait.set_joins(None);
                // A task that has ended has taken its joiners out itself.
                if let Some(slot) = self.task.get() {
                    scheduler.tasks.table().living(slot).remove_joiner(self.place);
                }
            },
        );
        (reason == Reason::EVENT).then_some(())
    }
}
