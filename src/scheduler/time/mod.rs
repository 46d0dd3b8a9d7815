//! A scheduler's clock and its timers. A timer that is due hands its [`Action`] to the dispatcher.

mod clock;

use std::cell::Cell;
use std::rc::Rc;
use std::task::Waker;
use std::time::Instant;

use super::base::current::{self, Current};
use super::base::{Settings, Timers, later};
use super::task::{Node, Slot, Token, in_task};
use clock::Clock;

thread_local! {
    static TIME: Current<Time> = const { Current::none() };
}

pub struct Time {
    pub clock: Clock,
    pub timers: Timers<Action>,
    /// No timer for a later time has fired.
    pub latest_fired: Cell<Option<Instant>>,
}

/// What a timer does when its time comes.
pub enum Action {
    /// Ends a sleep, or a wait that has a limit of its own.
    Wake(Token),
    /// Ends a future's sleep. Waking it and dropping it are user code.
    Call(Waker),
    /// Cancels the code inside a task's lazy timeout, which has no node yet.
    TimeOut(Slot),
    /// Cancels the code inside a timeout that has a node.
    Cancel(Rc<Node>),
}

impl Time {
    pub fn new(settings: &Settings) -> Time {
        let clock = Clock::new(settings.virtual_time, settings.hold_limit);
        Time { clock, timers: Timers::default(), latest_fired: Cell::new(None) }
    }

    pub fn set_current(this: Option<&'static Time>) {
        current::set(&TIME, this);
    }
}

/// Calls `work` if this thread is inside a run. It must call no user code.
#[inline]
pub fn with_time<T>(work: impl FnOnce(&Time) -> T) -> Option<T> {
    current::with(&TIME, work)
}

/// The current scheduler's time, or the system's if there is none.
#[inline]
pub fn now() -> Instant {
    with_time(|time| time.clock.now()).unwrap_or_else(Instant::now)
}

/// The time that the caller's own waits go by. A blocked thread goes by the system's, even if it is a host's.
pub fn now_for_waits() -> Instant {
    if in_task() { now() } else { Instant::now() }
}

pub fn is_time_virtual() -> bool {
    with_time(|time| time.clock.is_virtual()) == Some(true)
}

/// The real time that is as far off as `deadline` is on the scheduler's clock.
#[cold]
pub fn to_real_time(deadline: Instant) -> Instant {
    if is_time_virtual() { later(Instant::now(), deadline - now()) } else { deadline }
}

#[cold]
pub fn from_real_time(deadline: Instant) -> Instant {
    if is_time_virtual() { later(now(), deadline - Instant::now()) } else { deadline }
}

/// Keeps a virtual clock still, for a bounded real time, while a task awaits real work.
///
/// It must not be held across user code, which could carry it into another run.
pub struct ClockHold(());

impl ClockHold {
    /// `None` if there is no virtual clock to hold.
    pub fn new() -> Option<ClockHold> {
        let is_held = in_task() && with_time(|time| time.clock.hold())?;
        is_held.then(|| ClockHold(()))
    }
}

impl Drop for ClockHold {
    fn drop(&mut self) {
        with_time(|time| time.clock.release());
    }
}
