//! Waiting for a task to end. The forced inlining is for the benchmark row `spawn-one`.

use std::cell::Cell;
use std::task::{Context, Poll};

use super::event::Event;
use super::host_futures::refuse_endless_block;
use super::woken::note_pending_in_task;
use crate::scheduler::base::Key;
use crate::scheduler::task::{KeptWaker, Reason, Slot, Token, with_task, with_tasks};

const LABEL: &str = "a task to end";

/// Wakes all tasks that wait for the running one. Call it just after clearing the slot that they watch. If a future
/// waits, its waker is left to the caller.
#[inline(always)]
#[must_use]
pub fn wake_joiners() -> Option<KeptWaker> {
    with_task(
        #[inline(always)]
        |tasks, task| {
            while let Some(token) = task.pop_joiner() {
                tasks.claim(token);
            }
            task.take_awaiter()
        },
    )?
}

/// As [`TaskEnd`], for the one future that a task's handle can become.
pub fn poll_end(task: &Cell<Option<Slot>>, context: &Context<'_>) -> Poll<()> {
    if task.get().is_none() {
        return Poll::Ready(());
    }
    // Cloning a waker is user code, so the slot is read again after that.
    let waker = KeptWaker::new(context.waker());
    let Some(slot) = task.get() else { return Poll::Ready(()) };
    if note_pending_in_task(LABEL, Some(slot)).is_none() {
        refuse_endless_block(context.waker(), LABEL);
    }
    with_tasks(|tasks| tasks.table().living(slot).replace_awaiter(waker));
    Poll::Pending
}

/// Undoes [`poll_end`].
pub fn stop_awaiting(task: Slot) {
    with_tasks(|tasks| tasks.table().living(task).take_awaiter());
}

/// The event of a task ending.
pub struct TaskEnd<'a> {
    /// The task's slot in the current scheduler, until it ends.
    task: &'a Cell<Option<Slot>>,
    place: Option<Key>,
}

impl TaskEnd<'_> {
    #[inline]
    pub fn new(task: &Cell<Option<Slot>>) -> TaskEnd<'_> {
        TaskEnd { task, place: None }
    }
}

impl Event for TaskEnd<'_> {
    type Output = ();

    #[inline]
    fn label(&self) -> &'static str {
        LABEL
    }

    #[inline]
    fn attempt(&mut self) -> Option<()> {
        self.task.get().is_none().then_some(())
    }

    #[inline(always)]
    fn enlist(&mut self, token: Token) {
        let Some(slot) = self.task.get() else { return };
        with_task(
            #[inline(always)]
            |tasks, joiner| {
                self.place = tasks.table().living(slot).add_joiner(token);
                if token.is_outside_select() {
                    joiner.wait.set_joins(Some(slot));
                    tasks.note_blocked();
                }
            },
        );
    }

    #[inline(always)]
    fn delist(&mut self, reason: Reason) -> Option<()> {
        with_task(
            #[inline(always)]
            |tasks, joiner| {
                joiner.wait.set_joins(None);
                // A task that has ended has taken its joiners out itself.
                if let Some(slot) = self.task.get() {
                    tasks.table().living(slot).remove_joiner(self.place);
                }
            },
        );
        (reason == Reason::EVENT).then_some(())
    }
}
