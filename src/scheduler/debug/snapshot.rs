//! A snapshot of every task, as data and as text.

use std::collections::HashMap;
use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use crate::scheduler::task::Identity;

/// How many names or holders are listed before "...".
pub(super) const LISTED: usize = 4;

/// Every task of a scheduler at one moment, or of each scheduler of a runtime. See [`dump`](crate::inspect::dump).
///
/// As text, tasks that were spawned at the same line and stand at the same line make one entry.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Dump {
    /// By scheduler, and then in order of spawning.
    pub tasks: Vec<TaskDump>,
    /// The schedulers that the dump covers. A plain run has one.
    pub schedulers: Vec<SchedulerDump>,
    /// As [`Stats::queued`](crate::inspect::Stats::queued).
    pub queued: usize,
}

impl Dump {
    /// For one scheduler.
    pub(in crate::scheduler) fn of(tasks: Vec<TaskDump>) -> Dump {
        Dump { tasks, schedulers: vec![SchedulerDump::default()], queued: 0 }
    }
}

/// One scheduler in a [`Dump`]. It prints as the name of its thread.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SchedulerDump {
    /// The name of its thread, where that is needed to tell it from others.
    pub thread: Option<Arc<str>>,
    /// Whether its tasks are missing, because it did not answer within a second. Most likely one of them has not paused
    /// for that long.
    pub is_silent: bool,
}

impl fmt::Display for SchedulerDump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.thread.as_deref().unwrap_or("a thread with no name"))
    }
}

/// One task in a [`Dump`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TaskDump {
    /// Its number, name and spawn site.
    pub identity: Identity,
    /// Its index in [`Dump::schedulers`]. Each scheduler numbers its own tasks.
    pub scheduler: usize,
    /// The scope that it is a child of.
    pub scope: Option<ScopeDump>,
    /// Whether the run may end without waiting for it to finish by itself.
    pub daemon: bool,
    /// Whether it [gives way](crate::task::Builder::background) to other tasks.
    pub background: bool,
    /// Whether its waits now fail.
    pub cancelled: bool,
    /// What it is doing.
    pub state: State,
    /// Up to four of the tasks that hold the lock it wants, or whose end it awaits. A guard is assumed
    /// to stay with the task that took the lock.
    pub blocked_by: Vec<Identity>,
    /// Its call stack, if that was asked for and the task has started.
    pub backtrace: Option<String>,
}

/// The scope that a task belongs to.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ScopeDump {
    /// The task that called [`scope`](crate::scope).
    pub owner: Identity,
    /// Where it made that call.
    pub opened_at: &'static Location<'static>,
}

/// What a task is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum State {
    /// It is the one that took the dump.
    Running,
    /// It is on the run list.
    Ready,
    /// It is parked.
    #[non_exhaustive]
    Waiting {
        /// What for, in words meant for people, such as "a mutex".
        what: &'static str,
        /// The call that parked it.
        at: &'static Location<'static>,
    },
}

impl fmt::Display for Dump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut groups: Vec<Vec<&TaskDump>> = Vec::new();
        let mut places = HashMap::new();
        for task in &self.tasks {
            let scope = task.scope.as_ref().map(|scope| scope.opened_at);
            let marks = (task.scheduler, task.daemon, task.background, task.cancelled);
            let place = (task.identity.spawned_at, scope, marks, task.state, &task.backtrace);
            let index = *places.entry(place).or_insert(groups.len());
            groups.resize_with(groups.len().max(index + 1), Vec::new);
            groups[index].push(task);
        }
        let plural = if self.tasks.len() == 1 { "" } else { "s" };
        write!(f, "{} task{plural}", self.tasks.len())?;
        let has_several = self.schedulers.len() > 1;
        if has_several {
            write!(f, " on {} schedulers", self.schedulers.len())?;
        }
        if self.queued > 0 {
            write!(f, ", and {} not started", self.queued)?;
        }
        for scheduler in self.schedulers.iter().filter(|it| it.is_silent) {
            write!(f, "\n\n{scheduler} did not answer: a task there may never pause")?;
        }
        groups.iter().try_for_each(|group| {
            write_group(f, group, self.schedulers.get(group[0].scheduler).filter(|_| has_several))
        })
    }
}

fn write_group(
    f: &mut fmt::Formatter<'_>,
    group: &[&TaskDump],
    on: Option<&SchedulerDump>,
) -> fmt::Result {
    let first = group[0];
    if group.len() == 1 {
        write!(f, "\n\n{}", first.identity)?;
    } else {
        write!(f, "\n\n{} tasks (spawned at {}):", group.len(), first.identity.spawned_at)?;
        for (index, TaskDump { identity, .. }) in group.iter().take(LISTED).enumerate() {
            write!(f, "{} {}", if index == 0 { "" } else { "," }, identity.id)?;
            if let Some(name) = &identity.name {
                write!(f, " {name:?}")?;
            }
        }
        f.write_str(if group.len() > LISTED { ", ..." } else { "" })?;
    }
    if let Some(scheduler) = on {
        write!(f, " [on {scheduler}]")?;
    }
    f.write_str(if first.daemon { " [daemon]" } else { "" })?;
    f.write_str(if first.background { " [background]" } else { "" })?;
    f.write_str(if first.cancelled { " [cancelled]" } else { "" })?;
    if let Some(scope) = &first.scope {
        write!(f, "\n  in the scope at {}", scope.opened_at)?;
        if group.iter().all(|task| task.scope == first.scope) {
            write!(f, " of task {}", scope.owner.id)?;
        }
    }
    match first.state {
        State::Running => write!(f, "\n  running")?,
        State::Ready => write!(f, "\n  ready to run")?,
        State::Waiting { what, at } => write!(f, "\n  waits for {what} at {at}")?,
    }
    if group.iter().all(|task| task.blocked_by == first.blocked_by) {
        first.blocked_by.iter().try_for_each(|task| write!(f, "\n  blocked by {task}"))?;
    }
    let mut frames = first.backtrace.iter().flat_map(|backtrace| backtrace.lines());
    frames.try_for_each(|line| write!(f, "\n  {line}"))
}
