//! The dispatcher: give each ready task a turn, and when every task is blocked, wait.

use std::io;
use std::rc::Rc;

use super::backlog::intake;
use super::debug::snapshot::Dump;
use super::debug::watchdog::Watchdog;
use super::task::lifecycle;
use super::task::record::Task;
use super::upkeep::Upkeep;
use super::{Scheduler, current, idle, shutdown, warm_up};
use crate::spans::{self, Spans};
use crate::sys::stack::root::Stop;

pub(super) struct Dispatcher<'a> {
    scheduler: &'a Scheduler,
    watchdog: Option<Watchdog>,
}

impl Dispatcher<'_> {
    pub fn new(scheduler: &Scheduler) -> io::Result<Dispatcher<'_>> {
        let watchdog = scheduler.settings.watchdog.map(Watchdog::start).transpose()?;
        Ok(Dispatcher { scheduler, watchdog })
    }

    /// Runs until every task has ended. Gives the dump of a deadlock, if there was one.
    ///
    /// It is compiled with the user's program, where thread-locals are cheaper to read.
    #[inline]
    pub fn dispatch(self) -> Option<Dump> {
        let scheduler @ Scheduler { tasks, pacer, .. } = self.scheduler;
        let (mut upkeep, mut deadlock) = (Upkeep::new(), None);
        loop {
            let turns = pacer.round_length(tasks.ready());
            if !scheduler.has_plain_rounds.get() {
                self.careful_round(turns);
            } else if scheduler.warm_up.is_needed(tasks.ready()) {
                cold_round(scheduler, turns);
            } else {
                for _ in 0..turns {
                    current::with_own_scheduler(
                        #[inline(always)]
                        |scheduler| turn(scheduler, scheduler.tasks.next_ready(), false),
                    );
                }
            }
            tasks.count_turns(turns);
            scheduler.unwinding.refresh();

            if tasks.ready() > 0 {
                if pacer.is_poll_due(turns, || idle::can_anyone_wake(scheduler)) {
                    idle::poll_events(scheduler, &mut upkeep);
                    self.take_jobs();
                }
            } else if tasks.alive() == 0 && !intake::is_work_expected(scheduler) {
                return deadlock;
            } else if idle::can_anyone_wake(scheduler) {
                idle::wait_for_events(scheduler, &mut upkeep);
                self.take_jobs();
            } else if tasks.alive() > 0 {
                shutdown::break_deadlock(scheduler, &mut deadlock);
            }
        }
    }

    /// A round with a seed, a watchdog or spans, kept apart so that a plain round pays for none of them.
    #[inline(never)]
    fn careful_round(&self, turns: usize) {
        let scheduler @ Scheduler { tasks, random, warm_up, .. } = self.scheduler;
        let loads_frames = warm_up.is_needed(tasks.ready()) && warm_up.before_round(tasks, turns);
        for _ in 0..turns {
            if scheduler.settings.seed.is_some() {
                tasks.move_to_front(random.below(tasks.ready()));
            }
            let task = tasks.next_ready();
            if loads_frames {
                warm_up::before_turn(tasks);
            }
            self.careful_turn(task);
        }
    }

    #[inline(never)]
    fn careful_turn(&self, task: Rc<Task>) {
        let _watch = self.watchdog.as_ref().map(|watchdog| watchdog.watch(task.identity()));
        let spans = task.take_spans();
        spans.enter();
        let is_in_spans = !spans.is_empty();
        drop(spans);
        turn(self.scheduler, task, is_in_spans);
    }

    /// Starts work that other threads have sent.
    #[inline(always)]
    fn take_jobs(&self) {
        if self.scheduler.intake.has_backlog() {
            intake::take_jobs(self.scheduler, &|task| self.careful_turn(task));
        }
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
        turn(scheduler, task, false);
    }
}

/// Lets one task run until it yields, parks or ends.
#[inline(always)]
fn turn(scheduler: &Scheduler, task: Rc<Task>, is_in_spans: bool) {
    task.budget.refill();
    let stop = lifecycle::run(scheduler, &task);
    if is_in_spans || spans::is_anyone_listening() {
        leave_spans(scheduler, &task, stop == Stop::Ended);
    }
    match stop {
        Stop::Yielded => scheduler.tasks.requeue(task),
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
