//! Seeing what a scheduler is doing, in any build and with no set-up.

pub use crate::scheduler::dump::{Dump, ScopeDump, State, TaskDump};
use crate::scheduler::{Scheduler, current};
use crate::sys::stack;

/// Every task, with what it waits for and at which line. Taking it disturbs no wait.
///
/// ```
/// use std::time::Duration;
///
/// turnwise::run(|| {
///     let sleeper = turnwise::spawn(|| turnwise::sleep(Duration::MAX));
///     turnwise::yield_now().unwrap();
///     assert!(turnwise::inspect::dump().to_string().contains("waits for a timer at"));
///     sleeper.cancel();
/// });
/// ```
///
/// # Panics
///
/// Outside [`run`](crate::run).
#[track_caller]
pub fn dump() -> Dump {
    inspect(|scheduler| scheduler.dump(false))
}

/// As [`dump`], with each task's backtrace. That finds the user's code when a task waits inside a
/// library. It is slow, and shows files and lines only in a build with debug information.
#[track_caller]
pub fn dump_with_backtraces() -> Dump {
    inspect(|scheduler| scheduler.dump(true))
}

/// A scheduler's counters. See [`stats`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Tasks that have been spawned and have not ended, `main` included.
    pub tasks: usize,
    /// Tasks spawned since the run began.
    pub spawned: u64,
    /// Turns given to tasks, up to the end of the last round.
    pub resumes: u64,
    /// Calls of the poller's wait.
    pub poller_waits: u64,
    /// Times that another thread had to interrupt that wait.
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
}

/// The current scheduler's counters. It takes constant time.
///
/// ```
/// let stats = turnwise::run(turnwise::inspect::stats);
/// assert_eq!((stats.tasks, stats.timers, stats.stack_bytes), (1, 0, 1 << 20));
/// ```
///
/// # Panics
///
/// Outside [`run`](crate::run).
#[track_caller]
pub fn stats() -> Stats {
    inspect(|scheduler| {
        let (reactor, stacks) = (scheduler.reactor.borrow(), scheduler.stacks.usage());
        Stats {
            tasks: scheduler.tasks.alive(),
            spawned: scheduler.tasks.spawned(),
            resumes: scheduler.resumes.get(),
            poller_waits: reactor.waits,
            notifications: scheduler.inbox.notifications(),
            timers: scheduler.timers.borrow().len(),
            descriptor_waits: reactor.waiters,
            stacks: stacks.in_use,
            idle_stacks: stacks.warm,
            stack_bytes: stacks.bytes,
        }
    })
}

/// Runs `work`, and returns the most stack that the task used meanwhile, in bytes.
///
/// Wrap a task's whole body in it to choose a [stack size](crate::task::Builder::stack_size). It
/// clears the unused stack first and reads it afterwards, so results under 8 KiB may be too high, and
/// a call inside `work` hides what came before it. valgrind reports that reading as an error.
///
/// ```
/// let ((), bytes) = turnwise::run(|| turnwise::inspect::peak_stack(|| {
///     std::hint::black_box(&mut [1_u8; 100_000]);
/// }));
/// assert!((100_000..250_000).contains(&bytes));
/// ```
///
/// # Panics
///
/// Outside a task or coroutine.
#[track_caller]
pub fn peak_stack<T>(work: impl FnOnce() -> T) -> (T, usize) {
    let Some(measured) = stack::measure(work) else { current::needs_task("measuring a stack") };
    measured
}

#[track_caller]
fn inspect<T>(read: impl FnOnce(&Scheduler) -> T) -> T {
    let Some(value) = current::with_scheduler(read) else { current::needs_task("inspecting") };
    value
}
