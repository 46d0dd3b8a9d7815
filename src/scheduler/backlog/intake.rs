//! A scheduler's side of its backlog: when it takes a job, and what becomes of it.
//!
//! An idle scheduler takes any job, unless the queue has it give way. A busy one leaves them to those that rest. If
//! none does, it takes some once for each pass through its run list, so the busier it is, the fewer it takes.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;
use std::sync::Arc;

use super::Backlog;
use super::queue::{Appetite, Taker};
use crate::scheduler::driver::inbox::Mail;
use crate::scheduler::task::lifecycle;
use crate::scheduler::task::record::Task;
use crate::scheduler::{Phase, Scheduler, debug, shutdown};

/// Counts as a whole pass. Without a limit, starting many tasks that stay busy would take quadratic time.
const LONGEST_PASS: usize = 64;

#[derive(Default)]
pub(in crate::scheduler) struct Intake {
    /// With the scheduler's number in it. A plain run has none until it is asked for a handle.
    backlog: OnceCell<(Arc<Backlog>, usize)>,
    /// Whether the queue counts this scheduler as resting or called.
    has_rested: Cell<bool>,
    /// The count of turns at which the run list has been gone through.
    pass_ends_at: Cell<u64>,
}

impl Intake {
    #[inline(always)]
    pub fn has_backlog(&self) -> bool {
        self.backlog.get().is_some()
    }

    pub(super) fn backlog(&self) -> Option<&Arc<Backlog>> {
        self.backlog.get().map(|(backlog, _)| backlog)
    }

    pub(super) fn seat_in(&self, backlog: &Backlog) -> Option<usize> {
        self.backlog
            .get()
            .filter(|(own, _)| std::ptr::eq(&**own, backlog))
            .map(|&(_, number)| number)
    }

    pub fn is_in_runtime(&self) -> bool {
        self.backlog().is_some_and(|backlog| backlog.is_runtime)
    }

    #[inline]
    pub fn has_jobs(&self) -> bool {
        self.backlog().is_some_and(|backlog| backlog.queue.len() > 0)
    }

    /// Call this when only daemons remain. If it is true, no job can come any more.
    ///
    /// In a runtime, tasks on other cores may still need those daemons. So the last scheduler to finish ends them all.
    pub fn may_end(&self) -> bool {
        let Some((backlog, number)) = self.backlog.get() else { return true };
        let is_last = (!backlog.is_runtime || backlog.queue.is_draining())
            && backlog.queue.finish(*number, backlog.seats.len());
        if is_last && backlog.is_runtime {
            backlog.shut_down();
        }
        is_last
    }

    /// Refuses further jobs.
    pub fn close(&self) {
        self.backlog().inspect(|backlog| backlog.queue.close());
    }
}

pub(super) fn join(scheduler: &Scheduler, backlog: Arc<Backlog>, number: usize) -> &Arc<Backlog> {
    backlog.seats[number].take(&scheduler.inbox);
    let (backlog, _) = scheduler.intake.backlog.get_or_init(|| (backlog, number));
    publish_stats(scheduler);
    backlog
}

/// Call this as the run ends. Other mail than a request for a dump no longer matters.
pub(in crate::scheduler) fn leave(scheduler: &Scheduler) {
    publish_stats(scheduler);
    scheduler.intake.backlog.get().inspect(|(backlog, number)| backlog.seats[*number].leave());
    while let Some(mail) = scheduler.inbox.take() {
        if let Mail::Dump(request) = mail {
            request.answer(scheduler);
        }
    }
}

pub(super) fn publish_stats(scheduler: &Scheduler) {
    if let Some((backlog, number)) = scheduler.intake.backlog.get() {
        backlog.seats[*number].publish(debug::own_stats(scheduler));
    }
}

/// Whether there is a job, or another thread could still send one or cancel a task.
#[inline(always)]
pub(in crate::scheduler) fn is_work_expected(scheduler: &Scheduler) -> bool {
    // The last sender may have sent a job just before it went, so the jobs are counted second.
    scheduler.intake.backlog().is_some_and(|backlog| {
        scheduler.phase.get() == Phase::Running && backlog.has_senders() || backlog.queue.len() > 0
    })
}

/// False if there is a job to take. Otherwise the next one may call this scheduler, and [`take_jobs`] must follow the rest.
#[inline]
pub(in crate::scheduler) fn begin_rest(scheduler: &Scheduler) -> bool {
    let Some((backlog, number)) = scheduler.intake.backlog.get() else { return true };
    publish_stats(scheduler);
    let may_rest =
        backlog.queue.begin_rest(Taker { number: *number, tasks: scheduler.tasks.alive() });
    scheduler.intake.has_rested.set(may_rest);
    may_rest
}

/// Makes tasks of some jobs, and has `turn` give each its first turn. It goes on until one stays busy or a poll is due.
pub(in crate::scheduler) fn take_jobs(scheduler: &Scheduler, turn: &dyn Fn(Rc<Task>)) {
    let Scheduler { intake, tasks, pacer, .. } = scheduler;
    let Some((backlog, number)) = intake.backlog.get() else { return };
    let (ready, slice) = (tasks.ready(), pacer.begin_slice());
    let appetite = match ready {
        0 => Appetite::Any,
        _ if tasks.turns() >= intake.pass_ends_at.get() => Appetite::Unclaimed,
        _ => Appetite::None,
    };
    let taker = || Taker { number: *number, tasks: tasks.alive() };
    while let Some((job, others)) = backlog.queue.take(taker(), intake.has_rested.take(), appetite)
    {
        backlog.rouse(others);
        lifecycle::spawn_job(job, None);
        publish_stats(scheduler);
        turn(tasks.newest_ready());
        tasks.count_turns(1);
        intake.pass_ends_at.set(tasks.turns() + tasks.ready().min(LONGEST_PASS) as u64);
        if tasks.ready() > ready || slice.is_over() {
            break;
        }
    }
    publish_stats(scheduler);
    shutdown::end_if_only_daemons_remain(scheduler);
}
