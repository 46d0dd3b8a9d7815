//! A count of permits with a fair queue: the core of every lock.
//!
//! Permits change hands at the moment a waiter is claimed. Whenever the queue is not empty, its first
//! waiter wants more than are free.

use std::cell::{Cell, OnceCell, RefCell};
use std::io;
use std::rc::Rc;

use crate::scheduler::current;
use crate::scheduler::cycles::{Blocker, Group};
use crate::scheduler::queue::{Key, Waiters};
use crate::scheduler::token::{Reason, Token};
use crate::scheduler::wait::{Event, wait};

pub(super) struct Permits {
    free: Cell<usize>,
    /// Each with the number that it wants.
    waiters: RefCell<Waiters<usize>>,
    /// Who took the permits. A semaphore has none: anyone can add to it, so it closes no cycle.
    holders: Option<OnceCell<Rc<Group>>>,
}

/// Permits that go back when this is dropped.
pub(super) struct Held<'a> {
    permits: &'a Permits,
    pub count: usize,
    holder: Option<usize>,
}

impl Permits {
    pub const fn for_lock(free: usize) -> Permits {
        Permits {
            free: Cell::new(free),
            waiters: RefCell::new(Waiters::new()),
            holders: Some(OnceCell::new()),
        }
    }

    pub const fn for_semaphore(free: usize) -> Permits {
        Permits { free: Cell::new(free), waiters: RefCell::new(Waiters::new()), holders: None }
    }

    pub fn free(&self) -> usize {
        self.free.get()
    }

    #[inline]
    #[track_caller]
    pub fn acquire(&self, count: usize, label: &'static str) -> io::Result<Held<'_>> {
        wait(&mut Acquiring { permits: self, count, label, key: Key::default() })?;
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
        Some(self.holders.as_ref()?.get_or_init(Rc::default))
    }

    fn held(&self, count: usize) -> Held<'_> {
        let holder = self.holders().and_then(|group| current::with_task(|_, task| group.add(task)));
        Held { permits: self, count, holder }
    }

    pub fn release(&self, count: usize) {
        self.free.update(|free| free.saturating_add(count));
        let mut waiters = self.waiters.borrow_mut();
        while let Some(&(token, wanted)) =
            { waiters.iter().next() }.filter(|(_, n)| *n <= self.free.get())
        {
            waiters.serve();
            if token.claim() {
                self.free.update(|free| free - wanted);
            }
        }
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
            Blocker::Group(holders.clone()).set(token);
        }
    }

    fn delist(&mut self, reason: Reason) -> Option<()> {
        self.permits.waiters.borrow_mut().remove(self.key);
        Blocker::clear_group();
        // A waiter that gives up may have stood before others who want fewer.
        self.permits.release(0);
        (reason == Reason::EVENT).then_some(())
    }
}
