//! The dispatcher: give each ready task a turn, and when every task is blocked, wait.

use std::rc::Rc;

use super::debug::Dump;
use super::parts::Scheduler;
use super::task::{FULL_BUDGET, Task};
use super::upkeep::Upkeep;
use super::{idle, lifecycle, shutdown, warm_up};
use crate::spans::{self, Spans};
use crate::sys::stack::root::Stop;

/// Runs until every task has ended. Gives the dump of a deadlock, if there was one.
///
/// `inline` has it compiled with the user's program, where thread-locals are cheaper to read.
#[inline]
pub(super) fn dispatch(scheduler: &Scheduler) -> Option<Dump> {
    let Scheduler { tasks, intake, .. } = scheduler;
    let (mut upkeep, mut deadlock) = (Upkeep::new(), None);
    loop {
        let turns = tasks.pacer.round_length(tasks.ready());
        round(scheduler, turns);
        tasks.count_turns(turns);
        tasks.unwinding.refresh();

        if tasks.ready() > 0 {
            if tasks.pacer.is_reading_due(turns) && idle::is_poll_due(scheduler) {
                idle::poll_after_round(scheduler, &mut upkeep);
                start_sent_tasks(scheduler);
            }
        } else if tasks.alive() == 0 && !intake.is_work_expected(tasks.phase.get()) {
            return deadlock;
        } else if idle::can_anyone_wake(scheduler) {
            idle::until_woken(scheduler, &mut upkeep);
            start_sent_tasks(scheduler);
        } else if tasks.alive() > 0 {
            shutdown::break_deadlock(scheduler, &mut deadlock);
        }
    }
}

/// Gives a turn to so many tasks from the front of the run list.
#[inline(always)]
fn round(scheduler: &Scheduler, turns: usize) {
    if !scheduler.has_plain_rounds.get() || scheduler.warm_up.is_needed() {
        return round_with_extras(scheduler, turns);
    }
    for _ in 0..turns {
        turn(scheduler, scheduler.tasks.next_ready(), FULL_BUDGET, false);
    }
}

/// Lets one task run until it yields, parks or ends.
#[inline(always)]
fn turn(scheduler: &Scheduler, task: Rc<Task>, budget: u8, is_in_spans: bool) {
    task.budget.refill(budget);
    let stop = lifecycle::run(scheduler, &task);
    if is_in_spans || spans::is_anyone_listening() {
        leave_spans(scheduler, &task, stop == Stop::Ended);
    }
    match stop {
        Stop::Yielded => {
            scheduler.tasks.pacer.note_yield();
            scheduler.tasks.requeue(task);
        }
        Stop::Parked => {}
        Stop::Ended => lifecycle::finish(scheduler, task),
    }
}

/// A round with a seed, `tracing` spans or prefetching. Keeping those out of a plain round is for the benchmark row `yield-100`.
#[inline(never)]
fn round_with_extras(scheduler: &Scheduler, turns: usize) {
    let Scheduler { tasks, warm_up, .. } = scheduler;
    let is_cold = warm_up.is_needed();
    if is_cold {
        warm_up.before_round(tasks, turns);
    }
    for _ in 0..turns {
        if scheduler.settings.seed.is_some() {
            tasks.move_to_front(tasks.random.below(tasks.ready()));
        }
        let task = tasks.next_ready();
        if is_cold {
            warm_up::before_turn(tasks);
        }
        turn_with_extras(scheduler, task);
    }
}

#[inline(always)]
fn turn_with_extras(scheduler: &Scheduler, task: Rc<Task>) {
    let budget = match scheduler.settings.seed {
        Some(_) => task.budget.random_amount(&scheduler.tasks.random),
        None => FULL_BUDGET,
    };
    let is_in_spans = !scheduler.has_plain_rounds.get() && enter_spans(&task);
    turn(scheduler, task, budget, is_in_spans);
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
    let spans = Spans::leave(&scheduler.span_floor);
    if !has_ended {
        task.keep_spans(spans);
    }
}

/// Starts tasks that other threads have sent.
fn start_sent_tasks(scheduler: &Scheduler) {
    if scheduler.intake.has_backlog() {
        let spawn = |task| lifecycle::spawn_sent(task, None);
        let first_turn = || turn_with_extras(scheduler, scheduler.tasks.newest_ready());
        scheduler.intake.take_work(&scheduler.tasks, spawn, first_turn);
        shutdown::end_if_only_daemons_remain(scheduler);
    }
}
