//! Starting a scheduler on the calling thread.

use std::panic::{self, Location};
use std::time::Duration;
use std::{error, fmt, io};

use crate::panics::{catch, ignore_panic};
use crate::scheduler::{self, Dump, Idle, Settings, SpawnOptions, Watching};
use crate::task::job;

/// Runs `main` as the first task on this thread, and returns when every task has ended.
///
/// When only [daemons](crate::task::Builder::daemon) remain, or `main` panics, every task is
/// cancelled and runs to its end. Nothing is dropped half done.
///
/// It blocks the thread, so another runtime that polls on this thread stands still. To share the thread, use a
/// [`Dispatcher`](crate::Dispatcher). With the feature `tokio`, a worker of a multi-thread runtime first hands its tasks to another
/// thread, and a current-thread runtime gets a warning after 2 s.
///
/// ```
/// let greeting = String::from("hello");
/// let length = turnwise::run(|| greeting.len());
/// assert_eq!(length, 5);
/// ```
///
/// # Panics
///
/// With `main`'s panic; on a [`RunError`], which [`Builder::run`] returns instead; and if called
/// inside a task or beside a `Dispatcher`.
#[track_caller]
pub fn run<T>(main: impl FnOnce() -> T) -> T {
    match Builder::new().run(main) {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

/// Sets up a scheduler, or each of a [runtime](Builder::start)'s.
///
/// ```
/// use turnwise::{Builder, Idle};
///
/// let answer = Builder::new().idle(Idle::Spin).stack_size(256 << 10).run(|| 42)?;
/// assert_eq!(answer, 42);
/// # Ok::<(), turnwise::RunError>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder(pub(crate) Settings);

impl Builder {
    /// The settings that [`run`] uses.
    pub fn new() -> Builder {
        Builder::default()
    }

    /// What to do when every task is blocked. The default is [`Idle::Poll`].
    pub fn idle(self, idle: Idle) -> Builder {
        Builder(Settings { idle, ..self.0 })
    }

    /// Sends the reads and writes of stream sockets through io_uring. A server with many busy connections then spends
    /// less on each request. Its code stays the same.
    ///
    /// It takes Linux 6.1. Elsewhere, or if the kernel refuses, as under Docker's default profile, the run
    /// polls its sockets as usual. The log and [`Stats::io_uring`](crate::inspect::Stats::io_uring) say which.
    ///
    /// Two things can be seen to differ. A small write may let other tasks run, so as to share a system call
    /// with theirs. And a call that is cancelled after its data or its room has come may still succeed.
    ///
    /// ```
    /// use std::io::{Read, Write};
    /// use turnwise::{Builder, net::TcpListener, net::TcpStream};
    ///
    /// Builder::new().prefer_io_uring().run(|| {
    ///     println!("on the ring: {}", turnwise::inspect::stats().io_uring);
    ///     let listener = TcpListener::bind("127.0.0.1:0")?;
    ///     let mut near = TcpStream::connect(listener.local_addr()?)?;
    ///     turnwise::spawn(move || listener.accept()?.0.write_all(b"hello"));
    ///     let mut word = [0; 5];
    ///     near.read_exact(&mut word).map(|()| assert_eq!(&word, b"hello"))
    /// })??;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[cfg(feature = "io-uring")]
    pub fn prefer_io_uring(self) -> Builder {
        Builder(Settings { prefers_ring: true, ..self.0 })
    }

    /// The stack size of `main`, and of each task that sets none. The default is 1 MiB.
    ///
    /// It is rounded up to a multiple of 64 KiB. Only the pages that a task touches take memory.
    pub fn stack_size(self, bytes: usize) -> Builder {
        Builder(Settings { stack_size: bytes, ..self.0 })
    }

    /// Makes the clock stand still while any task can run, and jump to the next timer when none can. A
    /// [`Dispatcher`](crate::Dispatcher)'s clock waits for [`advance`](crate::Dispatcher::advance) instead.
    ///
    /// Descriptors that are ready are served before it jumps, and it [holds](Self::hold_limit) for
    /// [`unblock`](crate::unblock) jobs, files and child processes. It also holds for a real peer's answer: while a
    /// task waits to read on a socket whose other end is outside the run, and to which it has written since it last read.
    ///
    /// This implies [`Idle::Poll`], `set_nodelay(true)` on each TCP connection that a task makes or accepts, and that a
    /// [`Server`](crate::net::Server) starts no threads.
    ///
    /// ```
    /// use std::time::Duration;
    /// use turnwise::{Builder, sleep, time};
    ///
    /// const DAY: Duration = Duration::from_secs(24 * 60 * 60);
    /// Builder::new().virtual_time().run(|| {
    ///     let start = time::now();
    ///     sleep(DAY).unwrap();
    ///     assert_eq!(time::now() - start, DAY);
    /// })?;
    /// # Ok::<(), turnwise::RunError>(())
    /// ```
    pub fn virtual_time(self) -> Builder {
        Builder(Settings { virtual_time: true, ..self.0 })
    }

    /// How long, in real time, the virtual clock stands still for each wait on an `unblock` job, a file, a
    /// child process or a real peer. The default is 1 s.
    pub fn hold_limit(self, limit: Duration) -> Builder {
        Builder(Settings { hold_limit: limit, ..self.0 })
    }

    /// Picks each turn's task at random from those that are ready, the same way for the same seed. It also varies after how
    /// many calls a task's [budget](crate#order) runs out.
    ///
    /// A seed cannot fix the timing of real sockets, threads or clocks. See
    /// [`explore`](crate::testing::explore).
    pub fn seed(self, seed: u64) -> Builder {
        Builder(Settings { seed: Some(seed), ..self.0 })
    }

    /// Has a thread name any task whose turn has lasted `threshold`, and say whether it computes or is blocked.
    ///
    /// By default that is done after 1 s in a debug build, and in any build under a [`Server`](crate::net::Server) or a
    /// [`Runtime`](crate::runtime::Runtime). The warning comes while the stall lasts, through `log`, or on standard
    /// error if that does not listen. It costs a turn nothing, and an idle process no wake-ups.
    pub fn watchdog(self, threshold: Duration) -> Builder {
        Builder(Settings { watchdog: Watching::After(threshold), ..self.0 })
    }

    /// Turns the [watchdog](Builder::watchdog) off, also for the servers that the run starts.
    pub fn no_watchdog(self) -> Builder {
        Builder(Settings { watchdog: Watching::Never, ..self.0 })
    }

    /// Enters a tokio runtime for the whole run, for libraries that insist on its sockets, timers or `spawn`. Their
    /// futures can then be polled here, while that runtime's own threads serve them. They go by real time.
    ///
    /// A current-thread runtime needs another thread in its `block_on`. If it does not stir within 2 s, the run fails
    /// with [`RunError::Setup`]. So it does if the `Runtime` has been dropped.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let runtime = tokio::runtime::Runtime::new()?;
    /// let nap = || turnwise::block_on(tokio::time::sleep(Duration::from_millis(1)));
    /// turnwise::Builder::new().tokio(runtime.handle().clone()).run(nap)??;
    /// # Ok::<(), std::io::Error>(())
    /// ```
    #[cfg(feature = "tokio")]
    pub fn tokio(self, handle: tokio::runtime::Handle) -> Builder {
        Builder(Settings { tokio: Some(handle), ..self.0 })
    }

    /// As [`run`], with these settings.
    ///
    /// # Errors
    ///
    /// If set-up fails, or on a deadlock. A deadlock outranks any panic on the way out of it.
    ///
    /// # Panics
    ///
    /// With `main`'s panic, and if called inside a task or beside a [`Dispatcher`](crate::Dispatcher).
    #[track_caller]
    pub fn run<T>(self, main: impl FnOnce() -> T) -> Result<T, RunError> {
        if let Some(obstacle) = scheduler::obstacle_to_run() {
            panic!("`turnwise::run` was called {obstacle}");
        }
        let site = Location::caller();
        let mut main = Some(main);
        let mut outcome = None;
        let body = || {
            outcome = main.take().map(catch);
            if let Some(Err(_)) = outcome {
                scheduler::shut_down();
            }
        };
        let options = SpawnOptions { name: Some("main".into()), ..SpawnOptions::default() };
        #[allow(unsafe_code)]
        // SAFETY: the scheduler's `run` neither returns nor unwinds until every task has ended, and what
        // `body` borrows outlives that call.
        let spawn = || unsafe { job::spawn(body, options, None, site) }.map(drop);
        #[cfg(feature = "tokio")]
        let ended = crate::tokio_host::host(self.0.tokio.clone().as_ref(), || {
            scheduler::run(self.0, spawn)
        });
        #[cfg(not(feature = "tokio"))]
        let ended = scheduler::run(self.0, spawn);
        match (ended.map_err(RunError::Setup)?, outcome) {
            (Some(dump), outcome) => {
                ignore_panic(|| drop(outcome));
                Err(RunError::Deadlock(dump))
            }
            (None, Some(Ok(value))) => Ok(value),
            (None, Some(Err(payload))) => panic::resume_unwind(payload),
            (None, None) => unreachable!("every task runs to its end"),
        }
    }
}

/// Why [`Builder::run`] has no result.
#[non_exhaustive]
pub enum RunError {
    /// The poller, the watchdog's thread or `main`'s stack could not be had, or tokio's runtime does not run.
    Setup(io::Error),
    /// No task could ever run again. The dump shows where each one stood; all have since been
    /// cancelled and have ended.
    Deadlock(Dump),
}

impl fmt::Display for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            RunError::Setup(error) => write!(f, "the scheduler could not start: {error}"),
            RunError::Deadlock(dump) => write!(f, "deadlock among {dump}"),
        }
    }
}

/// The same as `Display`, so that `unwrap` and a `main` that returns it print a readable dump.
impl fmt::Debug for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl error::Error for RunError {}

impl From<RunError> for io::Error {
    fn from(error: RunError) -> io::Error {
        let kind = match &error {
            RunError::Setup(cause) => cause.kind(),
            RunError::Deadlock(_) => io::ErrorKind::Deadlock,
        };
        io::Error::new(kind, error)
    }
}
