//! Seeing what a scheduler is doing, in any build and with no set-up.

pub use crate::scheduler::Stats;
use crate::scheduler::{self, needs_task};
pub use crate::scheduler::{Dump, SchedulerDump, ScopeDump, State, TaskDump};
use crate::sys::stack;

/// Every task, with what it waits for and at which line. Taking it disturbs no wait.
///
/// In a [runtime](crate::runtime) it covers every scheduler, and beside a [server](crate::net::Server) it covers the
/// server's threads. The caller then waits for the others, even if it is cancelled, but for no more than a second for one
/// that does not answer. A task that is panicking cannot wait for them.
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
    inside_run(scheduler::dump(false))
}

/// As [`dump`], with each task's backtrace. That finds the user's code when a task waits inside a
/// library. It is slow, and shows files and lines only in a build with debug information.
#[track_caller]
pub fn dump_with_backtraces() -> Dump {
    inside_run(scheduler::dump(true))
}

/// The current scheduler's counters. It takes constant time.
///
/// It adds those of the other schedulers that a [`dump`] covers, as of their last look at events. It never waits.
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
    inside_run(scheduler::stats())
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
    let Some(measured) = stack::measure_peak(work) else { needs_task("measuring a stack") };
    measured
}

#[track_caller]
fn inside_run<T>(answer: Option<T>) -> T {
    let Some(answer) = answer else { needs_task("inspecting") };
    answer
}
