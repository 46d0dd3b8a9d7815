//! The dispatcher: give each ready task a turn, and when every task is blocked, wait.

use std::rc::Rc;

use super::debug::Dump;
use super::parts::{Scheduler, with_scheduler};
use super::task::{FULL_BUDGET, Task};
use super::upkeep::Upkeep;
use super::{idle, lifecycle, shutdown, warm_up};
use crate::spans::{self, Spans};
use crate::sys::stack::root::Stop;

/// Runs until every task has ended. Gives the dump of a deadlock, if there was one.
///
/// It is compiled with the user's program, where thread-locals are cheaper to read.
#[inline]
pub(super) fn dispatch(scheduler: &Scheduler) -> Option<Dump> {
    let (tasks, pacer) = (&scheduler.tasks, &scheduler.tasks.pacer);
    let (mut upkeep, mut deadlock) = (Upkeep::new(), None);
    loop {
        let turns = pacer.round_length(tasks.ready());
        if !scheduler.has_plain_rounds.get() {
            careful_round(scheduler, turns);
        } else if scheduler.warm_up.is_needed(tasks.ready()) {
            cold_round(scheduler, turns);
        } else {
            for _ in 0..turns {
                with_scheduler(
                    #[inline(always)]
                    |scheduler| turn(scheduler, scheduler.tasks.next_ready(), FULL_BUDGET, false),
                );
            }
        }
        tasks.count_turns(turns);
        scheduler.tasks.unwinding.refresh();

        if tasks.ready() > 0 {
            if pacer.is_reading_due(turns) && idle::is_poll_due(scheduler) {
                idle::poll_after_round(scheduler, &mut upkeep);
                start_sent_tasks(scheduler);
            }
        } else if tasks.alive() == 0 && !scheduler.intake.is_work_expected(tasks.phase.get()) {
            return deadlock;
        } else if idle::can_anyone_wake(scheduler) {
            idle::wait_for_events(scheduler, &mut upkeep);
            start_sent_tasks(scheduler);
        } else if tasks.alive() > 0 {
            shutdown::break_deadlock(scheduler, &mut deadlock);
        }
    }
}

/// A round with a seed or spans, kept apart so that a plain round pays for neither.
#[inline(never)]
fn careful_round(scheduler: &Scheduler, turns: usize) {
    let Scheduler { tasks, warm_up, .. } = scheduler;
    let loads_frames = warm_up.is_needed(tasks.ready()) && warm_up.before_round(tasks, turns);
    for _ in 0..turns {
        if scheduler.settings.seed.is_some() {
            tasks.move_to_front(tasks.random.below(tasks.ready()));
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
        Some(_) => task.budget.random_amount(&scheduler.tasks.random),
        None => FULL_BUDGET,
    };
    let spans = task.take_spans();
    spans.enter();
    let is_in_spans = !spans.is_empty();
    drop(spans);
    turn(scheduler, task, budget, is_in_spans);
}

/// Starts work that other threads have sent.
#[inline]
fn start_sent_tasks(scheduler: &Scheduler) {
    if scheduler.intake.has_backlog() {
        let spawn = |task| lifecycle::spawn_sent(task, None);
        let first_turn = || careful_turn(scheduler, scheduler.tasks.newest_ready());
        scheduler.intake.take_work(&scheduler.tasks, spawn, first_turn);
        shutdown::end_if_only_daemons_remain(scheduler);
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
        turn(scheduler, task, FULL_BUDGET, false);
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

/// No task has two turns in a plain round, so the next round is soon enough to enter the spans again.
#[cold]
fn leave_spans(scheduler: &Scheduler, task: &Task, has_ended: bool) {
    scheduler.has_plain_rounds.set(false);
    let spans = Spans::leave(&scheduler.span_floor);
    if !has_ended {
        task.keep_spans(spans);
    }
}
