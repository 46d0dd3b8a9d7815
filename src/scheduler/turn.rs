//! One turn of one task, with its budget and its spans.

use std::rc::Rc;

use super::lifecycle;
use super::parts::Scheduler;
use super::task::{Class, FULL_BUDGET, Task};
use crate::spans::{self, Spans};
use crate::sys::stack::root::Stop;

/// Lets one task run until it yields, parks or ends.
#[inline(always)]
pub(super) fn turn(
    scheduler: &Scheduler,
    task: Rc<Task>,
    class: Class,
    budget: u8,
    is_in_spans: bool,
) {
    task.budget.refill(budget);
    let stop = lifecycle::run(scheduler, &task);
    if is_in_spans || spans::is_anyone_listening() {
        leave_spans(scheduler, &task, stop == Stop::Ended);
    }
    match stop {
        Stop::Yielded => {
            scheduler.tasks.pacer.note_yield();
            scheduler.tasks.requeue(task, class);
        }
        Stop::Parked => {}
        Stop::Ended => lifecycle::finish(scheduler, task),
    }
}

/// A turn that heeds the seed and the task's spans.
#[inline(always)]
pub(super) fn turn_with_extras(scheduler: &Scheduler, task: Rc<Task>, class: Class) {
    let budget = match scheduler.settings.seed {
        Some(_) => task.budget.random_amount(&scheduler.tasks.random),
        None => FULL_BUDGET,
    };
    let is_in_spans = !scheduler.has_plain_rounds.get() && enter_spans(&task);
    turn(scheduler, task, class, budget, is_in_spans);
}

/// Returns whether the task is in any.
fn enter_spans(task: &Task) -> bool {
    let spans = task.take_spans();
    spans.enter();
    !spans.is_empty()
}

/// No task has two turns in a plain round, so the next round is soon enough to enter the spans again.
#[cold]
fn leave_spans(scheduler: &Scheduler, task: &Task, has_ended: bool) {
    scheduler.has_plain_rounds.set(false);
    let spans = Spans::leave(&scheduler.span_floor());
    if !has_ended {
        task.keep_spans(spans);
    }
}
