//! The way into a backlog, for any thread, and the dumps and counters that cover all its schedulers.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};

use super::intake::{Intake, with_intake};
use super::queue::ToWake;
use super::shared::Backlog;
use crate::scheduler::debug::{Dump, Stats, dump_table, own_stats};
use crate::scheduler::task::{Phase, SentTask, with_tasks};
use crate::sys::lock;

pub struct BacklogSender(Arc<Backlog>);

impl BacklogSender {
    fn new(backlog: Arc<Backlog>) -> BacklogSender {
        if !backlog.is_runtime {
            backlog.senders.fetch_add(1, Relaxed);
        }
        BacklogSender(backlog)
    }

    /// A new backlog. Each of its schedulers must [join](BacklogSender::join_as) it.
    pub fn for_runtime(schedulers: usize) -> BacklogSender {
        BacklogSender::new(Backlog::new(schedulers, true))
    }

    /// Makes the current scheduler, which is new, the one with this number.
    pub fn join_as(&self, number: usize) {
        with_intake(|intake| _ = intake.join(self.0.clone(), number));
    }

    /// A sender to the current scheduler's backlog, which is made now if it has none. `None` outside a run.
    pub fn current() -> Option<BacklogSender> {
        with_intake(|intake| {
            let backlog = intake.backlog().unwrap_or_else(|| {
                let backlog = Backlog::new(1, false);
                if with_tasks(|tasks| tasks.phase.get()) != Some(Phase::Running) {
                    backlog.queue.close();
                }
                intake.join(backlog, 0)
            });
            BacklogSender::new(backlog.clone())
        })
    }

    /// The number of the current scheduler, if it is one of this backlog's.
    pub fn own_number(&self) -> Option<usize> {
        with_intake(|intake| intake.number_in(&self.0))?
    }

    /// Whether this is a forked child, which has none of the schedulers.
    pub fn is_inherited(&self) -> bool {
        !self.0.made_in.is_current()
    }

    /// A task that is accepted is sure to run.
    pub fn send(&self, task: SentTask) -> Result<(), SentTask> {
        if self.is_inherited() {
            return Err(task);
        }
        self.0.queue.push(task, self.own_number().is_some()).map(|whom| self.0.wake(whom))
    }

    /// From now on the backlog accepts only what its own tasks send. The schedulers end once it is empty and only daemons
    /// remain on all of them.
    pub fn drain(&self) {
        self.0.queue.drain();
        self.0.wake(ToWake::All);
    }

    /// Closes the backlog, and cancels every task, present and future.
    pub fn shut_down(&self) {
        self.0.shut_down();
    }

    /// Makes the current scheduler's dumps and counters cover this runtime, for as long as the result lives.
    pub fn nest_in_current(&self) -> Option<Nesting> {
        let outer = BacklogSender::current()?.0.clone();
        lock(&outer.nested).push(self.0.clone());
        Some(Nesting { outer, inner: self.0.clone() })
    }

    pub fn stats(&self) -> Stats {
        with_intake(Intake::publish_stats);
        self.0.stats()
    }

    #[track_caller]
    pub fn dump(&self, with_backtraces: bool) -> Dump {
        self.0.dump(with_backtraces)
    }
}

impl Clone for BacklogSender {
    fn clone(&self) -> BacklogSender {
        BacklogSender::new(self.0.clone())
    }
}

impl Drop for BacklogSender {
    /// With the last one gone, the run may find itself deadlocked.
    fn drop(&mut self) {
        if !self.0.is_runtime && self.0.senders.fetch_sub(1, AcqRel) == 1 && !self.is_inherited() {
            self.0.wake(ToWake::All);
        }
    }
}

/// From [`BacklogSender::nest_in_current`].
pub struct Nesting {
    outer: Arc<Backlog>,
    inner: Arc<Backlog>,
}

impl Drop for Nesting {
    fn drop(&mut self) {
        lock(&self.outer.nested).retain(|nested| !Arc::ptr_eq(nested, &self.inner));
    }
}

fn current_backlog() -> Option<Arc<Backlog>> {
    with_intake(|intake| intake.backlog().cloned())?
}

/// The counters of the current scheduler and of those that share its backlog. `None` outside a run.
pub fn stats() -> Option<Stats> {
    let Some(backlog) = current_backlog() else { return own_stats() };
    with_intake(Intake::publish_stats);
    Some(backlog.stats())
}

/// The tasks of the current scheduler and of those that share its backlog. `None` outside a run.
#[track_caller]
pub fn dump(with_backtraces: bool) -> Option<Dump> {
    match current_backlog() {
        Some(backlog) => Some(backlog.dump(with_backtraces)),
        None => with_tasks(|tasks| dump_table(tasks.table(), with_backtraces)),
    }
}
