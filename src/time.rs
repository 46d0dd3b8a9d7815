//! Sleeping, timeouts and intervals.
//!
//! All of them go by [`now`], which is virtual under
//! [`Builder::virtual_time`](crate::Builder::virtual_time). A duration of more than a hundred years
//! counts as a hundred years.

use std::time::{Duration, Instant};
use std::{error, fmt, io};

use crate::scheduler::{self, Alarm, Event, GaveUp, Map, later, wait};
use crate::select::arms::TickArm;

/// The scheduler's time. Outside [`run`](crate::run) it is `Instant::now()`.
///
/// Measure with `now() - start`: `Instant::elapsed` does not know of virtual time.
#[inline]
pub fn now() -> Instant {
    scheduler::now()
}

/// Parks the task for at least `duration`. Even a zero duration lets other tasks run.
///
/// ```
/// # use std::time::{Duration, Instant};
/// let start = Instant::now();
/// turnwise::run(|| turnwise::sleep(Duration::from_millis(5)))?;
/// assert!(start.elapsed() >= Duration::from_millis(5));
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// # Errors
///
/// Only [cancellation](crate#cancellation).
#[inline]
#[track_caller]
pub fn sleep(duration: Duration) -> io::Result<()> {
    Ok(wait(&mut Alarm::after(duration))?)
}

/// Parks the task until `deadline`. See [`sleep`].
#[track_caller]
pub fn sleep_until(deadline: Instant) -> io::Result<()> {
    Ok(wait(&mut Alarm::at(deadline))?)
}

/// Runs `work`, and [cancels](crate#cancellation) it once `limit` has passed.
///
/// The result is "timed out" exactly when this deadline has made a call inside fail, even if `work` then returns `Ok`.
/// Work that ends late with no such failure keeps its result. To keep a part of the work, put it in a variable outside
/// the closure.
///
/// The calls inside see plain cancellation, so an inner loop that retries on `TimedOut` cannot outlive an outer
/// deadline. The new error replaces the old one whole, so add context outside.
///
/// ```
/// use std::{io, time::Duration};
/// use turnwise::{sleep, timeout};
///
/// let result = turnwise::run(|| timeout(Duration::from_millis(1), || sleep(Duration::MAX)));
/// assert_eq!(result.unwrap_err().kind(), io::ErrorKind::TimedOut);
/// ```
///
/// # Panics
///
/// Outside a task.
#[inline(always)]
#[track_caller]
pub fn timeout<T, E: TimeoutError>(
    limit: Duration,
    work: impl FnOnce() -> Result<T, E>,
) -> Result<T, E> {
    timeout_at(later(now(), limit), work)
}

/// Runs `work`, and cancels it at `deadline`. See [`timeout`].
#[inline(always)]
#[track_caller]
pub fn timeout_at<T, E: TimeoutError>(
    deadline: Instant,
    work: impl FnOnce() -> Result<T, E>,
) -> Result<T, E> {
    match scheduler::cancel_at(deadline, work) {
        (result, false) => result,
        (Ok(_unfinished), true) => Err(E::elapsed()),
        (Err(error), true) => Err(error.timed_out()),
    }
}

/// As [`timeout`], for work with any result, such as a library's own error type.
///
/// ```
/// use std::time::Duration;
/// use turnwise::{sleep, time};
///
/// let ask = || sleep(Duration::MAX).map_err(|_| "a library's error");
/// assert!(turnwise::run(|| time::within(Duration::from_millis(1), ask)).is_err());
/// ```
///
/// # Errors
///
/// [`Elapsed`], exactly when this deadline has made a call inside fail. The result of `work` is then dropped, even
/// if it looks like a success. Work that ends late without such a failure keeps its result.
///
/// # Panics
///
/// Outside a task.
#[inline]
#[track_caller]
pub fn within<T>(limit: Duration, work: impl FnOnce() -> T) -> Result<T, Elapsed> {
    let (value, has_expired) = scheduler::cancel_at(later(now(), limit), work);
    if has_expired { Err(Elapsed(())) } else { Ok(value) }
}

/// The time until the nearest deadline that can cancel the caller, for passing on to a server or a library.
///
/// It is zero once that deadline has passed. It is `None` if there is none: outside any [`timeout`] and [`within`], or
/// behind a [`shield`](crate::shield). A scope's children have their caller's deadlines.
///
/// ```
/// use std::time::Duration;
/// use turnwise::{Builder, time};
///
/// let limit = Duration::from_secs(5);
/// let left = Builder::new().virtual_time().run(|| time::within(limit, time::remaining))?;
/// assert_eq!(left?, Some(limit));
/// # Ok::<(), std::io::Error>(())
/// ```
pub fn remaining() -> Option<Duration> {
    scheduler::time_until_timeout()
}

/// The error of [`within`]. It converts into an `io::Error` of the kind `TimedOut`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Elapsed(());

impl fmt::Display for Elapsed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("timed out")
    }
}

impl error::Error for Elapsed {}

impl From<Elapsed> for io::Error {
    fn from(_: Elapsed) -> io::Error {
        GaveUp::TimedOut.into()
    }
}

/// An error that [`timeout`] can turn into "timed out".
///
/// Every type that converts from `io::Error` is one, and so are the channel and join errors. For any other
/// type, use [`within`].
pub trait TimeoutError {
    /// The error to return in place of an `Ok`, if a deadline has cut the work short.
    fn elapsed() -> Self;

    /// The error to return in place of `self`, which a deadline has caused.
    fn timed_out(self) -> Self;
}

impl<E: From<io::Error>> TimeoutError for E {
    fn elapsed() -> E {
        io::Error::from(GaveUp::TimedOut).into()
    }

    fn timed_out(self) -> E {
        E::elapsed()
    }
}

/// Ticks at a steady rate, however long the work between ticks takes.
///
/// A late tick comes at once. Any further ticks that were missed are skipped, not made up.
///
/// ```
/// use std::time::Duration;
/// use turnwise::time::Interval;
///
/// turnwise::run(|| {
///     let mut interval = Interval::new(Duration::from_millis(2));
///     let (first, second) = (interval.tick()?, interval.tick()?);
///     assert!(second - first >= Duration::from_millis(2));
///     Ok::<(), std::io::Error>(())
/// })?;
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Interval {
    next: Instant,
    period: Duration,
}

impl Interval {
    /// An interval whose first tick is one `period` from now.
    pub fn new(period: Duration) -> Interval {
        Interval { next: later(now(), period), period }
    }

    /// When the next tick is due.
    pub fn due(&self) -> Instant {
        self.next
    }

    /// Waits for the next tick, and returns the time for which it was planned. It is an arm of
    /// [`select!`](crate::select) too.
    ///
    /// # Errors
    ///
    /// Only [cancellation](crate#cancellation), which leaves the tick for the next call.
    #[track_caller]
    pub fn tick(&mut self) -> io::Result<Instant> {
        sleep_until(self.next).map(|()| self.take_tick())
    }

    fn take_tick(&mut self) -> Instant {
        let (planned, now) = (self.next, now());
        let late = (now - planned).as_nanos().checked_rem(self.period.as_nanos()).unwrap_or(0);
        self.next = later(now - Duration::from_nanos(late as u64), self.period);
        planned
    }
}

impl TickArm for Interval {
    fn event(&mut self) -> impl Event<Output = Instant> {
        Map(Alarm::at(self.next).ready_if_due(), |()| self.take_tick())
    }
}
