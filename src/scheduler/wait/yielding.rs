//! Giving up the thread without parking: on request, and when the budget is spent.

use crate::scheduler::cancel::{self, GaveUp};
use crate::scheduler::task::{with_task, with_tasks};
use crate::sys::stack::root::{self, Pause};

/// Goes to the back of the run list. `None` outside a task.
#[inline(always)]
pub fn yield_now() -> Option<Result<(), GaveUp>> {
    with_task(
        #[inline(always)]
        |tasks, task| {
            if tasks.unwinding.is_running_task() {
                return Err(GaveUp::Cancelled);
            }
            root::pause(Pause::Yielded);
            if task.position.is_cancelled() { Err(cancel::fail_call()) } else { Ok(()) }
        },
    )
}

/// Spends `cost`, yields if the budget is gone, and fails if the caller is cancelled.
#[inline]
pub fn checkpoint(cost: u8) -> Result<(), GaveUp> {
    let may_go_on = with_task(|_, task| task.budget.spend(cost) & !task.position.is_cancelled());
    if may_go_on == Some(true) { Ok(()) } else { yield_and_check() }
}

/// As [`checkpoint`], between steps of any length. It also yields if the turn has lasted long.
#[inline]
pub fn checkpoint_in_computation() -> Result<(), GaveUp> {
    let is_long = with_task(|tasks, task| tasks.pacer.is_turn_long(task.budget.left()));
    if is_long == Some(true) { yield_and_check() } else { checkpoint(1) }
}

/// A cancelled call yields too, so that a loop which ignores errors cannot freeze the other tasks.
#[cold]
fn yield_and_check() -> Result<(), GaveUp> {
    end_turn();
    if cancel::is_caller_cancelled() { Err(cancel::fail_call()) } else { Ok(()) }
}

/// Spends budget for a call that succeeds even when the caller is cancelled.
#[inline]
pub fn spend_budget() {
    spend_budget_of(1);
}

#[inline]
pub fn spend_budget_of(cost: u8) {
    if with_task(|_, task| task.budget.spend(cost)) == Some(false) {
        end_turn();
    }
}

/// Makes the running task yield at its next call that could wait.
#[cold]
pub fn yield_at_next_call() {
    with_task(|_, task| task.budget.spend_all());
}

#[cold]
fn end_turn() {
    with_task(|tasks, _| {
        if !tasks.unwinding.is_running_task() {
            root::pause(Pause::Yielded);
        }
    });
}

/// Whether the caller is a task that is not unwinding.
#[inline]
pub fn can_park() -> bool {
    with_task(|tasks, _| !tasks.unwinding.is_running_task()) == Some(true)
}

/// Whether `thread::panicking()` may speak of another task than the caller.
#[cold]
pub fn is_panic_foreign() -> bool {
    with_tasks(|tasks| tasks.unwinding.is_foreign()) == Some(true)
}
