//! A timer that calls a waker.

use std::sync::Arc;
use std::task::Waker;
use std::time::Instant;

use super::action::Action;
use super::timers::TimerKey;
use crate::scheduler::current;
use crate::scheduler::driver::inbox::{Inbox, Mail};
use crate::scheduler::wait::woken::note_pending;

/// It is set in one scheduler, and may be dropped on any thread.
pub(crate) struct WakerTimer {
    deadline: Instant,
    key: TimerKey,
    home: Arc<Inbox>,
}

/// What the caller can tell of a [`WakerTimer`] without reading the clock.
pub(crate) enum TimerState {
    Fired,
    WillWake,
    /// It is set for another waker, or in another scheduler.
    Elsewhere,
}

const LABEL: &str = "a timer";

impl WakerTimer {
    /// `None` outside a run.
    #[inline]
    pub fn set(deadline: Instant, waker: Waker) -> Option<WakerTimer> {
        note_pending(LABEL, None);
        current::with_scheduler(|it| {
            let key = it.timers.set(deadline, Action::Call(waker));
            WakerTimer { deadline, key, home: it.inbox.clone() }
        })
    }

    #[inline]
    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    /// Gives its waker to a new timer. `None` if it has fired, or is in another scheduler.
    pub fn move_to(&self, deadline: Instant) -> Option<WakerTimer> {
        current::with_owner_of(&self.home, |it| {
            let key = it.timers.set(deadline, it.timers.take(self.key, self.deadline)?);
            Some(WakerTimer { deadline, key, home: self.home.clone() })
        })?
    }

    #[inline]
    pub fn state(&self, waker: &Waker) -> TimerState {
        let will_wake = |action: &Action| matches!(action, Action::Call(it) if it.will_wake(waker));
        let look = |it: &super::Scheduler| it.timers.look(self.key, self.deadline, will_wake);
        match current::with_owner_of(&self.home, look) {
            Some(None) => TimerState::Fired,
            Some(Some(true)) => {
                note_pending(LABEL, None);
                TimerState::WillWake
            }
            _ => TimerState::Elsewhere,
        }
    }
}

impl Drop for WakerTimer {
    #[inline]
    fn drop(&mut self) {
        let WakerTimer { deadline, key, ref home } = *self;
        if current::with_owner_of(home, |it| it.timers.take(key, deadline)).is_none() {
            home.post(Mail::FireTimer(key, deadline));
        }
    }
}
