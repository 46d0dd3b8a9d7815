//! A timer that calls a waker.

use std::sync::Arc;
use std::task::Waker;
use std::time::Instant;

use super::host_futures::note_new_wait;
use super::woken::note_pending;
use crate::scheduler::base::TimerKey;
use crate::scheduler::task::{Inbox, Mail, Tasks, with_owner_of, with_tasks};
use crate::scheduler::time::{Action, Time, with_time};

/// The timer is set in one scheduler, and may be dropped on any thread.
pub struct WakerTimer {
    deadline: Instant,
    key: TimerKey,
    home: Arc<Inbox>,
}

/// What the caller can tell of a [`WakerTimer`] without reading the clock.
pub enum TimerState {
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
        note_new_wait(&waker, LABEL);
        let home = with_tasks(|tasks| tasks.inbox.clone())?;
        let key = with_time(|time| time.timers.set(deadline, Action::Call(waker)))?;
        Some(WakerTimer { deadline, key, home })
    }

    /// `None` unless the caller is in the scheduler that has this timer.
    #[inline]
    fn at_home<T>(&self, work: impl FnOnce(&Time) -> T) -> Option<T> {
        with_owner_of(&self.home, |_| with_time(work))?
    }

    #[inline]
    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    #[inline]
    pub fn is_later_than_any_fired(&self) -> bool {
        self.at_home(|time| time.latest_fired.get() < Some(self.deadline)) == Some(true)
    }

    /// Gives its waker to a new timer. `None` if it has fired, or is in another scheduler.
    pub fn move_to(&self, deadline: Instant) -> Option<WakerTimer> {
        self.at_home(|time| {
            let key = time.timers.set(deadline, time.timers.take(self.key, self.deadline)?);
            with_tasks(Tasks::tell_host);
            Some(WakerTimer { deadline, key, home: self.home.clone() })
        })?
    }

    #[inline]
    pub fn state(&self, waker: &Waker) -> TimerState {
        let will_wake = |action: &Action| matches!(action, Action::Call(it) if it.will_wake(waker));
        match self.at_home(|time| time.timers.look(self.key, self.deadline, will_wake)) {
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
        if self.at_home(|time| time.timers.take(self.key, self.deadline)).is_none() {
            self.home.post(Mail::FireTimer(self.key, self.deadline));
        }
    }
}
