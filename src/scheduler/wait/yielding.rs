//! Giving up the thread without parking: on request, and when the budget is spent.

use super::event::GaveUp;
use crate::scheduler::{cancel, current};
use crate::sys::stack::root::{self, Pause};

/// Goes to the back of the run list. `None` outside a task.
#[inline(always)]
pub(crate) fn yield_now() -> Option<Result<(), GaveUp>> {
    current::with_task(
        #[inline(always)]
        |scheduler, task| {
            if scheduler.unwinding.is_running_task() {
                return Err(GaveUp::Cancelled);
            }
            root::pause(Pause::Yielded);
            if task.position.is_cancelled() { Err(cancel::fail_call()) } else { Ok(()) }
        },
    )
}

/// Spends `cost`, yields if the budget is gone, and fails if the caller is cancelled.
#[inline(always)]
pub(crate) fn checkpoint(cost: u8) -> Result<(), GaveUp> {
    let may_go_on = current::with_task(
        #[inline(always)]
        |_, task| task.budget.spend(cost) & !task.position.is_cancelled(),
    );
    if may_go_on == Some(true) { Ok(()) } else { yield_and_check() }
}

/// As [`checkpoint`], between steps of any length. It also yields if the turn has lasted long.
#[inline]
pub(crate) fn checkpoint_in_computation() -> Result<(), GaveUp> {
    let is_long = current::with_task(|it, task| it.pacer.is_turn_long(task.budget.left()));
    if is_long == Some(true) { yield_and_check() } else { checkpoint(1) }
}

/// A cancelled call yields too, so that a loop which ignores errors cannot freeze the other tasks.
#[cold]
fn yield_and_check() -> Result<(), GaveUp> {
    end_turn();
    if cancel::is_caller_cancelled() { Err(cancel::fail_call()) } else { Ok(()) }
}

/// Spends budget for a call that succeeds even when the caller is cancelled.
#[inline(always)]
pub(crate) fn spend_budget() {
    spend_budget_of(1);
}

#[inline(always)]
pub(crate) fn spend_budget_of(cost: u8) {
    if current::with_task(|_, task| task.budget.spend(cost)) == Some(false) {
        end_turn();
    }
}

/// Makes the running task yield at its next call that could wait.
#[cold]
pub(crate) fn yield_at_next_call() {
    current::with_task(|_, task| task.budget.spend_all());
}

#[cold]
fn end_turn() {
    current::with_task(|scheduler, _| {
        if !scheduler.unwinding.is_running_task() {
            root::pause(Pause::Yielded);
        }
    });
}

/// Whether the caller is a task that is not unwinding.
#[inline]
pub(crate) fn can_park() -> bool {
    current::with_task(|scheduler, _| !scheduler.unwinding.is_running_task()) == Some(true)
}

/// Whether `thread::panicking()` may speak of another task than the caller.
#[cold]
pub(crate) fn is_panic_foreign() -> bool {
    current::with_scheduler(|scheduler| scheduler.unwinding.is_foreign()) == Some(true)
}
