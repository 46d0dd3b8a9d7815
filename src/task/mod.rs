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
pub(crate) mod unjoined;

use std::io;

pub use builder::Builder;
pub use error::{JoinError, Panic};
pub use handle::{JoinHandle, ScopedJoinHandle};
pub use local::LocalKey;
pub use scope::{Scope, scope};

pub use crate::scheduler::task::Identity;
use crate::scheduler::{task, wait};

/// Appends a task to the run list. The caller goes on without a switch.
///
/// ```
/// let sum = turnwise::run(|| turnwise::spawn(|| 1 + 2).join());
/// assert_eq!(sum.unwrap(), 3);
/// ```
///
/// # Panics
///
/// Outside a task, and if no stack can be had. [`Builder::spawn`] returns that as an error.
#[inline(always)]
#[track_caller]
pub fn spawn<T: 'static>(work: impl FnOnce() -> T + 'static) -> JoinHandle<T> {
    spawned(Builder::new().spawn(work))
}

#[inline(always)]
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
    Ok(wait::yield_now().unwrap_or_else(yield_thread)?)
}

#[cold]
fn yield_thread() -> Result<(), wait::GaveUp> {
    std::thread::yield_now();
    wait::checkpoint(0)
}

/// The running task, if there is one. A panic hook or a `log` back end can use it.
///
/// ```
/// let main = turnwise::run(turnwise::task::current).unwrap();
/// assert_eq!((main.id, main.name.as_deref()), (1, Some("main")));
/// ```
pub fn current() -> Option<Identity> {
    task::identity()
}
