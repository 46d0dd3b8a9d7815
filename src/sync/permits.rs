//! Permits for the tasks of one thread: the core of every local lock.

use std::cell::{OnceCell, RefCell};
use std::io;
use std::rc::Rc;
use std::time::Duration;

use super::tally::Tally;
use crate::scheduler::{self, Event, Group, Key, Reason, Token, wait_within};

pub(super) struct Permits {
    tally: RefCell<Tally<Token>>,
    /// The tasks that took the permits. A semaphore keeps no such list: anyone can add permits to it, so
    /// a wait on one is never part of a cycle.
    holders: Option<OnceCell<Rc<Group>>>,
}

/// A lock's permits, which go back when this is dropped.
pub(super) struct Held<'a> {
    permits: &'a Permits,
    count: usize,
    /// The taker's key among the holders.
    holder: Option<Key>,
}

impl Permits {
    pub const fn new(free: usize) -> Permits {
        Permits { tally: RefCell::new(Tally::new(free)), holders: None }
    }

    pub const fn for_lock(free: usize) -> Permits {
        Permits { tally: RefCell::new(Tally::new(free)), holders: Some(OnceCell::new()) }
    }

    pub fn free(&self) -> usize {
        self.tally.borrow().free()
    }

    #[inline]
    #[track_caller]
    pub fn acquire(&self, count: usize, label: &'static str) -> io::Result<Held<'_>> {
        self.take(count, label, None).map(|()| self.held(count))
    }

    pub fn try_acquire(&self, count: usize) -> Option<Held<'_>> {
        self.try_take(count).then(|| self.held(count))
    }

    /// Waits for permits that the caller must [`release`](Permits::release).
    #[inline(always)]
    #[track_caller]
    pub fn take(
        &self,
        count: usize,
        label: &'static str,
        limit: Option<Duration>,
    ) -> io::Result<()> {
        Ok(wait_within(&mut Acquiring { permits: self, count, label, key: Key::default() }, limit)?)
    }

    #[inline]
    pub fn try_take(&self, count: usize) -> bool {
        self.tally.borrow_mut().try_take(count)
    }

    fn holders(&self) -> Option<&Rc<Group>> {
        Some(self.holders.as_ref()?.get_or_init(|| Rc::new(Group::of_lock_holders())))
    }

    fn held(&self, count: usize) -> Held<'_> {
        let holder = self.holders().and_then(|group| scheduler::join_group(group));
        Held { permits: self, count, holder }
    }

    pub fn release(&self, count: usize) {
        let mut tally = self.tally.borrow_mut();
        tally.add(count);
        while tally.serve_next(|token| scheduler::claim(*token).then_some(())).is_some() {}
    }
}

impl Held<'_> {
    /// Gives back all but `count`.
    pub fn keep(&mut self, count: usize) {
        self.permits.release(std::mem::replace(&mut self.count, count) - count);
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        if let Some((group, key)) = self.permits.holders().zip(self.holder) {
            group.remove(key);
        }
        self.permits.release(self.count);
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
        self.key = self.permits.tally.borrow_mut().enlist(token, self.count);
        if let Some(holders) = self.permits.holders() {
            scheduler::note_blocked_by(holders, token);
        }
    }

    fn delist(&mut self, reason: Reason) -> Option<()> {
        self.permits.tally.borrow_mut().delist(self.key);
        scheduler::note_unblocked();
        self.permits.release(0);
        (reason == Reason::EVENT).then_some(())
    }
}
