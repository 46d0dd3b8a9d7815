//! A scheduler inside someone else's loop.

use std::future::poll_fn;
use std::task::Waker;
use std::time::Duration;
use std::{fmt, io};

use crate::scheduler::{self, Next, Stepped};
use crate::{Builder, JoinHandle, task};

/// Runs tasks inside a loop that is not its own: a game's, a GUI's or another runtime's. [`Builder::build`] makes one.
///
/// That loop is its *host*. Tasks run only while the host is in [`step`](Dispatcher::step), on the host's thread. The host learns
/// when to step again from [`Next`], from a [waker](Dispatcher::set_waker), or on Unix from the dispatcher's descriptor.
/// In async code, await [`finish`](Dispatcher::finish) instead.
///
/// ```
/// use std::time::Duration;
/// use turnwise::{Builder, Next, sleep};
///
/// const FRAME: Duration = Duration::from_millis(20);
/// let mut dispatcher = Builder::new().virtual_time().build()?;
/// let actor = dispatcher.spawn(|| sleep(Duration::from_secs(1)).map(|()| "awake"))?;
/// let mut frames = 0;
/// while dispatcher.step() != Next::Done {
///     dispatcher.advance(FRAME);
///     frames += 1;
/// }
/// assert_eq!((actor.join()??, frames), ("awake", 50));
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// # Between steps
///
/// The host is [outside any task](crate#outside-a-task), but on the tasks' thread. It can spawn, also with [`task::Builder`]. It can
/// cancel, join what has ended, use `try_send` and `try_recv` on local channels, set latches, take [dumps](crate::inspect), and
/// poll this crate's futures. A task that this wakes runs at the next step, so no deadlock is ever reported. A call that would wait
/// for a task panics, and one that blocks the thread goes by real time.
///
/// The host keeps the run going as `main` would, so daemons last until the dispatcher is finished or dropped.
///
/// # Dropping it
///
/// A drop cancels every task, and blocks the thread until they have all ended, as the end of a [`run`](crate::run) does. Forgetting
/// it leaks them, and the thread can then have no other.
///
/// One that is kept in a thread-local is dropped as the thread ends, perhaps after other thread-locals. That is one more reason why
/// [no task may wait inside their `with`](crate#limits).
///
/// It stays on its thread:
///
/// ```compile_fail,E0277
/// let mut dispatcher = turnwise::Builder::new().build().unwrap();
/// std::thread::spawn(move || dispatcher.step());
/// ```
pub struct Dispatcher {
    /// Only the drop takes it.
    run: Option<Stepped>,
    #[cfg(feature = "tokio")]
    tokio: Option<tokio::runtime::Handle>,
}

impl Builder {
    /// Makes a [`Dispatcher`] with these settings. A thread has one at a time, or a [`run`](crate::run).
    ///
    /// # Errors
    ///
    /// If set-up fails, and with `AlreadyExists` inside a task or beside another dispatcher.
    pub fn build(self) -> io::Result<Dispatcher> {
        if let Some(obstacle) = scheduler::obstacle_to_run() {
            let cause = format!("a `Dispatcher` cannot be built {obstacle}");
            return Err(io::Error::new(io::ErrorKind::AlreadyExists, cause));
        }
        #[cfg(feature = "tokio")]
        self.0.tokio.as_ref().map(crate::tokio_host::check_not_shut_down).transpose()?;
        Ok(Dispatcher {
            #[cfg(feature = "tokio")]
            tokio: self.0.tokio.clone(),
            run: Some(Stepped::begin(self.0)?),
        })
    }
}

impl Dispatcher {
    /// Appends a task to the run list. It starts at the next step.
    ///
    /// # Errors
    ///
    /// If no stack can be had.
    #[track_caller]
    pub fn spawn<T: 'static>(
        &self,
        work: impl FnOnce() -> T + 'static,
    ) -> io::Result<JoinHandle<T>> {
        task::Builder::new().spawn(work)
    }

    /// Looks for events without waiting, and then gives each ready task one turn.
    ///
    /// A task that yields, or is woken or spawned meanwhile, runs at the next step. [Background](task::Builder::background) tasks
    /// come last, for as long as no other is ready. Beside tasks that always are, their share counts the host's time between steps
    /// too. A step with nothing to do takes at most one system call on Linux.
    ///
    /// If a task must wait in a destructor while it unwinds, `thread::panicking` is true for the host too, until that task has ended.
    ///
    /// # Panics
    ///
    /// Inside a task.
    #[track_caller]
    pub fn step(&mut self) -> Next {
        self.with_run(|run| run.step(None))
    }

    /// Makes one [step](Dispatcher::step), and goes on until no task is ready or `limit` has passed in real time. It never waits.
    ///
    /// The limit is checked after each further turn, and each of a background task's. So put long work in the background, and it
    /// fills what is left of a frame.
    ///
    /// ```
    /// use std::time::Duration;
    /// use turnwise::{Builder, Next, yield_now};
    ///
    /// let mut dispatcher = Builder::new().build()?;
    /// dispatcher.spawn(|| (0..1000).try_for_each(|_| yield_now()))?;
    /// assert_eq!(dispatcher.step(), Next::Ready);
    /// assert_eq!(dispatcher.step_for(Duration::MAX), Next::Done);
    /// # Ok::<(), std::io::Error>(())
    /// ```
    #[track_caller]
    pub fn step_for(&mut self, limit: Duration) -> Next {
        self.with_run(|run| run.step(Some(limit)))
    }

    /// Moves the virtual clock on. Nothing else does, so the tasks' time stands still while a game is paused.
    ///
    /// The next step fires the timers that are then due, in order, and their tasks see the new time. So to run fast, advance and step
    /// many times, rather than far. Timeouts go by this clock too, also those on sockets.
    ///
    /// # Panics
    ///
    /// Without [`Builder::virtual_time`].
    #[track_caller]
    pub fn advance(&mut self, by: Duration) {
        self.run.as_mut().expect(IS_THERE).advance(by);
    }

    /// Has `waker` woken when a step has work, from any thread. It replaces the one before.
    ///
    /// That covers timers, descriptors, other threads and what the host does between steps. One helper thread does the waiting, and
    /// an idle dispatcher wakes neither it nor the host.
    ///
    /// ```
    /// use std::sync::{Arc, mpsc};
    /// use std::task::Wake;
    /// use std::time::Duration;
    /// use turnwise::{Builder, Next, sleep};
    ///
    /// struct PostEvent(mpsc::Sender<()>);
    /// impl Wake for PostEvent {
    ///     fn wake(self: Arc<Self>) {
    ///         let _ = self.0.send(());
    ///     }
    /// }
    ///
    /// let (mut dispatcher, (post, events)) = (Builder::new().build()?, mpsc::channel());
    /// dispatcher.set_waker(Arc::new(PostEvent(post)).into())?;
    /// dispatcher.spawn(|| sleep(Duration::from_millis(1)))?;
    /// while events.recv().is_ok() && dispatcher.step() != Next::Done {}
    /// # Ok::<(), std::io::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If that thread cannot start.
    pub fn set_waker(&mut self, waker: Waker) -> io::Result<()> {
        self.run.as_mut().expect(IS_THERE).set_waker(&waker)
    }

    /// Runs every task to its end, inside any executor and on its thread. The executor's own tasks run in between.
    ///
    /// From its first poll it behaves as [`run`](crate::run) does: daemons are cancelled once only they remain, and a virtual clock
    /// jumps when no task can run. Until it is ready, the executor's tasks can [`spawn`](crate::spawn), and await handles and this crate's other
    /// [futures](crate::future). Those do not keep it going.
    ///
    /// ```
    /// let dispatcher = turnwise::Builder::new().build()?;
    /// let task = dispatcher.spawn(|| turnwise::sleep(std::time::Duration::from_millis(1)))?;
    /// futures_lite::future::block_on(dispatcher.finish());
    /// task.join()??;
    /// # Ok::<(), std::io::Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If the [helper thread](Dispatcher::set_waker) cannot start.
    ///
    /// # Cancellation
    ///
    /// Dropping the future drops the dispatcher.
    pub fn finish(mut self) -> impl Future<Output = ()> {
        self.run.as_ref().expect(IS_THERE).expect_polls();
        async move {
            let ended = poll_fn(|context| self.with_run(|run| run.poll_end(context.waker()))).await;
            drop(self);
            ended.unwrap_or_else(|error| panic!("a `Dispatcher` cannot wait: {error}"));
        }
    }

    /// For work that gives turns.
    fn with_run<T>(&mut self, work: impl FnOnce(&mut Stepped) -> T) -> T {
        self.with_tokio(|run| work(run.as_mut().expect(IS_THERE)))
    }

    fn with_tokio<T>(&mut self, work: impl FnOnce(&mut Option<Stepped>) -> T) -> T {
        #[cfg(feature = "tokio")]
        return crate::tokio_host::for_a_step(self.tokio.as_ref(), || work(&mut self.run));
        #[cfg(not(feature = "tokio"))]
        work(&mut self.run)
    }
}

const IS_THERE: &str = "the dispatcher has not been dropped";

impl Drop for Dispatcher {
    fn drop(&mut self) {
        self.with_tokio(|run| run.take().map(Stepped::end));
    }
}

/// The descriptor is readable while a step has work, for all the causes that [`Dispatcher::set_waker`] covers. It needs no other
/// thread. Watch it by level, and never read it.
#[cfg(unix)]
impl std::os::fd::AsFd for Dispatcher {
    fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
        self.run.as_ref().expect(IS_THERE).descriptor()
    }
}

#[cfg(unix)]
impl std::os::fd::AsRawFd for Dispatcher {
    fn as_raw_fd(&self) -> std::os::fd::RawFd {
        std::os::fd::AsFd::as_fd(self).as_raw_fd()
    }
}

impl fmt::Debug for Dispatcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dispatcher").finish_non_exhaustive()
    }
}
