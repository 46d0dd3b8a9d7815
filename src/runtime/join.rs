//! A task's handle that any thread can use.

use std::panic::RefUnwindSafe;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};
use std::{fmt, io, mem};

use crate::JoinError;
use crate::panics::catch;
use crate::scheduler::{
    self, BacklogSender, ClockHold, Event, FlagSet, FlagWatch, GaveUp, Reason, RemoteTask, Token,
    WakeFlag, Work,
};
use crate::select::arms::FinishedArm;
use crate::sys::lock;
use crate::task::{job, unjoined};

const LABEL: &str = "a task to end";

/// A little more than a virtual machine takes to wake an idle core. A short task has ended by then.
/// It is for the benchmark row `cores-spawn-one`.
const WATCH_BEFORE_BLOCKING: Duration = Duration::from_micros(25);

/// A task from [`Handle::spawn`](super::Handle::spawn). Dropping the handle lets the task run on.
///
/// Tasks on any core can use it, and so can plain threads, which it blocks. Async code on any executor should `.await`
/// it in place of `join`. It also fits a `finished` arm of [`select!`](crate::select). A [virtual
/// clock](crate::Builder::virtual_time) stands still during a wait for another runtime's task, as it does for
/// `unblock`, but not for an `.await`.
///
/// ```
/// use std::time::Duration;
///
/// let runtime = turnwise::runtime::Runtime::new()?;
/// let task = runtime.handle().spawn(|| turnwise::sleep(Duration::MAX))?;
/// task.cancel();
/// assert!(turnwise::is_cancelled(&task.join()?.unwrap_err()));
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct JoinHandle<T> {
    shared: Arc<Shared<T, dyn Send + Sync + RefUnwindSafe>>,
    /// While this exists, a plain run knows that the task may yet be cancelled, and reports no deadlock.
    sent_by: BacklogSender,
}

struct Shared<T, W: ?Sized> {
    stage: Mutex<Stage<T>>,
    has_ended: WakeFlag,
    /// The closure, until the task starts. The handle never looks at it.
    work: W,
}

enum Stage<T> {
    Queued {
        is_cancelled: bool,
    },
    Started(RemoteTask),
    /// `None` once it has been joined.
    Ended(Option<Result<T, JoinError>>),
}

impl<T: Send, F: FnOnce() -> T + Send> Work for Shared<T, Mutex<Option<F>>> {
    fn run(self: Arc<Self>) {
        let before = mem::replace(&mut *lock(&self.stage), Stage::Started(RemoteTask::current()));
        if let Stage::Queued { is_cancelled: true } = before {
            RemoteTask::current().cancel();
        }
        let take_work = || lock(&self.work).take().expect("a task runs once");
        let outcome = job::conclude(catch(|| take_work()()));
        *lock(&self.stage) = Stage::Ended(Some(outcome));
        self.has_ended.set();
        // If the handle is gone, this drops the result.
        job::run_unjoined(|| drop(self));
    }
}

impl<T: Send + 'static> JoinHandle<T> {
    /// Returns the handle, and the work to send to a scheduler.
    pub(super) fn new(
        sent_by: BacklogSender,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> (Self, Arc<dyn Work>) {
        let (stage, work) =
            (Mutex::new(Stage::Queued { is_cancelled: false }), Mutex::new(Some(work)));
        let shared = Arc::new(Shared { stage, has_ended: WakeFlag::default(), work });
        (JoinHandle { shared: shared.clone(), sent_by }, shared)
    }
}

impl<T> JoinHandle<T> {
    /// Waits for the task to end, and returns its result.
    ///
    /// # Errors
    ///
    /// If the task panicked, or if the *caller* is [cancelled](crate#cancellation) first, which lets the task run on.
    /// Joining a task that has ended never fails that way.
    #[track_caller]
    pub fn join(self) -> Result<T, JoinError> {
        self.wait_for_end().map_err(|_| JoinError::Cancelled)?;
        self.take_outcome()
    }

    /// Waits for the task to end, and keeps the handle.
    ///
    /// # Errors
    ///
    /// If the caller is [cancelled](crate#cancellation) first.
    #[track_caller]
    pub fn wait(&self) -> io::Result<()> {
        Ok(self.wait_for_end()?)
    }

    /// [Cancels](crate#cancellation) the task and its scoped children, without waiting.
    ///
    /// A task that has not started still runs. One on another thread hears of it only after its current turn.
    pub fn cancel(&self) {
        if self.sent_by.is_inherited() {
            return;
        }
        match &mut *lock(&self.shared.stage) {
            Stage::Queued { is_cancelled } => *is_cancelled = true,
            Stage::Started(task) => task.cancel(),
            Stage::Ended(_) => {}
        }
    }

    /// Whether the task has ended, so that `join` would not wait.
    pub fn is_finished(&self) -> bool {
        self.shared.has_ended.is_set()
    }

    #[track_caller]
    fn wait_for_end(&self) -> Result<(), GaveUp> {
        if self.is_finished() {
            scheduler::spend_budget();
            return Ok(());
        }
        scheduler::wait_unless_done(&mut self.event(), || self.is_finished())
    }

    fn take_outcome(&self) -> Result<T, JoinError> {
        let stage = mem::replace(&mut *lock(&self.shared.stage), Stage::Ended(None));
        let Stage::Ended(Some(outcome)) = stage else { panic!("a task is joined once") };
        if let Err(JoinError::Panicked(panic)) = &outcome
            && self.sent_by.own_number().is_some()
        {
            unjoined::forget(panic.task().id);
        }
        outcome
    }
}

impl<T> FinishedArm for JoinHandle<T> {
    fn event(&self) -> impl Event<Output = ()> {
        let is_elsewhere = self.sent_by.own_number().is_none();
        TaskEnd { flag: FlagSet::new(&self.shared.has_ended, LABEL), is_elsewhere, hold: None }
    }
}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinHandle").field("finished", &self.is_finished()).finish()
    }
}

/// The event of a task ending.
struct TaskEnd<'a> {
    flag: FlagSet<'a>,
    /// Whether the task is on another runtime. Only then is the waiter's virtual clock held, since otherwise the task
    /// may need that clock to move.
    is_elsewhere: bool,
    hold: Option<ClockHold>,
}

impl Event for TaskEnd<'_> {
    type Output = ();

    fn label(&self) -> &'static str {
        LABEL
    }

    fn attempt(&mut self) -> Option<()> {
        self.flag.attempt()
    }

    fn enlist(&mut self, token: Token) {
        self.hold = self.is_elsewhere.then(ClockHold::new).flatten();
        self.flag.enlist(token);
    }

    fn delist(&mut self, reason: Reason) -> Option<()> {
        self.hold = None;
        self.flag.delist(reason)
    }

    fn block_thread(&mut self, until: Option<Instant>) -> Option<()> {
        if !self.is_elsewhere && scheduler::in_host() {
            scheduler::needs_task(&format!("waiting for {LABEL}"));
        }
        let start = Instant::now();
        while start.elapsed() < WATCH_BEFORE_BLOCKING {
            if let ended @ Some(()) = self.attempt() {
                return ended;
            }
            std::hint::spin_loop();
        }
        self.flag.block_thread(until)
    }
}

/// What a [`JoinHandle`] becomes when it is awaited. Dropping it lets the task run on.
///
/// It gives the task's result, or [`JoinError::Panicked`].
#[must_use = "a future does nothing until it is awaited"]
pub struct Join<T> {
    task: JoinHandle<T>,
    watch: FlagWatch,
}

impl<T> Join<T> {
    /// As [`JoinHandle::cancel`].
    pub fn cancel(&self) {
        self.task.cancel();
    }

    /// As [`JoinHandle::is_finished`].
    pub fn is_finished(&self) -> bool {
        self.task.is_finished()
    }
}

impl<T> IntoFuture for JoinHandle<T> {
    type Output = Result<T, JoinError>;
    type IntoFuture = Join<T>;

    fn into_future(self) -> Join<T> {
        Join { task: self, watch: FlagWatch::default() }
    }
}

impl<T> Future for Join<T> {
    type Output = Result<T, JoinError>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Join { task, watch } = self.get_mut();
        if scheduler::in_host() && !task.is_finished() && task.sent_by.own_number().is_some() {
            scheduler::refuse_endless_block(context.waker(), LABEL);
        }
        watch.poll(&task.shared.has_ended, LABEL, context).map(|()| task.take_outcome())
    }
}

impl<T> Drop for Join<T> {
    fn drop(&mut self) {
        self.watch.end(&self.task.shared.has_ended);
    }
}

impl<T> fmt::Debug for Join<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Join").field("finished", &self.is_finished()).finish()
    }
}
