//! A future's wait on one direction of one descriptor.

use std::io;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::WaitingLine;
use super::descriptors::{LineKey, Watcher};
use super::inbox::{Inbox, Mail};
use crate::scheduler::current;
use crate::scheduler::time::ClockHold;
use crate::scheduler::wait::woken::note_pending;

/// Keeps a waker with whichever scheduler has last polled its future, and may be dropped on any thread.
///
/// A line has at most one. Drop it before the descriptor.
#[derive(Default)]
pub(crate) struct Watch {
    /// Where it has last waited. This is kept between waits, as the next is nearly always in the same place.
    home: Option<(Arc<Inbox>, LineKey)>,
    /// Whether its waker may still be there.
    is_set: bool,
}

/// What has become of a [`Watch`] since it was last set.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WatchState {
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
        match current::with_owner_of(home, |it| it.descriptors.will_wake(*key, waker)) {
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

    /// Has the next event on `line` go to `waker`. With `rest`, it is woken after that time instead.
    ///
    /// It fails if the poller refuses the descriptor, and panics outside a run.
    #[inline]
    pub fn set(
        &mut self,
        line: WaitingLine<'_>,
        waker: Waker,
        (label, holds_clock): (&'static str, bool),
        rest: Option<Duration>,
    ) -> io::Result<()> {
        let prepared = current::with_scheduler(|it| {
            let key = it.descriptors.prepare_watcher(line.descriptor, line.direction, rest)?;
            if !self.home.as_ref().is_some_and(|(home, _)| Arc::ptr_eq(home, &it.inbox)) {
                self.home = Some((it.inbox.clone(), key));
            }
            io::Result::Ok(key)
        });
        let Some(key) = prepared.transpose()? else {
            current::needs_task(&format!("a future that waits for {label}"))
        };
        self.is_set = true;
        note_pending(label, None);
        let watcher = Watcher { waker, _hold: holds_clock.then(ClockHold::new).flatten() };
        current::with_scheduler(|it| it.descriptors.replace_watcher(key, Some(watcher)));
        Ok(())
    }

    /// Takes the waker back, if it is still there. That is user code.
    #[inline]
    pub fn unset(&mut self) {
        if let (true, Some((home, key))) = (std::mem::take(&mut self.is_set), &self.home)
            && current::with_owner_of(home, |it| it.descriptors.replace_watcher(*key, None))
                .is_none()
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
