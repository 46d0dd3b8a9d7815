//! A future's wait on one direction of one descriptor. It leaves its waker among the scheduler's watchers.

use std::io;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::descriptors::{Descriptors, WaitingLine, with_descriptors};
use super::watchers::Watcher;
use crate::scheduler::task::{Inbox, Mail, needs_task, with_owner_of, with_tasks};
use crate::scheduler::time::ClockHold;
use crate::scheduler::wait::{note_new_wait, note_pending};
use crate::sys::buffers::ReadAhead;
use crate::sys::poller::LineKey;

/// Keeps a waker with whichever scheduler has last polled its future, and may be dropped on any thread.
///
/// A line has at most one. Drop it before the descriptor.
#[derive(Default)]
pub struct Watch {
    /// Where it has last waited. This is kept between waits, as the next is nearly always in the same place.
    home: Option<(Arc<Inbox>, LineKey)>,
    /// Whether its waker may still be there.
    is_set: bool,
}

/// What has become of a [`Watch`] since it was last set.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WatchState {
    /// There has been no event, and the next will go to the caller's waker.
    WillWake,
    Woken,
    Unset,
}

impl Watch {
    /// A watch that is set for another waker, or in another scheduler, is taken back. That is user code.
    #[inline]
    pub fn check(&mut self, waker: &Waker, label: &'static str) -> WatchState {
        let Some((home, key)) = self.home.as_ref().filter(|_| self.is_set) else {
            return WatchState::Unset;
        };
        let will_wake = |it: &mut Descriptors| Some(it.watchers.get(*key)?.waker.will_wake(waker));
        match at_home(home, will_wake) {
            Some(Some(true)) => {
                note_pending(label, None);
                WatchState::WillWake
            }
            Some(None) => WatchState::Woken,
            _ => {
                self.unset();
                WatchState::Unset
            }
        }
    }

    /// Call this when a call has succeeded after [`Watch::check`].
    #[inline]
    pub fn forget_event(&mut self) {
        self.is_set = false;
    }

    /// Has the next event on `line` go to `waker`, and the dispatcher then `read_ahead`. With `back_off`, it is woken after that pause instead.
    ///
    /// It fails if the poller refuses the descriptor, and panics outside a run.
    #[inline]
    pub fn set(
        &mut self,
        line: WaitingLine<'_>,
        (waker, read_ahead): (Waker, Option<ReadAhead>),
        (label, holds_clock): (&'static str, bool),
        back_off: Option<Duration>,
    ) -> io::Result<()> {
        let listen = |descriptors: &mut Descriptors| {
            let key = descriptors.listen(line)?;
            if let Some(pause) = back_off.filter(|_| !descriptors.spins) {
                descriptors.back_off(key, pause);
            }
            io::Result::Ok(key)
        };
        let Some(key) = with_descriptors(listen).transpose()? else {
            needs_task(&format!("a future that waits for {label}"))
        };
        with_tasks(|tasks| {
            if !self.home.as_ref().is_some_and(|(home, _)| Arc::ptr_eq(home, &tasks.inbox)) {
                self.home = Some((tasks.inbox.clone(), key));
            }
        });
        note_new_wait(&waker, label);
        self.is_set = true;
        let watcher =
            Watcher { waker, read_ahead, _hold: holds_clock.then(ClockHold::new).flatten() };
        with_descriptors(|descriptors| descriptors.watchers.insert(key, watcher));
        Ok(())
    }

    /// Takes the waker back, if it is still there. That is user code.
    #[inline]
    pub fn unset(&mut self) {
        if std::mem::take(&mut self.is_set)
            && let Some((home, key)) = &self.home
            && at_home(home, |descriptors| descriptors.watchers.take(*key)).is_none()
        {
            home.post(Mail::WakeWatcher(*key));
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.unset();
    }
}

/// `None` unless the caller is in the scheduler that has this `inbox`.
#[inline]
fn at_home<T>(inbox: &Inbox, work: impl FnOnce(&mut Descriptors) -> T) -> Option<T> {
    with_owner_of(inbox, |_| with_descriptors(work))?
}
