//! Tasks: spawning, joining, scopes and task-local values.
//!
//! Nothing here needs `Send`, since a task never leaves its thread.

mod builder;
mod error;
mod future_job;
mod handle;
pub(crate) mod job;
pub(crate) mod join;
mod local;
mod scope;
mod try_map;
mod try_scope;
pub(crate) mod unjoined;

use std::io;

pub use builder::Builder;
pub use error::{JoinError, Panic};
pub use handle::{JoinHandle, ScopedJoinHandle};
pub use local::LocalKey;
pub use scope::{Scope, scope};
pub use try_map::try_map;
pub use try_scope::{TryScope, try_scope};

use crate::scheduler;
pub use crate::scheduler::Identity;

/// Appends a task to the run list. The caller goes on without a switch.
///
/// ```
/// let sum = turnwise::run(|| turnwise::spawn(|| 1 + 2).join());
/// assert_eq!(sum.unwrap(), 3);
/// ```
///
/// # Panics
///
/// If no stack can be had, which [`Builder::spawn`] returns as an error. Outside a task, unless the thread has a
/// [`Dispatcher`](crate::Dispatcher).
#[inline]
#[track_caller]
pub fn spawn<T: 'static>(work: impl FnOnce() -> T + 'static) -> JoinHandle<T> {
    spawned(Builder::new().spawn(work))
}

#[inline]
#[track_caller]
pub(crate) fn spawned<H>(result: io::Result<H>) -> H {
    match result {
        Ok(handle) => handle,
        Err(error) => panic!("failed to spawn a task: {error}"),
    }
}

/// Goes to the back of the run list, so that every other ready task gets a turn.
///
/// Outside a task it yields the thread.
///
/// ```
/// turnwise::run(|| {
///     let task = turnwise::spawn(|| ());
///     turnwise::yield_now().unwrap();
///     assert!(task.is_finished());
/// });
/// ```
///
/// # Errors
///
/// Only [cancellation](crate#cancellation).
#[inline(always)]
pub fn yield_now() -> io::Result<()> {
    Ok(scheduler::yield_now().unwrap_or_else(yield_thread)?)
}

#[cold]
fn yield_thread() -> Result<(), scheduler::GaveUp> {
    std::thread::yield_now();
    scheduler::checkpoint(0)
}

/// Lets a loop that computes share the thread, and be cancelled. It is cheap enough for each step.
///
/// It yields only now and then: once in 128 calls, or when the loop has run for about 200 µs. On virtual time or with
/// a seed it goes by the count alone, so that the order repeats.
///
/// ```
/// use std::{io, time::Duration};
/// use turnwise::{task, timeout};
///
/// let search = || (0_u64..).try_for_each(|_| task::checkpoint());
/// let outcome = turnwise::run(|| timeout(Duration::from_millis(1), search));
/// assert_eq!(outcome.unwrap_err().kind(), io::ErrorKind::TimedOut);
/// ```
///
/// # Errors
///
/// Only [cancellation](crate#cancellation).
#[inline]
pub fn checkpoint() -> io::Result<()> {
    Ok(scheduler::checkpoint_in_computation()?)
}

/// The running task, if there is one. A panic hook or a `log` back end can use it.
///
/// ```
/// let main = turnwise::run(turnwise::task::current).unwrap();
/// assert_eq!((main.id, main.name.as_deref()), (1, Some("main")));
/// ```
pub fn current() -> Option<Identity> {
    scheduler::task_identity()
}
