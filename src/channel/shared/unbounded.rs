//! The buffer of an unbounded shared channel: quick while it is short, and able to give its memory back when it has
//! been long.
//!
//! A lock-free queue is made of small blocks, which the allocator keeps after they are freed. So once that queue is long,
//! further values *spill* into one large list, which shrinks as it drains. They move on to the queue in batches.
//!
//! Every value in the queue is older than those in the list. `has_spilled` is true exactly while the list has any, and
//! changes only under the list's lock.

use std::collections::VecDeque;

use crate::steps;
use crate::sys::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sys::sync::atomic::{AtomicBool, AtomicUsize};
use crate::sys::sync::{Mutex, SegQueue, lock};

const IS_MODEL: bool = cfg!(all(test, turnwise_loom));

/// The queue's length is read once in so many pushes, as that takes a cache line from the receivers. It is also
/// the length from which values spill.
const LONG: usize = if IS_MODEL { 1 } else { 4096 };

/// How many values move on at a time.
const BATCH: usize = if IS_MODEL { 1 } else { 256 };

pub(super) struct Unbounded<T> {
    queue: SegQueue<T>,
    has_spilled: AtomicBool,
    senders: ForSenders<T>,
}

/// What senders write to, on cache lines of its own.
#[repr(align(128))]
struct ForSenders<T> {
    /// Senders that race may miss a count, which only puts off a reading of the length.
    pushes: AtomicUsize,
    list: Mutex<VecDeque<T>>,
}

impl<T> Unbounded<T> {
    pub fn new() -> Self {
        let senders = ForSenders { pushes: AtomicUsize::new(0), list: Mutex::default() };
        Unbounded { queue: SegQueue::new(), has_spilled: AtomicBool::new(false), senders }
    }

    #[inline]
    pub fn push(&self, value: T) {
        let pushes = self.senders.pushes.load(Relaxed).wrapping_add(1);
        self.senders.pushes.store(pushes, Relaxed);
        let is_long = || pushes.is_multiple_of(LONG) && self.queue.len() >= LONG;
        if self.has_spilled.load(Acquire) || is_long() {
            self.spill(value);
        } else {
            self.queue.push(value);
        }
    }

    #[inline(never)]
    fn spill(&self, value: T) {
        let mut list = lock(&self.senders.list);
        if list.is_empty() {
            self.has_spilled.store(true, Release);
        }
        list.push_back(value);
    }

    #[inline]
    pub fn pop(&self) -> Option<T> {
        // The flag is read on both sides of the pop, as values may move on to the queue or begin to spill meanwhile.
        let had_spilled = self.has_spilled.load(Acquire);
        self.queue.pop().or_else(|| {
            (had_spilled || self.has_spilled.load(Acquire)).then(|| self.pop_spilled())?
        })
    }

    #[inline(never)]
    fn pop_spilled(&self) -> Option<T> {
        let mut list = lock(&self.senders.list);
        // Another receiver may just have moved a batch.
        if let Some(value) = self.queue.pop() {
            return Some(value);
        }
        let first = list.pop_front();
        let count = list.len().min(BATCH);
        list.drain(..count).for_each(|value| self.queue.push(value));
        steps::halve_if_sparse(&mut *list);
        if list.is_empty() {
            *list = VecDeque::new();
            self.has_spilled.store(false, Release);
        }
        first
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        !self.has_spilled.load(Acquire) && self.queue.is_empty()
    }

    pub fn len(&self) -> usize {
        let list = self.has_spilled.load(Acquire).then(|| lock(&self.senders.list));
        self.queue.len() + list.as_ref().map_or(0, |list| list.len())
    }
}

#[cfg(all(test, turnwise_loom))]
mod models;
