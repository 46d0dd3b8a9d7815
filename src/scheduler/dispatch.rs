//! The dispatcher: give each ready task a turn, and when every task is blocked, wait.

use std::rc::Rc;

use super::backlog::intake;
use super::debug::snapshot::Dump;
use super::task::lifecycle;
use super::task::record::Task;
use super::upkeep::Upkeep;
use super::wait::budget;
use super::{Scheduler, current, idle, shutdown, warm_up};
use crate::spans::{self, Spans};
use crate::sys::stack::root::Stop;

/// Runs until every task has ended. Gives the dump of a deadlock, if there was one.
///
/// It is compiled with the user's program, where thread-locals are cheaper to read.
#[inline]
pub(super) fn dispatch(scheduler: &Scheduler) -> Option<Dump> {
    let Scheduler { tasks, pacer, .. } = scheduler;
    let (mut upkeep, mut deadlock) = (Upkeep::new(), None);
    loop {
        let turns = pacer.round_length(tasks.ready());
        if !scheduler.has_plain_rounds.get() {
            careful_round(scheduler, turns);
        } else if scheduler.warm_up.is_needed(tasks.ready()) {
            cold_round(scheduler, turns);
        } else {
            for _ in 0..turns {
                current::with_own_scheduler(
                    #[inline(always)]
                    |scheduler| turn(scheduler, scheduler.tasks.next_ready(), budget::FULL, false),
                );
            }
        }
        tasks.count_turns(turns);
        scheduler.unwinding.refresh();

        if tasks.ready() > 0 {
            if pacer.is_reading_due(turns) && idle::is_poll_due(scheduler) {
                idle::poll_after_round(scheduler, &mut upkeep);
                take_jobs(scheduler);
            }
        } else if tasks.alive() == 0 && !intake::is_work_expected(scheduler) {
            return deadlock;
        } else if idle::can_anyone_wake(scheduler) {
            idle::wait_for_events(scheduler, &mut upkeep);
            take_jobs(scheduler);
        } else if tasks.alive() > 0 {
            shutdown::break_deadlock(scheduler, &mut deadlock);
        }
    }
}

/// A round with a seed or spans, kept apart so that a plain round pays for neither.
#[inline(never)]
fn careful_round(scheduler: &Scheduler, turns: usize) {
    let Scheduler { tasks, random, warm_up, .. } = scheduler;
    let loads_frames = warm_up.is_needed(tasks.ready()) && warm_up.before_round(tasks, turns);
    for _ in 0..turns {
        if scheduler.settings.seed.is_some() {
            tasks.move_to_front(random.below(tasks.ready()));
        }
        let task = tasks.next_ready();
        if loads_frames {
            warm_up::before_turn(tasks);
        }
        careful_turn(scheduler, task);
    }
}

#[inline(never)]
fn careful_turn(scheduler: &Scheduler, task: Rc<Task>) {
    let budget = match scheduler.settings.seed {
        Some(_) => task.budget.random_amount(&scheduler.random),
        None => budget::FULL,
    };
    let spans = task.take_spans();
    spans.enter();
    let is_in_spans = !spans.is_empty();
    drop(spans);
    turn(scheduler, task, budget, is_in_spans);
}

/// Starts work that other threads have sent.
#[inline(always)]
fn take_jobs(scheduler: &Scheduler) {
    if scheduler.intake.has_backlog() {
        intake::take_jobs(scheduler, &|task| careful_turn(scheduler, task));
    }
}

/// A round of tasks whose stacks have probably left the caches.
#[inline(never)]
fn cold_round(scheduler: &Scheduler, turns: usize) {
    let loads_frames = scheduler.warm_up.before_round(&scheduler.tasks, turns);
    for _ in 0..turns {
        let task = scheduler.tasks.next_ready();
        if loads_frames {
            warm_up::before_turn(&scheduler.tasks);
        }
        turn(scheduler, task, budget::FULL, false);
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
            scheduler.pacer.note_yield();
            scheduler.tasks.requeue(task);
        }
        Stop::Parked => {}
        Stop::Ended => lifecycle::finish(scheduler, task),
    }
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
