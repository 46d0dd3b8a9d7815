//! Sending tasks to a runtime, or to a plain run, from any thread.

use std::panic::Location;
use std::{fmt, io};

use super::JoinHandle;
use crate::inspect::{Dump, Stats};
use crate::scheduler::{BacklogSender, SentTask, needs_task};

/// Spawns tasks from any thread, on a [`Runtime`](super::Runtime) or on a plain [`run`](crate::run).
///
/// A handle does not keep the runtime or the run from ending. While one exists, or a [`JoinHandle`] from one, a run
/// reports no deadlock.
///
/// ```
/// use turnwise::runtime::Handle;
///
/// let answer = turnwise::run(|| {
///     let handle = Handle::current();
///     turnwise::unblock(move || std::io::Result::Ok(handle.spawn(|| 6 * 7)?.join()?))?
/// });
/// assert_eq!(answer?, 42);
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone)]
pub struct Handle(pub(super) BacklogSender);

impl Handle {
    /// The handle of the runtime that the caller is in. In a plain run, it leads to that one scheduler.
    ///
    /// # Panics
    ///
    /// Outside a run.
    #[track_caller]
    pub fn current() -> Handle {
        let Some(handle) = Handle::try_current() else { needs_task("`Handle::current`") };
        handle
    }

    /// As [`Handle::current`], but `None` outside a run.
    pub fn try_current() -> Option<Handle> {
        BacklogSender::current().map(Handle)
    }

    /// Queues `work`, to become a task on the first scheduler that is free. It neither waits nor switches tasks.
    ///
    /// The task is nobody's child: cancelling its spawner does not cancel it.
    ///
    /// The queue has no limit: take a [permit](crate::sync::shared::Semaphore::acquire_owned) first to set one. If no
    /// stack can be had, the task waits for one. To run a future, let `work` pass it to [`block_on`](crate::block_on).
    ///
    /// # Errors
    ///
    /// If the runtime or the run is [shutting down](super::Runtime::shutdown), or has shut down. `work` is then
    /// dropped. Otherwise it is sure to run.
    #[track_caller]
    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<JoinHandle<T>> {
        let (task, work) = JoinHandle::new(self.0.clone(), work);
        self.send(SentTask { work, site: Location::caller() }).map(|()| task)
    }

    pub(crate) fn send(&self, task: SentTask) -> io::Result<()> {
        let refused = |_| io::Error::other("no task can be spawned: the runtime has shut down");
        self.0.send(task).map_err(refused)
    }

    /// As [`inspect::stats`](crate::inspect::stats), from any thread.
    pub fn stats(&self) -> Stats {
        self.0.stats()
    }

    /// As [`inspect::dump`](crate::inspect::dump), from any thread.
    #[track_caller]
    pub fn dump(&self) -> Dump {
        self.0.dump(false)
    }

    /// As [`inspect::dump_with_backtraces`](crate::inspect::dump_with_backtraces), from any thread.
    #[track_caller]
    pub fn dump_with_backtraces(&self) -> Dump {
        self.0.dump(true)
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").finish_non_exhaustive()
    }
}
