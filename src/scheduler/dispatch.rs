//! The dispatcher: give each ready task a turn, and when every task is blocked, wait.

use std::io;
use std::rc::Rc;

use super::debug::snapshot::Dump;
use super::debug::watchdog::Watchdog;
use super::task::lifecycle;
use super::task::record::Task;
use super::upkeep::Upkeep;
use super::{Scheduler, current, idle, shutdown};
use crate::spans::{self, Spans};
use crate::sys::stack::fibre::{Pause, Switch};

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
    pub fn dispatch(self) -> Option<Dump> {
        let scheduler @ Scheduler { tasks, pacer, .. } = self.scheduler;
        let (mut upkeep, mut deadlock) = (Upkeep::new(), None);
        loop {
            let turns = pacer.round_length(tasks.ready());
            if scheduler.has_plain_rounds.get() {
                for _ in 0..turns {
                    turn(scheduler, tasks.next_ready(), false);
                }
            } else {
                self.debugging_round(turns);
            }
            tasks.count_turns(turns);
            scheduler.unwinding.refresh();

            if tasks.ready() > 0 {
                if pacer.is_poll_due(turns) {
                    idle::poll_events(scheduler, &mut upkeep);
                }
            } else if tasks.alive() == 0 {
                return deadlock;
            } else if idle::can_anyone_wake(scheduler) {
                idle::wait_for_events(scheduler, &mut upkeep);
            } else {
                shutdown::break_deadlock(scheduler, &mut deadlock);
            }
        }
    }

    /// A round with a seed, a watchdog or spans, kept apart so that a plain round pays for none of them.
    #[inline(never)]
    fn debugging_round(&self, turns: usize) {
        let scheduler @ Scheduler { tasks, random, .. } = self.scheduler;
        for _ in 0..turns {
            if scheduler.settings.seed.is_some() {
                tasks.move_to_front(random.below(tasks.ready()));
            }
            let task = tasks.next_ready();
            let _watch = self.watchdog.as_ref().map(|watchdog| watchdog.watch(task.identity()));
            let spans = task.take_spans();
            spans.enter();
            let is_in_spans = !spans.is_empty();
            drop(spans);
            turn(scheduler, task, is_in_spans);
        }
    }
}

/// Lets one task run until it yields, parks or ends.
#[inline(always)]
fn turn(scheduler: &Scheduler, task: Rc<Task>, is_in_spans: bool) {
    task.budget.refill();
    let switch = task.body.with_fibre(
        #[inline(always)]
        |job, stack| lifecycle::start(scheduler, &task, job, stack),
        #[inline(always)]
        |fibre| current::enter_task(&task, || fibre.resume()),
    );
    if is_in_spans || spans::is_anyone_listening() {
        leave_spans(scheduler, &task, matches!(switch, Switch::Ended(())));
    }
    match switch {
        Switch::Suspended(Pause::Yielded) => scheduler.tasks.requeue(task),
        Switch::Suspended(Pause::Parked) => {}
        Switch::Ended(()) => lifecycle::finish(scheduler, task),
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
