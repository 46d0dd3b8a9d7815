//! The dispatcher: give each ready task a turn, and when every task is blocked, wait.

use super::debug::Dump;
use super::parts::Scheduler;
use super::task::{Class, FULL_BUDGET, Task, Tasks};
use super::turn::{turn, turn_with_extras};
use super::upkeep::Upkeep;
use super::{background, idle, lifecycle, shutdown, warm_up};
use crate::panics::wake_ignoring_panic;

/// Runs until every task has ended. Gives the dump of a deadlock, if there was one.
///
/// `inline` has it compiled with the user's program, where thread-locals are cheaper to read.
#[inline]
pub(super) fn run_to_end(scheduler: &Scheduler, upkeep: &mut Upkeep) -> Option<Dump> {
    let mut deadlock = None;
    loop {
        dispatch(scheduler, upkeep, &mut Unlimited);
        if scheduler.has_ended() {
            return deadlock;
        } else if idle::can_anyone_wake(scheduler) {
            idle::until_woken(scheduler, upkeep);
            start_sent_tasks(scheduler);
        } else if scheduler.tasks.alive() > 0 {
            shutdown::break_deadlock(scheduler, &mut deadlock);
        }
    }
}

/// The one loop, for a run and for a step. It gives turns until no task is ready, or the `limit` is reached.
#[inline(always)]
pub(super) fn dispatch(scheduler: &Scheduler, upkeep: &mut Upkeep, limit: &mut impl Limit) {
    let tasks = &scheduler.tasks;
    let mut ready = tasks.ready();
    while let Some(turns) = limit.next_round(tasks, ready) {
        match turns {
            0 => background::give_turn(scheduler),
            _ => round(scheduler, turns, limit),
        }
        tasks.count_turns(turns);
        tasks.unwinding.refresh();

        ready = tasks.ready();
        if ready == 0 && tasks.background.ready() == 0 {
            return;
        }
        if limit.may_poll(ready)
            && tasks.pacer.is_reading_due(turns)
            && idle::is_poll_due(scheduler)
        {
            idle::poll_after_round(scheduler, upkeep);
            start_sent_tasks(scheduler);
            ready = tasks.ready();
        }
    }
}

/// How far one call of [`dispatch`] goes. `ready` is the length of the run list.
pub(super) trait Limit {
    /// How many tasks from the front of the run list have a turn next. Zero gives it to a background task, and `None` stops.
    fn next_round(&mut self, tasks: &Tasks, ready: usize) -> Option<usize>;

    /// Among how many tasks at the front of the run list a seed may choose for that round.
    fn choices(&self) -> usize;

    fn may_poll(&self, ready: usize) -> bool;

    /// Whether a background task may have another turn.
    fn allows_background(&self, tasks: &Tasks) -> bool;
}

struct Unlimited;

impl Limit for Unlimited {
    #[inline]
    fn next_round(&mut self, tasks: &Tasks, ready: usize) -> Option<usize> {
        Some(tasks.pacer.round_length(ready))
    }

    #[inline]
    fn choices(&self) -> usize {
        usize::MAX
    }

    #[inline]
    fn may_poll(&self, _: usize) -> bool {
        true
    }

    fn allows_background(&self, _: &Tasks) -> bool {
        true
    }
}

/// Gives a turn to so many tasks from the front of the run list.
#[inline(always)]
fn round(scheduler: &Scheduler, turns: usize, limit: &impl Limit) {
    if !scheduler.has_plain_rounds.get()
        || scheduler.warm_up.is_needed()
        || scheduler.driver.has_batch()
    {
        return round_with_extras(scheduler, turns, limit);
    }
    for _ in 0..turns {
        turn(scheduler, scheduler.tasks.next_ready(), Class::Foreground, FULL_BUDGET, false);
    }
}

/// A round with a seed, `tracing` spans, background tasks, prefetching or a batch of calls. Keeping those out of a plain round is for the
/// benchmark row `yield-100`.
#[inline(never)]
fn round_with_extras(scheduler: &Scheduler, turns: usize, limit: &dyn Limit) {
    let Scheduler { tasks, driver, warm_up, .. } = scheduler;
    driver.begin_round();
    let is_cold = warm_up.is_needed();
    if is_cold {
        warm_up.before_round(tasks, turns);
    }
    let waiting_since = background::begin_waiting(scheduler);
    for given in 0..turns {
        if scheduler.settings.seed.is_some() {
            tasks.move_to_front(tasks.random.below(tasks.ready().min(limit.choices() - given)));
        }
        let task = tasks.next_ready();
        if is_cold {
            warm_up::before_turn(tasks);
        }
        turn_with_extras(scheduler, task, Class::Foreground);
        // After the last turn, the end of the round sends.
        let is_poll = |next: &Task| next.body.has_unreserved_job() && !next.has_sent_work();
        driver.end_turn(|| {
            given + 1 == turns || tasks.ready_at(0).is_some_and(|next| is_poll(&next))
        });
    }
    driver.end_round().into_iter().for_each(wake_ignoring_panic);
    tasks.pacer.longest_round.set(driver.longest_round());
    if let Some(since) = waiting_since {
        background::after_round(scheduler, turns, since, &|| limit.allows_background(tasks));
    }
}

/// Starts tasks that other threads have sent.
pub(super) fn start_sent_tasks(scheduler: &Scheduler) {
    if scheduler.intake.has_backlog() {
        let spawn = |task| lifecycle::spawn_sent(task, None);
        let first_turn =
            || turn_with_extras(scheduler, scheduler.tasks.newest_ready(), Class::Foreground);
        scheduler.intake.take_work(&scheduler.tasks, spawn, first_turn);
        shutdown::end_if_only_daemons_remain(scheduler);
    }
}
