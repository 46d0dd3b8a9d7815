//! Wakers that watch descriptors, at most one for each direction.
//!
//! A watcher stands in no line: a future may never be polled again, and must then hold nobody up. An event makes it
//! *due*. Wakers are user code, so the dispatcher calls those that are due once it has let go of the descriptors.
//!
//! A watcher may outlast its descriptor if another thread has closed that. It then gets a needless wake-up.

use std::io;
use std::task::Waker;
use std::time::{Duration, Instant};

use super::{Descriptors, LineKey};
use crate::scheduler::time::ClockHold;
use crate::steps::{self, Progress};
use crate::sys::descriptor::Direction;
use crate::sys::poller::Registrations;

pub(in crate::scheduler) struct Watcher {
    pub waker: Waker,
    pub _hold: Option<ClockHold>,
}

#[derive(Default)]
pub(super) struct Watchers {
    /// By key and direction. It stays empty in a run that has no use for it.
    places: Vec<[Option<Watcher>; 2]>,
    len: usize,
    due: Vec<Watcher>,
}

impl Watchers {
    /// How many are not due yet.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn get(&self, key: LineKey) -> Option<&Watcher> {
        self.places.get(key.descriptor.index())?[key.direction as usize].as_ref()
    }

    #[inline(always)]
    fn take(&mut self, key: LineKey) -> Option<Watcher> {
        let watcher =
            self.places.get_mut(key.descriptor.index())?[key.direction as usize].take()?;
        self.len -= 1;
        Some(watcher)
    }

    /// Returns whether there was one.
    #[inline(always)]
    pub fn make_due(&mut self, key: LineKey) -> bool {
        self.take(key).map(|watcher| self.due.push(watcher)).is_some()
    }

    pub fn has_due(&self) -> bool {
        !self.due.is_empty()
    }

    pub fn shrink_some(&mut self, keys: usize) -> Progress {
        let is_unused = |place: &mut [Option<Watcher>; 2]| place.iter().all(Option::is_none);
        while self.places.len() > keys && self.places.pop_if(is_unused).is_some() {}
        steps::shrink(&mut self.places).then(|| steps::shrink(&mut self.due))
    }
}

impl Descriptors {
    /// Has the poller report the line to a watcher or, with `rest`, has that time do so. Call
    /// [`Descriptors::replace_watcher`] next.
    #[inline]
    pub(in crate::scheduler) fn prepare_watcher(
        &self,
        descriptor: &Registrations,
        direction: Direction,
        rest: Option<Duration>,
    ) -> io::Result<LineKey> {
        let state = &mut *self.state.borrow_mut();
        let key = self.listen(state, descriptor, direction)?;
        if let Some(rest) = rest.filter(|_| !self.spins) {
            self.rest_until(state, key, Instant::now() + rest);
        }
        Ok(key)
    }

    /// Returns the one that was there, for the caller to drop.
    #[inline]
    pub(in crate::scheduler) fn replace_watcher(
        &self,
        key: LineKey,
        watcher: Option<Watcher>,
    ) -> Option<Watcher> {
        let watchers = &mut self.state.borrow_mut().watchers;
        let old = watchers.take(key);
        if watcher.is_some() {
            if watchers.places.len() <= key.descriptor.index() {
                watchers.places.resize_with(key.descriptor.index() + 1, Default::default);
            }
            watchers.places[key.descriptor.index()][key.direction as usize] = watcher;
            watchers.len += 1;
        }
        old
    }

    /// Whether the line's watcher would wake the same task as `waker`. `None` if it has none.
    #[inline]
    pub fn will_wake(&self, key: LineKey, waker: &Waker) -> Option<bool> {
        self.state.borrow().watchers.get(key).map(|it| it.waker.will_wake(waker))
    }

    #[inline(always)]
    pub fn has_due_watchers(&self) -> bool {
        self.state.borrow().watchers.has_due()
    }

    /// Gives each watcher that is due to `call`, oldest first and with nothing borrowed.
    pub(in crate::scheduler) fn serve_due_watchers(&self, call: impl FnMut(Watcher)) {
        let mut due = std::mem::take(&mut self.state.borrow_mut().watchers.due);
        due.drain(..).for_each(call);
        // Only the dispatcher makes watchers due, so there are no new ones.
        self.state.borrow_mut().watchers.due = due;
    }

    /// Takes out every watcher, as the run ends.
    pub(in crate::scheduler) fn take_watchers(&self) -> impl Iterator<Item = Watcher> + use<> {
        std::mem::take(&mut self.state.borrow_mut().watchers).places.into_iter().flatten().flatten()
    }
}
