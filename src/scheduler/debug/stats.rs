//! Counters.

use crate::scheduler::driver::with_driver;
use crate::scheduler::task::with_tasks;
use crate::scheduler::time::with_time;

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
    /// Times that the thread has been idle, or has found events without being idle.
    pub poller_waits: u64,
    /// Times that another thread had to wake it.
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
    /// Tasks sent by [`Handle::spawn`](crate::runtime::Handle::spawn) that no scheduler has taken yet.
    pub queued: usize,
}

impl Stats {
    pub(in crate::scheduler) const NONE: Stats = Stats {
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

    pub(in crate::scheduler) fn plus(self, other: Stats) -> Stats {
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

/// The counters of the current scheduler alone. `None` outside a run.
pub fn own_stats() -> Option<Stats> {
    let (poller_waits, descriptor_waits, io_uring) =
        with_driver(|driver| (driver.waits(), driver.waiters(), driver.has_ring()))?;
    let timers = with_time(|time| time.timers.len())?;
    with_tasks(|tasks| {
        let stacks = tasks.stacks.pool.usage();
        let spare = usize::from(tasks.stacks.has_idle_root());
        Stats {
            tasks: tasks.alive(),
            spawned: tasks.spawned(),
            resumes: tasks.turns(),
            poller_waits,
            notifications: tasks.inbox.notifications(),
            timers,
            descriptor_waits,
            stacks: stacks.in_use - spare,
            idle_stacks: stacks.warm + spare,
            stack_bytes: stacks.bytes,
            io_uring,
            schedulers: 1,
            queued: 0,
        }
    })
}
