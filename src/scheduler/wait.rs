//! The one way to block: a wait on an [`Event`].
//!
//! A wait spends budget and checks for cancellation, attempts the operation, enlists a token and
//! parks. The first claim on the token decides how it ends. An event either hands its result over
//! with the claim, or only hints, and then the task gets one more attempt.

use std::panic::Location;
use std::time::{Duration, Instant};
use std::{error, fmt, io, thread};

use super::alarm::Alarm;
use super::tasks::{Site, Task};
use super::token::{Reason, Token};
use super::{Scheduler, cancel, current};
use crate::sys::fibre::{self, Pause};

/// What a task may spend in one turn on calls that succeed at once: 128 on channels and locks, or
/// 16 system calls. Either takes far less than a millisecond, and far more than a yield.
pub(super) const BUDGET: u8 = 128;

/// The cost of an attempt that is a system call.
pub(crate) const SYSTEM_CALL: u8 = 8;

/// Something that a task can wait for. Only `attempt` may run user code.
///
/// It is `pub` for the sake of `select!`, but no path to it is.
pub trait Event {
    type Output;

    /// Completes "waits for ..." in a dump.
    fn label(&self) -> &'static str;

    /// The share of the budget that an attempt takes.
    #[inline(always)]
    fn cost(&self) -> u8 {
        1
    }

    /// Does the operation if that needs no waiting.
    fn attempt(&mut self) -> Option<Self::Output>;

    /// Arranges for `token` to be claimed. It may claim it at once.
    fn enlist(&mut self, token: Token);

    /// Undoes `enlist`, and returns the result if the claim handed one over.
    fn delist(&mut self, reason: Reason) -> Option<Self::Output>;

    /// Outside a task: blocks the thread until another attempt is worthwhile, or `until`.
    #[track_caller]
    fn block_thread(&mut self, _until: Option<Instant>) -> Option<Self::Output> {
        current::needs_task(&format!("waiting for {}", self.label()))
    }
}

/// Why a wait gave up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GaveUp {
    /// The task is cancelled, or is unwinding and so cannot park.
    Cancelled,
    TimedOut,
}

/// Inside the `io::Error` of a cancelled call.
#[derive(Debug)]
pub(crate) struct Cancelled;

impl fmt::Display for Cancelled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("cancelled")
    }
}

impl error::Error for Cancelled {}

impl From<GaveUp> for io::Error {
    #[cold]
    fn from(cause: GaveUp) -> io::Error {
        match cause {
            // Not `Interrupted` or `WouldBlock`: std, rustls and tungstenite retry those.
            GaveUp::Cancelled => io::Error::other(Cancelled),
            GaveUp::TimedOut => io::ErrorKind::TimedOut.into(),
        }
    }
}

#[inline(always)]
#[track_caller]
pub(crate) fn wait<E: Event>(event: &mut E) -> Result<E::Output, GaveUp> {
    wait_against(event, None)
}

/// Waits for `event`, and for no longer than `limit`. The event is always attempted first.
#[inline(always)]
#[track_caller]
pub(crate) fn wait_within<E: Event>(
    event: &mut E,
    limit: Option<Duration>,
) -> Result<E::Output, GaveUp> {
    wait_against(event, limit.map(Alarm::after).as_mut())
}

/// The timer comes by reference, as the compiler then drops all trace of it from a plain wait.
#[inline(always)]
#[track_caller]
fn wait_against<E: Event>(
    event: &mut E,
    mut timer: Option<&mut Alarm>,
) -> Result<E::Output, GaveUp> {
    let site = Location::caller();
    checkpoint(event.cost())?;
    loop {
        if let Some(output) = event.attempt() {
            return Ok(output);
        }
        if timer.as_mut().is_some_and(|timer| timer.attempt().is_some()) {
            return Err(GaveUp::TimedOut);
        }
        // The task is looked up afresh: an attempt may have moved a coroutine to another one.
        let parked = current::with_task(
            #[inline(always)]
            |scheduler, task| {
                if task.cancelled.get() | thread::panicking() {
                    refuse_to_park(scheduler, task)?;
                }
                match park(scheduler, task, event, timer.as_deref_mut(), site) {
                    (Some(output), _) => Ok(Some(output)),
                    (None, Reason::CANCELLED) => Err(cancelled(task)),
                    (None, Reason::TIMED_OUT) => Err(GaveUp::TimedOut),
                    (None, _) => Ok(None),
                }
            },
        );
        let handed_over = match parked {
            Some(outcome) => outcome?,
            None => event.block_thread(timer.as_deref_mut().map(Alarm::deadline)),
        };
        if let Some(output) = handed_over {
            return Ok(output);
        }
    }
}

/// Waits for `event` whatever happens: cancelled or not, unwinding or not.
#[track_caller]
pub(crate) fn wait_regardless(event: &mut impl Event<Output = ()>) {
    let site = Location::caller();
    while event.attempt().is_none() {
        current::with_task(|scheduler, task| {
            scheduler.foreign_panic.set(thread::panicking());
            park(scheduler, task, event, None, site)
        })
        .unwrap_or_else(|| current::needs_task("the end of a scope"));
    }
}

#[inline(always)]
fn park<E: Event>(
    scheduler: &Scheduler,
    task: &Task,
    event: &mut E,
    mut timer: Option<&mut Alarm>,
    site: Site,
) -> (Option<E::Output>, Reason) {
    let token = scheduler.open_wait(task);
    task.waits_for.set((event.label(), site));
    event.enlist(token);
    if let Some(timer) = &mut timer {
        timer.enlist(token.because(Reason::TIMED_OUT));
    }
    fibre::pause(Pause::Parked);
    let reason = task.reason.get();
    if let Some(timer) = timer {
        timer.delist(reason);
    }
    (event.delist(reason), reason)
}

#[cold]
fn refuse_to_park(scheduler: &Scheduler, task: &Task) -> Result<(), GaveUp> {
    match task.cancelled.get() || is_unwinding(scheduler) {
        true => Err(cancelled(task)),
        false => Ok(()),
    }
}

#[cold]
fn cancelled(task: &Task) -> GaveUp {
    task.strike();
    GaveUp::Cancelled
}

/// `thread::panicking()` is per thread, so a task that switched while it unwinds would poison the
/// std locks of others.
#[inline(always)]
fn is_unwinding(scheduler: &Scheduler) -> bool {
    thread::panicking() && !scheduler.foreign_panic.get()
}

/// Whether `thread::panicking()` may speak of another task than the caller.
#[cold]
pub(crate) fn is_panic_foreign() -> bool {
    current::with_scheduler(|scheduler| scheduler.foreign_panic.get()) == Some(true)
}

/// Whether the caller is a task that is free to park.
#[inline]
pub(crate) fn can_park() -> bool {
    current::with_task(|scheduler, _| !is_unwinding(scheduler)) == Some(true)
}

/// Spends `cost`, yields if the budget is gone, and fails if the caller is cancelled.
#[inline(always)]
pub(crate) fn checkpoint(cost: u8) -> Result<(), GaveUp> {
    let passed = current::with_task(
        #[inline(always)]
        |_, task| spend(task, cost) & !task.cancelled.get(),
    );
    if passed == Some(true) { Ok(()) } else { slow_checkpoint() }
}

#[inline(always)]
fn spend(task: &Task, cost: u8) -> bool {
    let (left, overdrawn) = task.budget.get().overflowing_sub(cost);
    task.budget.set(left);
    !overdrawn
}

/// A cancelled call yields too, so that a loop which ignores errors cannot freeze the rest.
#[cold]
fn slow_checkpoint() -> Result<(), GaveUp> {
    let verdict = current::with_task(|scheduler, task| {
        give_way(scheduler);
        if task.cancelled.get() { Err(cancelled(task)) } else { Ok(()) }
    });
    verdict.unwrap_or_else(|| match cancel::is_cancelled_outside() {
        true => Err(GaveUp::Cancelled),
        false => Ok(()),
    })
}

#[cold]
fn give_way(scheduler: &Scheduler) {
    if !is_unwinding(scheduler) {
        scheduler.pacer.hurry();
        fibre::pause(Pause::Yielded);
    }
}

/// Spends budget for a call that succeeds even when the caller is cancelled.
#[inline(always)]
pub(crate) fn spend_budget() {
    current::with_task(
        #[inline(always)]
        |scheduler, task| {
            if !spend(task, 1) {
                give_way(scheduler);
            }
        },
    );
}

/// Goes to the back of the run list. `None` outside a task.
#[inline(always)]
pub(crate) fn yield_now() -> Option<Result<(), GaveUp>> {
    current::with_task(
        #[inline(always)]
        |scheduler, task| {
            if is_unwinding(scheduler) {
                return Err(GaveUp::Cancelled);
            }
            fibre::pause(Pause::Yielded);
            if task.cancelled.get() { Err(cancelled(task)) } else { Ok(()) }
        },
    )
}

/// Runs a call that is made of several waits, so that dumps show its caller's line for them all.
#[track_caller]
pub(crate) fn on_behalf_of_caller<T>(call: impl FnOnce() -> T) -> T {
    struct Reset;
    impl Drop for Reset {
        fn drop(&mut self) {
            current::with_task(|_, task| task.extras().caller.set(None));
        }
    }
    let site = Location::caller();
    let _outermost = current::with_task(|_, task| {
        let caller = &task.extras().caller;
        caller.get().is_none().then(|| {
            caller.set(Some(site));
            Reset
        })
    });
    call()
}
