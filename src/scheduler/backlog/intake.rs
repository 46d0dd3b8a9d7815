//! A scheduler's side of its backlog: when it takes a task from there.
//!
//! A scheduler with nothing to run takes any, unless the queue has it give way. A busy one leaves them to those that are
//! idle. If none is, it takes some once for each pass through its run list. So the busier it is, the fewer it takes.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;

use super::queue::{Load, Wanted};
use super::shared::Backlog;
use crate::scheduler::base::current::{self, Current};
use crate::scheduler::debug::own_stats;
use crate::scheduler::task::{Phase, SentTask, Tasks, with_tasks};

/// So many turns count as a whole pass. Without a limit, starting many tasks that stay busy would take quadratic time.
const LONGEST_PASS: usize = 64;

thread_local! {
    static INTAKE: Current<Intake> = const { Current::none() };
}

/// Calls `work` if this thread is inside a run. It must call no user code.
pub(super) fn with_intake<T>(work: impl FnOnce(&Intake) -> T) -> Option<T> {
    current::with(&INTAKE, work)
}

#[derive(Default)]
pub struct Intake {
    /// The backlog, and the scheduler's number in it. A plain run has none until it is asked for a handle.
    backlog: OnceCell<(Arc<Backlog>, usize)>,
    /// Whether the queue counts this scheduler as idle or notified.
    was_idle: Cell<bool>,
    /// The count of turns at which the run list has been gone through.
    pass_ends_at: Cell<u64>,
}

impl Intake {
    pub fn set_current(this: Option<&'static Intake>) {
        current::set(&INTAKE, this);
    }

    #[inline]
    pub fn has_backlog(&self) -> bool {
        self.backlog.get().is_some()
    }

    #[inline]
    pub(super) fn backlog(&self) -> Option<&Arc<Backlog>> {
        self.backlog.get().map(|(backlog, _)| backlog)
    }

    pub(super) fn number_in(&self, backlog: &Arc<Backlog>) -> Option<usize> {
        let (own, number) = self.backlog.get()?;
        Arc::ptr_eq(own, backlog).then_some(*number)
    }

    pub(super) fn join(&self, backlog: Arc<Backlog>, number: usize) -> &Arc<Backlog> {
        with_tasks(|tasks| backlog.schedulers[number].attach(&tasks.inbox));
        let (backlog, _) = self.backlog.get_or_init(|| (backlog, number));
        self.publish_stats();
        // The backlog must hear that the scheduler is idle, which it does at the end of a step.
        with_tasks(Tasks::tell_host);
        backlog
    }

    /// Call this as the run ends.
    pub fn leave(&self) {
        self.publish_stats();
        if let Some((backlog, number)) = self.backlog.get() {
            backlog.schedulers[*number].detach();
        }
    }

    pub fn answer_dump_requests(&self) {
        if let Some((backlog, number)) = self.backlog.get() {
            backlog.schedulers[*number].answer_dump_requests();
        }
    }

    pub(super) fn publish_stats(&self) {
        if let Some((backlog, number)) = self.backlog.get()
            && let Some(stats) = own_stats()
        {
            backlog.schedulers[*number].publish(stats);
        }
    }

    pub fn is_in_runtime(&self) -> bool {
        self.backlog().is_some_and(|backlog| backlog.is_runtime)
    }

    #[inline]
    pub fn has_work(&self) -> bool {
        self.backlog().is_some_and(|backlog| backlog.queue.len() > 0)
    }

    /// Whether a task is in the backlog, or another thread could still send or cancel one.
    #[inline]
    pub fn is_work_expected(&self, phase: Phase) -> bool {
        // The last sender may have sent a task just before it went, so the queue is looked at second.
        phase == Phase::Running && self.backlog().is_some_and(|it| it.has_senders())
            || self.has_work()
    }

    /// Call this when only daemons remain. If it is true, no more work can come.
    ///
    /// In a runtime, tasks on other cores may still need those daemons. So the last scheduler to finish ends them all.
    pub fn may_end(&self) -> bool {
        let Some((backlog, number)) = self.backlog.get() else { return true };
        let is_last = (!backlog.is_runtime || backlog.queue.is_draining())
            && backlog.queue.finish(*number, backlog.schedulers.len());
        if is_last && backlog.is_runtime {
            backlog.shut_down();
        }
        is_last
    }

    /// Refuses further work.
    pub fn close(&self) {
        if let Some(backlog) = self.backlog() {
            backlog.queue.close();
        }
    }

    /// False if there is work to take. Otherwise new work may notify this scheduler, and [`Intake::take_work`] must follow
    /// its wait.
    #[inline]
    pub fn begin_idle(&self, tasks: &Tasks) -> bool {
        let Some((backlog, number)) = self.backlog.get() else { return true };
        self.publish_stats();
        self.was_idle.set(backlog.queue.begin_idle(Load { number: *number, tasks: tasks.alive() }));
        self.was_idle.get()
    }

    /// Takes some tasks from the backlog, and gives each to `spawn`, and then calls `first_turn`. It goes on until one stays
    /// busy or a poll is due.
    pub fn take_work(&self, tasks: &Tasks, spawn: impl Fn(SentTask), first_turn: impl Fn()) {
        let Some((backlog, number)) = self.backlog.get() else { return };
        let (ready, slice) = (tasks.ready(), tasks.pacer.begin_slice());
        let wanted = match ready {
            0 => Wanted::Any,
            _ if tasks.turns() >= self.pass_ends_at.get() => Wanted::Unclaimed,
            _ => Wanted::None,
        };
        let load = || Load { number: *number, tasks: tasks.alive() };
        while let Some((task, others)) = backlog.queue.take(load(), self.was_idle.take(), wanted) {
            backlog.wake(others);
            spawn(task);
            // Others must be able to count the task even if its first turn never ends.
            self.publish_stats();
            first_turn();
            tasks.count_turns(1);
            self.pass_ends_at.set(tasks.turns() + tasks.ready().min(LONGEST_PASS) as u64);
            if tasks.ready() > ready || slice.is_over() {
                break;
            }
        }
        self.publish_stats();
    }
}
