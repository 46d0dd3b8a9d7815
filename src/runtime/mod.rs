//! A scheduler on every core, and spawning from any thread.
//!
//! ```
//! use turnwise::runtime::Runtime;
//!
//! let runtime = Runtime::new()?;
//! let square = |n: u32| runtime.handle().spawn(move || n * n);
//! let tasks = (1..=10).map(square).collect::<Result<Vec<_>, _>>()?;
//! assert_eq!(tasks.into_iter().map(|task| task.join()).sum::<Result<u32, _>>()?, 385);
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! A task that is sent through a [`Handle`] waits in one queue, and starts in order on whichever scheduler is free. So
//! it never waits behind a busy core while another is idle. Once started, a task never changes thread. That is why only
//! its closure and its result need be `Send`. What it starts with [`spawn`](crate::spawn) or [`scope`](crate::scope)
//! stays on its thread too.
//!
//! Tasks on different cores share state through [`sync::shared`](crate::sync::shared) and
//! [`channel::shared`](crate::channel::shared).

mod handle;
mod join;

use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{fmt, io, thread};

use crate::logging::log_or_print;
use crate::scheduler::{
    self, BacklogSender, ClockHold, FlagSet, GaveUp, Nesting, STOP_PATIENCE, WakeFlag, in_task,
    wait_to_end, wait_within,
};
use crate::sys::explain;
use crate::{Builder, RunError, shield, sleep, task};
pub use handle::Handle;
pub use join::{Join, JoinHandle};

const LABEL: &str = "a runtime to end";

/// Threads that each run a scheduler, named `turnwise-0` and so on. [`Builder::start`] makes one with settings.
///
/// Dropping it [cancels](crate#cancellation) every task and waits until all have ended. That parks a task, and blocks
/// a plain thread. So in tokio's async code, end it in `spawn_blocking`. If one of its own tasks drops it, nobody
/// waits. If tasks are left after 5 s, a dump of them is logged.
///
/// A runtime reports no deadlock, since a handle could always cancel the tasks. It does log tasks that wait for each
/// other in a cycle.
pub struct Runtime {
    handle: Handle,
    threads: Vec<thread::JoinHandle<()>>,
    have_all_ended: Arc<WakeFlag>,
    /// `Some` if a server has started this runtime. The server's run then covers it in dumps, counters and the report
    /// of a slow stop.
    nesting: Option<Nesting>,
}

/// Each thread has a share of this until its run is over.
struct SetOnDrop(Arc<WakeFlag>);

impl Drop for SetOnDrop {
    fn drop(&mut self) {
        self.0.set();
    }
}

impl Runtime {
    /// Starts a scheduler for each core that the process may use.
    ///
    /// # Errors
    ///
    /// As [`Builder::start`].
    pub fn new() -> io::Result<Runtime> {
        Builder::new().start(thread::available_parallelism().map_or(1, usize::from))
    }

    /// A handle for spawning tasks on this runtime. It can be cloned and kept.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Refuses new tasks from outside, gives those that it has `grace` to end, and cancels the rest. All have ended
    /// when it returns.
    ///
    /// The runtime's own tasks may spawn until the grace is over. Every spawn that has succeeded runs, if need be as a
    /// cancelled task. [Daemons](crate::task::Builder::daemon) are cancelled once no other task is left on any
    /// scheduler. [Cancelling](crate#cancellation) the caller cuts the grace short. Called by one of the runtime's own
    /// tasks, it returns at once, and the rest happens later.
    #[track_caller]
    pub fn shutdown(self, grace: Duration) {
        if self.handle.0.is_inherited() {
            return;
        }
        self.handle.0.drain();
        if self.handle.0.own_number().is_some() {
            let _ = task::Builder::new().daemon(true).spawn(move || (sleep(grace), self));
        } else {
            let _hold = ClockHold::new();
            let _ = wait_within(&mut FlagSet::new(&self.have_all_ended, LABEL), Some(grace));
        }
    }

    /// Makes the calling scheduler's dumps and counters cover this runtime.
    pub(crate) fn nest_in_current(&mut self) {
        self.nesting = self.handle.0.nest_in_current();
    }

    /// A task that never pauses, or that ignores its errors, would otherwise hang the drop in silence.
    fn warn_if_slow_to_end(&self) {
        let wait =
            || wait_within(&mut FlagSet::new(&self.have_all_ended, LABEL), Some(STOP_PATIENCE));
        if self.nesting.is_none()
            && !scheduler::is_time_virtual()
            && shield(wait) == Err(GaveUp::TimedOut)
        {
            let dump = self.handle.dump();
            log_or_print(format_args!("a runtime still waits for what it has cancelled: {dump}"));
        }
    }

    /// Returns once the new scheduler has joined the backlog.
    fn add_thread(&mut self, builder: Builder, running: Arc<SetOnDrop>) -> io::Result<()> {
        let (number, sender) = (self.threads.len(), self.handle.0.clone());
        let (report, reports) = mpsc::channel();
        let run = move || {
            let _running = running;
            let main = || {
                scheduler::start_watchdog_by_default();
                sender.join_as(number);
                report.send(Ok(()))
            };
            match builder.run(main) {
                Ok(_) => {}
                Err(error @ RunError::Setup(_)) => _ = report.send(Err(error.into())),
                Err(error) => log_or_print(format_args!("as the runtime ended: {error}")),
            }
        };
        let thread = thread::Builder::new().name(format!("turnwise-{number}")).spawn(run);
        self.threads.push(thread.map_err(|error| explain("no thread for a scheduler", error))?);
        reports.recv().map_err(io::Error::other)?
    }
}

impl Builder {
    /// Starts a [`Runtime`] of this many schedulers, each on a new thread and with these settings.
    ///
    /// With [virtual time](Builder::virtual_time), each has a clock of its own.
    ///
    /// ```
    /// let runtime = turnwise::Builder::new().stack_size(256 << 10).start(2)?;
    /// assert_eq!(runtime.handle().stats().schedulers, 2);
    /// # Ok::<(), std::io::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `threads` is zero, or a thread or a scheduler cannot be set up. None is then left running.
    pub fn start(self, threads: usize) -> io::Result<Runtime> {
        if threads == 0 {
            let cause = "a runtime needs at least one thread";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        }
        let handle = Handle(BacklogSender::for_runtime(threads));
        let mut runtime =
            Runtime { handle, threads: Vec::new(), have_all_ended: Arc::default(), nesting: None };
        let running = Arc::new(SetOnDrop(runtime.have_all_ended.clone()));
        let started =
            (0..threads).try_for_each(|_| runtime.add_thread(self.clone(), running.clone()));
        drop(running);
        started.map(|()| runtime)
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        let sender = &self.handle.0;
        if sender.is_inherited() {
            return std::mem::forget(std::mem::take(&mut self.threads));
        }
        sender.shut_down();
        if sender.own_number().is_some() {
            return;
        }
        self.warn_if_slow_to_end();
        if in_task() {
            wait_to_end(&mut FlagSet::new(&self.have_all_ended, LABEL));
        }
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runtime").field("threads", &self.threads.len()).finish_non_exhaustive()
    }
}
