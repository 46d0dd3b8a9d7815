//! The wakers of futures that wait on descriptors, at most one for each direction.
//!
//! Such a *watcher* does not queue with the tasks: a future may never be polled again, and must then hold nobody up. An event
//! makes it *due*. Wakers are user code, so the dispatcher calls those that are due once nothing is borrowed.
//!
//! A watcher may outlast its descriptor if another thread has closed that. It then gets a needless wake-up.

use std::collections::VecDeque;
use std::task::Waker;

use crate::scheduler::time::ClockHold;
use crate::steps::{self, Progress};
use crate::sys::buffers::ReadAhead;
use crate::sys::poller::LineKey;

pub(super) struct Watcher {
    pub waker: Waker,
    pub read_ahead: Option<ReadAhead>,
    pub _hold: Option<ClockHold>,
}

#[derive(Default)]
pub(super) struct Watchers {
    /// By key and direction. It stays empty in a run that has no use for it.
    places: Vec<[Option<Watcher>; 2]>,
    len: usize,
    due: VecDeque<Watcher>,
}

impl Watchers {
    /// How many are not due yet.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn get(&self, key: LineKey) -> Option<&Watcher> {
        self.places.get(key.descriptor.index())?[key.direction as usize].as_ref()
    }

    /// Returns the one that was there, for the caller to drop.
    #[inline]
    pub fn insert(&mut self, key: LineKey, watcher: Watcher) -> Option<Watcher> {
        if self.places.len() <= key.descriptor.index() {
            self.places.resize_with(key.descriptor.index() + 1, Default::default);
        }
        let old = self.places[key.descriptor.index()][key.direction as usize].replace(watcher);
        self.len += usize::from(old.is_none());
        old
    }

    #[inline]
    pub fn take(&mut self, key: LineKey) -> Option<Watcher> {
        let watcher =
            self.places.get_mut(key.descriptor.index())?[key.direction as usize].take()?;
        self.len -= 1;
        Some(watcher)
    }

    /// Does nothing if the line has no watcher.
    #[inline]
    pub fn make_due(&mut self, key: LineKey) {
        if let Some(watcher) = self.take(key) {
            self.due.push_back(watcher);
        }
    }

    pub fn has_due(&self) -> bool {
        !self.due.is_empty()
    }

    #[inline]
    pub fn take_oldest_due(&mut self) -> Option<Watcher> {
        self.due.pop_front()
    }

    pub fn into_wakers(self) -> impl Iterator<Item = Waker> {
        self.places.into_iter().flatten().flatten().map(|watcher| watcher.waker)
    }

    /// Frees some of the capacity that has been unused since a peak. No descriptor's key is as high as `keys`.
    pub fn shrink_some(&mut self, keys: usize) -> Progress {
        let is_unused = |place: &mut [Option<Watcher>; 2]| place.iter().all(Option::is_none);
        while self.places.len() > keys && self.places.pop_if(is_unused).is_some() {}
        steps::shrink(&mut self.places).then(|| steps::shrink(&mut self.due))
    }
}
