//! A task's settings.

use std::io;
use std::panic::Location;

use super::{JoinHandle, Scope, ScopedJoinHandle, future_job, job};
use crate::scheduler::{Site, SpawnOptions};

/// Spawns a task with a name or a stack size, as a daemon or in the background, and returns failure as an error.
///
/// ```
/// use turnwise::task;
///
/// turnwise::run(|| {
///     let task = task::Builder::new().name("parser").stack_size(8 << 20).spawn(task::current)?;
///     assert_eq!(task.join()?.unwrap().name.as_deref(), Some("parser"));
///     Ok::<(), std::io::Error>(())
/// })?;
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder(SpawnOptions);

impl Builder {
    /// The settings that [`spawn`](super::spawn) uses.
    #[inline]
    pub fn new() -> Builder {
        Builder::default()
    }

    /// Names the task in dumps, in the log, and in the message of a panic or an overflow.
    pub fn name(self, name: impl Into<String>) -> Builder {
        Builder(SpawnOptions { name: Some(name.into().into()), ..self.0 })
    }

    /// Sets the stack size, which is rounded up to a multiple of 64 KiB.
    ///
    /// An overflow names the task and aborts the process.
    /// [`peak_stack`](crate::inspect::peak_stack) measures what a task needs.
    pub fn stack_size(self, bytes: usize) -> Builder {
        Builder(SpawnOptions { stack_size: Some(bytes), ..self.0 })
    }

    /// Makes the task one that does not keep the run going: when only daemons remain, they are
    /// cancelled and run to their end. A daemon's scoped children are daemons too.
    ///
    /// A [scoped](Builder::spawn_scoped) child that is marked as a daemon does not keep its scope going
    /// either. Once the scope's body has returned and only such children remain, the scope is
    /// [cancelled](Scope::cancel).
    pub fn daemon(self, daemon: bool) -> Builder {
        Builder(SpawnOptions { daemon, ..self.0 })
    }

    /// Makes the task, and the children of its scopes, give way to all others.
    ///
    /// Background tasks take turns while no other task is ready. As soon as one is, the running one yields at its next call that
    /// could wait, or its next [`checkpoint`](super::checkpoint). On a thread that others keep busy they still get about a
    /// sixteenth of the time, so a lock that one holds comes back. On virtual time or with a seed, they get a sixteenth of the turns.
    ///
    /// ```
    /// use turnwise::{scope, task};
    ///
    /// let order = std::cell::RefCell::new(Vec::new());
    /// turnwise::run(|| {
    ///     scope(|scope| {
    ///         task::Builder::new().background(true).spawn_scoped(scope, || order.borrow_mut().push("index"))?;
    ///         scope.spawn(|| order.borrow_mut().push("request"));
    ///         Ok::<(), std::io::Error>(())
    ///     })
    /// })?;
    /// assert_eq!(order.take(), ["request", "index"]);
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn background(self, background: bool) -> Builder {
        Builder(SpawnOptions { background, ..self.0 })
    }

    /// Appends the task to the run list.
    ///
    /// # Errors
    ///
    /// If no stack can be had. The message names the limit, and running tasks are unharmed.
    ///
    /// # Panics
    ///
    /// Outside a task, unless the thread has a [`Dispatcher`](crate::Dispatcher).
    #[inline]
    #[track_caller]
    pub fn spawn<T: 'static>(
        self,
        work: impl FnOnce() -> T + 'static,
    ) -> io::Result<JoinHandle<T>> {
        #[allow(unsafe_code)]
        // SAFETY: the closure and its result are `'static`.
        unsafe { job::spawn(work, self.0, None, Location::caller()) }.map(JoinHandle)
    }

    /// As [`Builder::spawn`], for a child of `scope`.
    #[track_caller]
    pub fn spawn_scoped<'scope, T: 'scope>(
        self,
        scope: &'scope Scope<'scope, '_>,
        work: impl FnOnce() -> T + 'scope,
    ) -> io::Result<ScopedJoinHandle<'scope, T>> {
        self.spawn_scoped_at(Location::caller(), scope, work)
    }

    #[inline]
    #[track_caller]
    pub(crate) fn spawn_scoped_at<'scope, T: 'scope>(
        self,
        site: Site,
        scope: &'scope Scope<'scope, '_>,
        work: impl FnOnce() -> T + 'scope,
    ) -> io::Result<ScopedJoinHandle<'scope, T>> {
        #[allow(unsafe_code)]
        // SAFETY: the task is a child of the scope. `scope` neither returns nor unwinds until all its
        // children have ended, and `'scope` lasts until then.
        unsafe { job::spawn(work, self.0, Some(scope.inner.state()), site) }.map(ScopedJoinHandle)
    }

    /// As [`Builder::spawn`], for a [future](crate::future::spawn). The stack size is that of each poll.
    #[inline]
    #[track_caller]
    pub fn spawn_future<F>(self, future: F) -> io::Result<JoinHandle<io::Result<F::Output>>>
    where
        F: IntoFuture + 'static,
    {
        let future = future.into_future();
        #[allow(unsafe_code)]
        // SAFETY: the future and its output are `'static`.
        unsafe { future_job::spawn(future, self.0, None, Location::caller()) }.map(JoinHandle)
    }

    /// As [`Builder::spawn_future`], for a child of `scope`.
    #[track_caller]
    pub fn spawn_scoped_future<'scope, F: IntoFuture + 'scope>(
        self,
        scope: &'scope Scope<'scope, '_>,
        future: F,
    ) -> io::Result<ScopedJoinHandle<'scope, io::Result<F::Output>>> {
        let (future, scope) = (future.into_future(), Some(scope.inner.state()));
        #[allow(unsafe_code)]
        // SAFETY: as for `spawn_scoped`.
        unsafe { future_job::spawn(future, self.0, scope, Location::caller()) }
            .map(ScopedJoinHandle)
    }
}
