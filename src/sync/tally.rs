//! A count of permits and the line for them: the rule of fairness that every lock here follows.
//!
//! Permits change hands at the moment a waiter is claimed. Once all who can be served have been, the first in
//! line wants more than are free.

use crate::scheduler::{Key, Queue};

/// `W` is how a waiter is woken.
pub(super) struct Tally<W> {
    free: usize,
    /// The waiters, each with the number of permits that it wants.
    waiters: Queue<(W, usize)>,
}

impl<W> Tally<W> {
    pub const fn new(free: usize) -> Tally<W> {
        Tally { free, waiters: Queue::new() }
    }

    pub fn free(&self) -> usize {
        self.free
    }

    /// Takes `count` permits, unless that would overtake a waiter.
    #[inline]
    pub fn try_take(&mut self, count: usize) -> bool {
        let is_available = self.waiters.is_empty() && count <= self.free;
        if is_available {
            self.free -= count;
        }
        is_available
    }

    /// The caller must serve the line after this.
    #[inline]
    pub fn add(&mut self, count: usize) {
        self.free = self.free.saturating_add(count);
    }

    pub fn enlist(&mut self, waiter: W, wanted: usize) -> Key {
        self.waiters.push((waiter, wanted))
    }

    pub fn waiter(&mut self, key: Key) -> &mut W {
        &mut self.waiters.get(key).0
    }

    /// The caller must serve the line after this: a waiter that gives up may have stood before others who want fewer.
    pub fn delist(&mut self, key: Key) -> W {
        self.waiters.remove(key).0
    }

    #[inline]
    pub fn can_serve(&mut self) -> bool {
        self.waiters.first().is_some_and(|(_, wanted)| *wanted <= self.free)
    }

    /// Finds the first waiter that `claim` succeeds on, gives it the permits that it wants, and returns the result of
    /// `claim`. Waiters that `claim` fails on have stopped waiting, and leave the line with nothing.
    #[inline]
    pub fn serve_next<T>(&mut self, mut claim: impl FnMut(&mut W) -> Option<T>) -> Option<T> {
        while self.can_serve() {
            let (waiter, wanted) = self.waiters.serve()?;
            if let Some(claimed) = claim(waiter) {
                self.free -= *wanted;
                return Some(claimed);
            }
        }
        None
    }
}
