//! A count of permits with a fair queue: the core of every lock.
//!
//! Permits change hands at the moment a waiter is claimed. Whenever the queue is not empty, its first
//! waiter wants more than are free.

use std::cell::{Cell, OnceCell, RefCell};
use std::io;
use std::rc::Rc;
use std::time::Duration;

use crate::scheduler::task::Group;
use crate::scheduler::wait::{self, Event, Key, Queue, Reason, Token, wait_within};

pub(super) struct Permits {
    free: Cell<usize>,
    /// Each with the number that it wants.
    waiters: RefCell<Queue<(Token, usize)>>,
    /// The tasks that took the permits. A semaphore keeps no such list: anyone can add permits to it, so
    /// a wait on one is never part of a cycle.
    holders: Option<OnceCell<Rc<Group>>>,
}

/// Permits that go back when this is dropped.
pub(super) struct Held<'a> {
    permits: &'a Permits,
    pub count: usize,
    /// The taker's key among the holders.
    holder: Option<Key>,
}

impl Permits {
    pub const fn for_lock(free: usize) -> Permits {
        Permits {
            free: Cell::new(free),
            waiters: RefCell::new(Queue::new()),
            holders: Some(OnceCell::new()),
        }
    }

    pub const fn for_semaphore(free: usize) -> Permits {
        Permits { free: Cell::new(free), waiters: RefCell::new(Queue::new()), holders: None }
    }

    pub fn free(&self) -> usize {
        self.free.get()
    }

    #[inline]
    #[track_caller]
    pub fn acquire(&self, count: usize, label: &'static str) -> io::Result<Held<'_>> {
        self.acquire_within(count, label, None)
    }

    #[inline(always)]
    #[track_caller]
    pub fn acquire_within(
        &self,
        count: usize,
        label: &'static str,
        limit: Option<Duration>,
    ) -> io::Result<Held<'_>> {
        wait_within(&mut Acquiring { permits: self, count, label, key: Key::default() }, limit)?;
        Ok(self.held(count))
    }

    pub fn try_acquire(&self, count: usize) -> Option<Held<'_>> {
        self.try_take(count).then(|| self.held(count))
    }

    #[inline]
    fn try_take(&self, count: usize) -> bool {
        let available = self.waiters.borrow().is_empty() && count <= self.free.get();
        if available {
            self.free.update(|free| free - count);
        }
        available
    }

    fn holders(&self) -> Option<&Rc<Group>> {
        Some(self.holders.as_ref()?.get_or_init(|| Rc::new(Group::of_lock_holders())))
    }

    fn held(&self, count: usize) -> Held<'_> {
        let holder = self.holders().and_then(|group| wait::join_group(group));
        Held { permits: self, count, holder }
    }

    pub fn release(&self, count: usize) {
        self.free.update(|free| free.saturating_add(count));
        let mut waiters = self.waiters.borrow_mut();
        while let Some(&mut (token, wanted)) =
            waiters.first().filter(|(_, n)| *n <= self.free.get())
        {
            waiters.serve();
            if wait::claim(token) {
                self.free.update(|free| free - wanted);
            }
        }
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
        self.key = self.permits.waiters.borrow_mut().push((token, self.count));
        if let Some(holders) = self.permits.holders() {
            wait::note_blocked_by(holders, token);
        }
    }

    fn delist(&mut self, reason: Reason) -> Option<()> {
        self.permits.waiters.borrow_mut().remove(self.key);
        wait::note_unblocked();
        // A waiter that gives up may have stood before others who want fewer.
        self.permits.release(0);
        (reason == Reason::EVENT).then_some(())
    }
}
