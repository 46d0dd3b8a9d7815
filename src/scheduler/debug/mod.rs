//! The scheduler's account of itself: dumps, counters, cycles and stalls.

pub(super) mod cycles;
pub(super) mod dump;
pub(crate) mod snapshot;
pub(super) mod watchdog;

use super::current;
use snapshot::Dump;

/// A scheduler's counters. See [`stats`](crate::inspect::stats).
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
    /// Stacks that this thread's tasks and coroutines are using.
    pub stacks: usize,
    /// Stacks kept for reuse that still have their memory.
    pub idle_stacks: usize,
    /// The sizes of both kinds of stack, added up. Only their touched pages take memory.
    pub stack_bytes: usize,
    /// Whether sockets go through io_uring. That takes the feature `io-uring`, `Builder::prefer_io_uring`
    /// and a kernel that allows it.
    pub io_uring: bool,
}

/// `None` outside `run`.
pub(crate) fn stats() -> Option<Stats> {
    current::with_scheduler(|scheduler| {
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
        }
    })
}

/// `None` outside `run`.
pub(crate) fn dump(with_backtraces: bool) -> Option<Dump> {
    current::with_scheduler(|scheduler| dump::take(scheduler.tasks.table(), with_backtraces))
}
