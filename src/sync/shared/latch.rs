//! A flag that is set once, for any number of waiters.

use std::cell::Cell;
use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;
use std::{fmt, io};

use crate::scheduler::{
    self, Event, FlagSet, FlagWatch, GaveUp, Reason, Region, Token, WakeFlag, at_site, in_task,
    needs_task, wait,
};
use crate::select::arms::RecvArm;
use crate::{is_cancelled, scope, task};

const LABEL: &str = "a latch";

/// Starts unset, and once set stays so. Clones are the same latch.
///
/// It also fits a `recv` arm of [`select!`](crate::select), and it is a future that any executor can poll.
///
/// ```
/// use std::time::Duration;
/// use turnwise::{select, sync::shared::Latch};
///
/// let stop = Latch::new();
/// let theirs = stop.clone();
/// std::thread::spawn(move || theirs.set());
/// let has_stopped = turnwise::run(|| select! {
///     recv(stop) => true,
///     sleep(Duration::from_secs(60)) => false,
/// })?;
/// assert!(has_stopped && stop.is_set());
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Default)]
pub struct Latch {
    flag: Arc<WakeFlag>,
    trigger: Option<&'static dyn Trigger>,
    watch: FlagWatch,
}

/// Keeps a latch's state where a signal handler can change it. The latch's own flag is then used only by futures.
pub(crate) trait Trigger: Sync + std::panic::RefUnwindSafe {
    fn set(&self);

    fn is_set(&self) -> bool;

    /// The event of the trigger being set. It fails if the system will not watch for that.
    fn event(&self) -> Box<dyn Event<Output = io::Result<()>> + '_>;

    /// Sees to it that the latch's `flag` is set when this is.
    fn pass_on_to(&'static self, flag: &Arc<WakeFlag>);
}

impl Latch {
    /// A latch that is not set.
    pub fn new() -> Latch {
        Latch::default()
    }

    pub(crate) fn triggered_by(trigger: &'static dyn Trigger) -> Latch {
        Latch { flag: Arc::default(), trigger: Some(trigger), watch: FlagWatch::default() }
    }

    /// Sets it, and wakes all who wait. It never switches tasks.
    pub fn set(&self) {
        self.trigger.map_or_else(|| self.flag.set(), Trigger::set);
    }

    /// Whether it has been set. If so, all that came before the `set` can be seen.
    pub fn is_set(&self) -> bool {
        self.trigger.map_or_else(|| self.flag.is_set(), Trigger::is_set)
    }

    /// Waits until it is set. It fails on [cancellation](crate#cancellation).
    #[track_caller]
    pub fn wait(&self) -> io::Result<()> {
        wait(&mut self.event())?
    }

    /// Runs `work`, and [cancels](crate#cancellation) it once the latch is set. It is
    /// [`time::within`](crate::time::within), with a latch for the deadline.
    ///
    /// With the latch from [`signal::shutdown`](crate::signal::shutdown), this is how a program obeys Ctrl-C.
    ///
    /// ```
    /// use std::time::Duration;
    /// use turnwise::{is_cancelled, sleep, sync::shared::Latch};
    ///
    /// let stop = Latch::new();
    /// let theirs = stop.clone();
    /// std::thread::spawn(move || theirs.set());
    /// let outcome = turnwise::run(|| stop.until_set(|| sleep(Duration::MAX)));
    /// assert!(is_cancelled(&outcome.unwrap_err()));
    /// ```
    ///
    /// # Errors
    ///
    /// An error that [`is_cancelled`](crate::is_cancelled) recognises, exactly when the latch has made a call inside
    /// fail. The result of `work` is then dropped, even if it looks like a success. Work that ends with no such failure
    /// keeps its result. It also fails if the latch cannot be watched, as when no stack can be had.
    ///
    /// # Panics
    ///
    /// Outside a task.
    #[track_caller]
    pub fn until_set<T>(&self, work: impl FnOnce() -> T) -> io::Result<T> {
        if !in_task() {
            needs_task("`Latch::until_set`");
        }
        let (region, failure) = (Region::witness(), Cell::new(None));
        let site = Location::caller();
        let watch = || match at_site(site, || self.wait()) {
            // The watcher is cancelled when the work is over. That must not count as a call that was cut short.
            Err(error) if is_cancelled(&error) => scheduler::take_back_failure(),
            outcome => {
                failure.set(outcome.err());
                region.cancel();
            }
        };
        let value = scope(|scope| {
            if self.is_set() {
                region.cancel();
            } else {
                let watcher = task::Builder::new().name("until_set").daemon(true);
                watcher.spawn_scoped_at(site, scope, watch)?;
            }
            io::Result::Ok(work())
        })?;
        match region.is_blamed() {
            true => Err(failure.take().unwrap_or_else(|| GaveUp::Cancelled.into())),
            false => Ok(value),
        }
    }
}

impl RecvArm for Latch {
    type Output = io::Result<()>;

    fn event(&self) -> impl Event<Output = io::Result<()>> {
        match self.trigger {
            None => LatchSet::Flag(FlagSet::new(&self.flag, LABEL)),
            Some(trigger) => LatchSet::Trigger(trigger.event()),
        }
    }
}

impl Clone for Latch {
    fn clone(&self) -> Latch {
        Latch { flag: self.flag.clone(), trigger: self.trigger, watch: FlagWatch::default() }
    }
}

impl Future for Latch {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let Latch { flag, trigger, watch } = self.get_mut();
        match trigger {
            Some(trigger) if trigger.is_set() => flag.set(),
            Some(trigger) => trigger.pass_on_to(flag),
            None => {}
        }
        watch.poll(flag, LABEL, context)
    }
}

impl IntoFuture for &Latch {
    type Output = ();
    type IntoFuture = Latch;

    fn into_future(self) -> Latch {
        self.clone()
    }
}

impl Drop for Latch {
    fn drop(&mut self) {
        self.watch.end(&self.flag);
    }
}

impl fmt::Debug for Latch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Latch").field("is_set", &self.is_set()).finish()
    }
}

enum LatchSet<'a> {
    Flag(FlagSet<'a>),
    Trigger(Box<dyn Event<Output = io::Result<()>>>),
}

impl Event for LatchSet<'_> {
    type Output = io::Result<()>;

    fn label(&self) -> &'static str {
        match self {
            LatchSet::Flag(event) => event.label(),
            LatchSet::Trigger(event) => event.label(),
        }
    }

    fn attempt(&mut self) -> Option<io::Result<()>> {
        match self {
            LatchSet::Flag(event) => event.attempt().map(Ok),
            LatchSet::Trigger(event) => event.attempt(),
        }
    }

    fn enlist(&mut self, token: Token) {
        match self {
            LatchSet::Flag(event) => event.enlist(token),
            LatchSet::Trigger(event) => event.enlist(token),
        }
    }

    fn delist(&mut self, reason: Reason) -> Option<io::Result<()>> {
        match self {
            LatchSet::Flag(event) => event.delist(reason).map(Ok),
            LatchSet::Trigger(event) => event.delist(reason),
        }
    }

    fn block_thread(&mut self, until: Option<Instant>) -> Option<io::Result<()>> {
        match self {
            LatchSet::Flag(event) => event.block_thread(until).map(Ok),
            LatchSet::Trigger(event) => event.block_thread(until),
        }
    }
}
