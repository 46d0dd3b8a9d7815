//! The scheduler's account of itself: dumps, counters, cycles, stalls and slow stops.

pub(super) mod cycles;
pub(super) mod dump;
pub(crate) mod snapshot;
pub(crate) mod stops;
pub(crate) mod watchdog;

use super::{Scheduler, backlog, current};
use snapshot::Dump;

/// A scheduler's counters, or their sums for a runtime. See [`stats`](crate::inspect::stats).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Tasks that have been spawned and have not ended, `main` included.
    pub tasks: usize,
    /// Tasks spawned since the run began.
    pub spawned: u64,
    /// Turns given to tasks, up to the end of the last round.
    pub resumes: u64,
    /// Times that the thread has rested, or has found events without resting.
    pub poller_waits: u64,
    /// Times that another thread had to interrupt its rest.
    pub notifications: u64,
    /// Timers that are set, timeouts included.
    pub timers: usize,
    /// Waits on descriptors.
    pub descriptor_waits: usize,
    /// Stacks that tasks and coroutines are using.
    pub stacks: usize,
    /// Stacks kept for reuse that still have their memory.
    pub idle_stacks: usize,
    /// The sizes of both kinds of stack, added up. Only their touched pages take memory.
    pub stack_bytes: usize,
    /// Whether sockets go through io_uring. That takes the feature `io-uring`, `Builder::prefer_io_uring`
    /// and a kernel that allows it.
    pub io_uring: bool,
    /// How many schedulers have been counted.
    pub schedulers: usize,
    /// Work from [`Handle::spawn`](crate::runtime::Handle::spawn) that is not a task yet.
    pub queued: usize,
}

impl Stats {
    pub(super) const NONE: Stats = Stats {
        tasks: 0,
        spawned: 0,
        resumes: 0,
        poller_waits: 0,
        notifications: 0,
        timers: 0,
        descriptor_waits: 0,
        stacks: 0,
        idle_stacks: 0,
        stack_bytes: 0,
        io_uring: false,
        schedulers: 0,
        queued: 0,
    };

    pub(super) fn plus(self, other: Stats) -> Stats {
        Stats {
            tasks: self.tasks + other.tasks,
            spawned: self.spawned + other.spawned,
            resumes: self.resumes + other.resumes,
            poller_waits: self.poller_waits + other.poller_waits,
            notifications: self.notifications + other.notifications,
            timers: self.timers + other.timers,
            descriptor_waits: self.descriptor_waits + other.descriptor_waits,
            stacks: self.stacks + other.stacks,
            idle_stacks: self.idle_stacks + other.idle_stacks,
            stack_bytes: self.stack_bytes + other.stack_bytes,
            io_uring: self.io_uring || other.io_uring,
            schedulers: self.schedulers + other.schedulers,
            queued: self.queued + other.queued,
        }
    }
}

pub(super) fn own_stats(scheduler: &Scheduler) -> Stats {
    let stacks = scheduler.stacks.pool.usage();
    let spare = usize::from(scheduler.stacks.has_idle_root());
    Stats {
        tasks: scheduler.tasks.alive(),
        spawned: scheduler.tasks.spawned(),
        resumes: scheduler.tasks.turns(),
        poller_waits: scheduler.descriptors.poller_waits(),
        notifications: scheduler.inbox.notifications(),
        timers: scheduler.timers.len(),
        descriptor_waits: scheduler.descriptors.waiters() + scheduler.ring.calls(),
        stacks: stacks.in_use - spare,
        idle_stacks: stacks.warm + spare,
        stack_bytes: stacks.bytes,
        io_uring: scheduler.ring.is_on(&scheduler.tasks),
        schedulers: 1,
        queued: 0,
    }
}

/// For the whole runtime. `None` outside `run`.
pub(crate) fn stats() -> Option<Stats> {
    match backlog::current() {
        Some(runtime) => Some(runtime.stats()),
        None => current::with_scheduler(own_stats),
    }
}

/// For the whole runtime. `None` outside `run`.
#[track_caller]
pub(crate) fn dump(with_backtraces: bool) -> Option<Dump> {
    match backlog::current() {
        Some(runtime) => Some(runtime.dump(with_backtraces)),
        None => current::with_scheduler(|it| dump::take(it.tasks.table(), with_backtraces)),
    }
}
