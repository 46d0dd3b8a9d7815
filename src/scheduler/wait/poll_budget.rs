//! How a future spends its task's budget. It never switches tasks, since libraries poll with std's locks held.

use std::task::{Context, Poll};

use crate::scheduler::task::{with_task, with_tasks};

/// One future's claim on the budget. With none left, the future is pending for one turn.
///
/// It is never refused twice in a row, or a busy future that the same task polls first would starve it.
#[derive(Default)]
pub struct PollBudget {
    was_refused: bool,
}

impl PollBudget {
    /// Ready if the future may do its work. Call [`PollBudget::spend`] when it has.
    #[inline]
    pub fn check(&mut self, context: &Context<'_>) -> Poll<()> {
        if self.was_refused || with_task(|_, task| task.budget.left()) != Some(0) {
            return Poll::Ready(());
        }
        self.was_refused = true;
        with_tasks(|tasks| tasks.pacer.note_yield());
        context.waker().wake_by_ref();
        Poll::Pending
    }

    #[inline]
    pub fn spend(&mut self, cost: u8) {
        self.was_refused = false;
        with_task(|_, task| task.budget.spend_what_is_left(cost));
    }

    /// Both of those.
    #[inline]
    pub fn take(&mut self, context: &Context<'_>, cost: u8) -> Poll<()> {
        self.check(context).map(|()| self.spend(cost))
    }
}

/// Makes the next call yield unless plenty is left, so that a future which is polled only once is not refused.
#[inline]
pub fn keep_budget_for_poll() {
    with_task(|_, task| task.budget.is_low().then(|| task.budget.spend_all()));
}
