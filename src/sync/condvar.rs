//! Waiting for a change to data under a mutex.

use std::cell::RefCell;
use std::time::Duration;
use std::{fmt, io};

use super::MutexGuard;
use crate::scheduler::{self, Event, GaveUp, Reason, Ticket, Token, Waiters, wait_within};

/// Lets tasks wait until another has changed the data under a [`Mutex`](super::Mutex).
///
/// There are no spurious wake-ups, and notifications go to waiters in order of arrival. As with std's, a
/// task that takes the lock first may still change the data before the notified one sees it.
///
/// ```
/// use turnwise::sync::{Condvar, Mutex};
///
/// let (ready, changed) = (Mutex::new(false), Condvar::new());
/// turnwise::run(|| turnwise::scope(|scope| {
///     scope.spawn(|| ready.lock().map(|mut ready| {
///         *ready = true;
///         changed.notify_one();
///     }));
///     changed.wait_while(ready.lock()?, |ready| !*ready).map(drop)
/// }))?;
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Default)]
pub struct Condvar {
    /// The waiters, each with a flag that says whether it was woken by `notify_one`.
    waiters: RefCell<Waiters<bool>>,
}

/// Whether a wait on a [`Condvar`] ended because its time ran out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaitTimeoutResult(bool);

impl WaitTimeoutResult {
    /// True if the time ran out.
    pub fn timed_out(&self) -> bool {
        self.0
    }
}

impl Condvar {
    /// A condition variable with no waiters.
    pub const fn new() -> Condvar {
        Condvar { waiters: RefCell::new(Waiters::new()) }
    }

    /// Wakes the longest waiter, if there is one.
    pub fn notify_one(&self) {
        if let Some(singled_out) = self.waiters.borrow_mut().claim_next() {
            *singled_out = true;
        }
    }

    /// Wakes every waiter.
    pub fn notify_all(&self) {
        self.waiters.borrow_mut().claim_all();
    }

    /// Releases the lock, waits for a notification, and takes the lock again.
    ///
    /// # Errors
    ///
    /// Only [cancellation](crate#cancellation). The lock is then released, and a notification that
    /// this waiter had received goes to the next.
    #[track_caller]
    pub fn wait<'a, T: ?Sized>(&self, guard: MutexGuard<'a, T>) -> io::Result<MutexGuard<'a, T>> {
        Ok(self.wait_within(guard, None)?.0)
    }

    /// Calls [`Condvar::wait`] for as long as `condition` holds.
    #[track_caller]
    pub fn wait_while<'a, T: ?Sized>(
        &self,
        mut guard: MutexGuard<'a, T>,
        mut condition: impl FnMut(&mut T) -> bool,
    ) -> io::Result<MutexGuard<'a, T>> {
        while condition(&mut guard) {
            guard = self.wait(guard)?;
        }
        Ok(guard)
    }

    /// As [`Condvar::wait`], but after `limit` it takes the lock again without a notification.
    #[track_caller]
    pub fn wait_timeout<'a, T: ?Sized>(
        &self,
        guard: MutexGuard<'a, T>,
        limit: Duration,
    ) -> io::Result<(MutexGuard<'a, T>, WaitTimeoutResult)> {
        self.wait_within(guard, Some(limit))
    }

    /// As [`Condvar::wait_while`], for no longer than `limit` in all.
    #[track_caller]
    pub fn wait_timeout_while<'a, T: ?Sized>(
        &self,
        mut guard: MutexGuard<'a, T>,
        limit: Duration,
        mut condition: impl FnMut(&mut T) -> bool,
    ) -> io::Result<(MutexGuard<'a, T>, WaitTimeoutResult)> {
        let deadline = scheduler::later(scheduler::now(), limit);
        while condition(&mut guard) {
            match deadline.saturating_duration_since(scheduler::now()) {
                Duration::ZERO => return Ok((guard, WaitTimeoutResult(true))),
                left => guard = self.wait_timeout(guard, left)?.0,
            }
        }
        Ok((guard, WaitTimeoutResult(false)))
    }

    #[track_caller]
    fn wait_within<'a, T: ?Sized>(
        &self,
        guard: MutexGuard<'a, T>,
        limit: Option<Duration>,
    ) -> io::Result<(MutexGuard<'a, T>, WaitTimeoutResult)> {
        let mutex = guard.mutex;
        let outcome = wait_within(
            &mut Notified { condvar: self, guard: Some(guard), ticket: Ticket::default() },
            limit,
        );
        if outcome == Err(GaveUp::Cancelled) {
            return Err(GaveUp::Cancelled.into());
        }
        let guard = mutex.lock().inspect_err(|_| {
            if outcome == Ok(true) {
                self.notify_one();
            }
        })?;
        Ok((guard, WaitTimeoutResult(outcome.is_err())))
    }
}

impl fmt::Debug for Condvar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Condvar").finish_non_exhaustive()
    }
}

struct Notified<'a, 'b, T: ?Sized> {
    condvar: &'a Condvar,
    /// The lock is released only as the task enlists, so that no notification can come in between.
    guard: Option<MutexGuard<'b, T>>,
    ticket: Ticket,
}

impl<T: ?Sized> Event for Notified<'_, '_, T> {
    type Output = bool;

    fn label(&self) -> &'static str {
        "a condition variable"
    }

    fn attempt(&mut self) -> Option<bool> {
        None
    }

    fn enlist(&mut self, token: Token) {
        self.ticket = self.condvar.waiters.borrow_mut().push(token, false);
        self.guard = None;
    }

    fn delist(&mut self, reason: Reason) -> Option<bool> {
        let singled_out = self.condvar.waiters.borrow_mut().remove(self.ticket);
        (reason == Reason::EVENT).then_some(singled_out)
    }
}
