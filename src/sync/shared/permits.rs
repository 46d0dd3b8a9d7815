//! Permits for any thread: the same `Tally` that the local locks use, behind a lock that is held only for a few steps.

use std::io;
use std::time::{Duration, Instant};

use crate::scheduler::{Event, Key, Reason, Sleeper, Token, wait_within};
use crate::sync::tally::Tally;
use crate::sys::sync::{Mutex, MutexGuard, lock};

/// `None` once the waiter has been given its permits.
type Waiter = Option<Sleeper>;

pub(super) struct Permits(Mutex<Tally<Waiter>>);

/// Permits that go back when this is dropped.
pub(super) struct Held<'a>(&'a Permits, usize);

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.0.release(self.1);
    }
}

impl Permits {
    pub const fn new(free: usize) -> Permits {
        Permits(Mutex::new(Tally::new(free)))
    }

    pub fn free(&self) -> usize {
        lock(&self.0).free()
    }

    #[track_caller]
    pub fn acquire(&self, count: usize, label: &'static str) -> io::Result<Held<'_>> {
        self.take(count, label, None).map(|()| Held(self, count))
    }

    pub fn try_acquire(&self, count: usize) -> Option<Held<'_>> {
        self.try_take(count).then(|| Held(self, count))
    }

    /// The event of getting permits that the caller must [`release`](Permits::release).
    #[inline]
    pub fn taking(&self, count: usize, label: &'static str) -> impl Event<Output = ()> {
        Acquiring { permits: self, count, label, key: Key::default() }
    }

    /// Waits for permits that the caller must [`release`](Permits::release).
    #[inline]
    #[track_caller]
    pub fn take(
        &self,
        count: usize,
        label: &'static str,
        limit: Option<Duration>,
    ) -> io::Result<()> {
        Ok(wait_within(&mut self.taking(count, label), limit)?)
    }

    #[inline]
    pub fn try_take(&self, count: usize) -> bool {
        lock(&self.0).try_take(count)
    }

    #[inline]
    pub fn release(&self, count: usize) {
        let mut tally = lock(&self.0);
        tally.add(count);
        if tally.can_serve() {
            self.serve(tally);
        }
    }

    fn serve<'a>(&'a self, mut tally: MutexGuard<'a, Tally<Waiter>>) {
        while let Some(sleeper) = tally.serve_next(|waiter| waiter.take_if(Sleeper::reserve)) {
            let has_more = tally.can_serve();
            // Unlock first, or the woken thread could block on this lock at once.
            drop(tally);
            sleeper.wake();
            if !has_more {
                return;
            }
            tally = lock(&self.0);
        }
    }

    fn enlist(&self, sleeper: Sleeper, count: usize) -> Key {
        let mut tally = lock(&self.0);
        let key = tally.enlist(Some(sleeper), count);
        // Permits may have come back since the attempt.
        self.serve(tally);
        key
    }

    /// Returns whether the waiter has its permits.
    fn delist(&self, key: Key) -> bool {
        let mut tally = lock(&self.0);
        let has_permits = tally.delist(key).is_none();
        self.serve(tally);
        has_permits
    }
}

struct Acquiring<'a> {
    permits: &'a Permits,
    count: usize,
    label: &'static str,
    key: Key,
}

impl Event for Acquiring<'_> {
    type Output = ();

    fn label(&self) -> &'static str {
        self.label
    }

    #[inline]
    fn attempt(&mut self) -> Option<()> {
        self.permits.try_take(self.count).then_some(())
    }

    fn enlist(&mut self, token: Token) {
        self.key = self.permits.enlist(Sleeper::task(token), self.count);
    }

    fn delist(&mut self, _: Reason) -> Option<()> {
        self.permits.delist(self.key).then_some(())
    }

    fn block_thread(&mut self, until: Option<Instant>) -> Option<()> {
        let key = self.permits.enlist(Sleeper::this_thread(), self.count);
        // A thread can wake for no reason, and that must not cost it its place.
        while Sleeper::block_thread(until) && lock(&self.permits.0).waiter(key).is_some() {}
        self.permits.delist(key).then_some(())
    }
}

#[cfg(all(test, turnwise_loom))]
mod models;
