//! Time: reading the clock, firing timers, and timeouts.
//!
//! A timeout that strikes passes through three places:
//!
//! 1. Here, [`cancel_at`] runs the work inside a [`Timeout`]. When the time comes, [`fire_timers`] cancels the
//!    timeout's node.
//! 2. In `cancel/mod.rs`, `cancel_node` marks the tasks below the node and ends their waits.
//! 3. In `wait/mod.rs`, each wait then fails, and has `cancel/mod.rs` blame the node.
//!
//! Back here, [`cancel_at`] finds its node blamed, and its caller reports "timed out".

pub(super) mod action;
pub(crate) mod alarm;
pub(super) mod clock;
pub(crate) mod peers;
pub(super) mod timers;
pub(crate) mod waker_timer;

use std::task::Waker;
use std::time::Instant;

use super::cancel::timeout::{self, Timeout};
use super::{Scheduler, current, warm_up};
use action::Action;
pub(crate) use clock::later;
pub(crate) use timeout::remaining;

/// More loads than this do not overlap.
const WAKERS_PER_BATCH: usize = 32;

/// Runs `work`, and cancels it at `deadline`. Also returns whether that made a call inside fail.
#[inline(always)]
#[track_caller]
pub(crate) fn cancel_at<T>(deadline: Instant, work: impl FnOnce() -> T) -> (T, bool) {
    let Some(timeout) = Timeout::begin(deadline) else { current::needs_task("a timeout") };
    (work(), timeout.end())
}

/// Fires every timer that is due at `now`, earliest first. Wakers go to `call`, with nothing borrowed.
pub(super) fn fire_timers(scheduler: &Scheduler, now: Instant, mut call: impl FnMut(Waker)) {
    let mut next = scheduler.timers.pop_due(now);
    while let Some(action) = next {
        match action {
            Action::Wake(token) => drop(scheduler.tasks.claim(token)),
            Action::TimeOut(slot) => timeout::strike_bare(scheduler, slot),
            Action::Cancel(node) => timeout::strike(&node),
            Action::Call(waker) => {
                next = fire_wakers(scheduler, now, waker, &mut call);
                continue;
            }
        }
        next = scheduler.timers.pop_due(now);
    }
}

/// Fires `first` and some of the wakers that are due after it. Returns the next action that is due.
#[inline(never)]
fn fire_wakers(
    scheduler: &Scheduler,
    now: Instant,
    first: Waker,
    call: impl FnMut(Waker),
) -> Option<Action> {
    let (mut batch, mut next) = ([const { None }; WAKERS_PER_BATCH], Some(Action::Call(first)));
    for place in &mut batch {
        let Some(Action::Call(waker)) = next else { break };
        super::wait::waker::prefetch(&waker);
        (*place, next) = (Some(waker), scheduler.timers.pop_due(now));
    }
    warm_up::before_waking(&scheduler.tasks, batch.iter().map_while(Option::as_ref));
    batch.into_iter().flatten().for_each(call);
    next
}

/// The current scheduler's time, or the system's if there is none.
#[inline]
pub(crate) fn now() -> Instant {
    current::with_scheduler(|scheduler| scheduler.clock.now()).unwrap_or_else(Instant::now)
}

pub(crate) fn is_virtual() -> bool {
    current::with_scheduler(|scheduler| scheduler.clock.is_virtual()) == Some(true)
}

/// Keeps a virtual clock still, for a bounded real time, while a task awaits real work.
///
/// It must not be held across user code, which could carry it into another run.
pub(crate) struct ClockHold(());

impl ClockHold {
    /// `None` if there is no virtual clock to hold.
    pub fn new() -> Option<ClockHold> {
        current::with_task(|scheduler, _| scheduler.clock.hold().then(|| ClockHold(())))?
    }
}

impl Drop for ClockHold {
    fn drop(&mut self) {
        current::with_scheduler(|scheduler| scheduler.clock.release());
    }
}
