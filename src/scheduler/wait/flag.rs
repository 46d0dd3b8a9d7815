//! A flag that any thread can set, once, and that tasks, threads and futures can wait for.
//!
//! It is set under the lock, and the setter takes the whole line away. So a waiter that holds the lock and finds
//! the flag clear is still in line.

use std::mem;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use super::event::{Event, Stoppable};
use super::poll_budget::PollBudget;
use super::sleeper::Sleeper;
use super::woken::note_pending;
use crate::panics::wake_ignoring_panic;
use crate::scheduler::base::{Key, Queue};
use crate::scheduler::task::{Reason, Token, claim};
use crate::sys::sync::atomic::AtomicBool;
use crate::sys::sync::atomic::Ordering::{Acquire, Release};
use crate::sys::sync::{Mutex, lock};

#[derive(Default)]
pub struct WakeFlag {
    is_set: AtomicBool,
    waiters: Mutex<Queue<Waiter>>,
}

/// Using or dropping a waker is user code, so neither is done under the lock.
enum Waiter {
    Sleeper(Sleeper),
    Future(Waker),
}

impl WakeFlag {
    pub fn set(&self) {
        let mut line = {
            let mut waiters = lock(&self.waiters);
            self.is_set.store(true, Release);
            mem::take(&mut *waiters)
        };
        while let Some(waiter) = line.pop() {
            match waiter {
                Waiter::Sleeper(sleeper) => sleeper.wake(),
                Waiter::Future(waker) => wake_ignoring_panic(waker),
            }
        }
    }

    #[inline]
    pub fn is_set(&self) -> bool {
        self.is_set.load(Acquire)
    }

    /// Joins the line, or replaces the waiter at `place`. Returns the one that is not in line: `waiter` itself if the
    /// flag is set.
    fn enlist(&self, waiter: Waiter, place: &mut Option<Key>) -> Option<Waiter> {
        let mut waiters = lock(&self.waiters);
        match *place {
            _ if self.is_set() => return Some(waiter),
            Some(key) => return Some(mem::replace(waiters.get(key), waiter)),
            None => *place = Some(waiters.push(waiter)),
        }
        None
    }

    fn delist(&self, place: &mut Option<Key>) -> Option<Waiter> {
        let key = place.take().filter(|_| !self.is_set())?;
        let mut waiters = lock(&self.waiters);
        (!self.is_set()).then(|| waiters.remove(key))
    }
}

/// The event of a [`WakeFlag`] being set.
pub struct FlagSet<'a> {
    flag: &'a WakeFlag,
    label: &'static str,
    place: Option<Key>,
}

impl<'a> FlagSet<'a> {
    pub fn new(flag: &'a WakeFlag, label: &'static str) -> Self {
        FlagSet { flag, label, place: None }
    }
}

impl Event for FlagSet<'_> {
    type Output = ();

    fn label(&self) -> &'static str {
        self.label
    }

    fn attempt(&mut self) -> Option<()> {
        self.flag.is_set().then_some(())
    }

    fn enlist(&mut self, token: Token) {
        if self.flag.enlist(Waiter::Sleeper(Sleeper::task(token)), &mut self.place).is_some() {
            claim(token);
        }
    }

    fn delist(&mut self, _: Reason) -> Option<()> {
        self.flag.delist(&mut self.place);
        None
    }

    fn block_thread(&mut self, until: Option<Instant>) -> Option<()> {
        self.flag.enlist(Waiter::Sleeper(Sleeper::this_thread()), &mut self.place);
        while !self.flag.is_set() && Sleeper::block_thread(until) {}
        self.delist(Reason::EVENT)
    }
}

/// Whoever waits for it in this way has asked the work to stop already.
impl Stoppable for FlagSet<'_> {
    fn ask_to_stop(&mut self) {}
}

/// A future's wait for a flag. Its owner must [`end`](FlagWatch::end) it.
#[derive(Default)]
pub struct FlagWatch {
    place: Option<Key>,
    budget: PollBudget,
}

impl FlagWatch {
    pub fn poll(
        &mut self,
        flag: &WakeFlag,
        label: &'static str,
        context: &Context<'_>,
    ) -> Poll<()> {
        if !flag.is_set() {
            flag.enlist(Waiter::Future(context.waker().clone()), &mut self.place);
            if !flag.is_set() {
                note_pending(label, None);
                return Poll::Pending;
            }
        }
        self.budget.take(context, 1)
    }

    pub fn end(&mut self, flag: &WakeFlag) {
        flag.delist(&mut self.place);
    }
}

#[cfg(all(test, turnwise_loom))]
mod models;
