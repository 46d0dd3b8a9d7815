//! Timers in a binary heap that knows where each one sits, so a removed timer leaves nothing behind.
//!
//! Timers with equal times fire in the order in which they were set. New ones wait unsorted behind
//! the heap until the dispatcher asks for the next, as most are removed before that.

use std::rc::Rc;
use std::time::{Duration, Instant};

use slab::Slab;

use super::token::Token;
use super::tree::Node;

/// How late a timer in a crowd may be. Waking the thread costs as much as firing a hundred timers.
const SLACK: Duration = Duration::from_millis(1);

pub(crate) enum Action {
    Wake(Token),
    Cancel(Rc<Node>),
}

/// Names one timer, and none that is set after it has gone.
#[derive(Clone, Copy)]
pub(crate) struct TimerKey {
    slot: usize,
    serial: u64,
}

#[derive(Clone, Copy)]
struct Entry {
    at: Instant,
    key: TimerKey,
}

impl Entry {
    #[inline]
    fn precedes(&self, other: &Entry) -> bool {
        (self.at, self.key.serial) < (other.at, other.key.serial)
    }
}

#[derive(Default)]
pub(crate) struct Timers {
    heap: Vec<Entry>,
    /// How many entries at the front are in heap order.
    sorted: usize,
    /// Each timer's index in the heap, and its action.
    slots: Slab<(usize, Action)>,
    last_serial: u64,
}

impl Timers {
    pub fn len(&self) -> usize {
        self.heap.len()
    }

    pub fn next(&mut self) -> Option<Instant> {
        while let Some(&entry) = self.heap.get(self.sorted) {
            self.sift_up(self.sorted, entry);
            self.sorted += 1;
        }
        self.heap.first().map(|entry| entry.at)
    }

    /// When the thread should wake: at the next timer, or a little later if several follow closely.
    pub fn next_batch(&mut self) -> Option<Instant> {
        let first = self.next()?;
        let close = self.heap.iter().take(7).filter(|entry| entry.at < first + SLACK);
        let is_crowded = close.filter(|entry| entry.at > first).count() >= 3;
        Some(if is_crowded { first + SLACK } else { first })
    }

    #[inline(always)]
    pub fn set(&mut self, at: Instant, action: Action) -> TimerKey {
        self.last_serial += 1;
        let slot = self.slots.insert((self.heap.len(), action));
        let key = TimerKey { slot, serial: self.last_serial };
        self.heap.push(Entry { at, key });
        key
    }

    /// Does nothing if the timer has fired.
    #[inline(always)]
    pub fn remove(&mut self, key: TimerKey) {
        if let Some(&(index, _)) = self.slots.get(key.slot)
            && self.heap[index].key.serial == key.serial
        {
            self.remove_at(index);
        }
    }

    pub fn pop_due(&mut self, now: Instant) -> Option<Action> {
        (self.next()? <= now).then(|| self.remove_at(0))
    }

    pub fn shrink(&mut self) {
        self.heap.shrink_to_fit();
        self.slots.shrink_to_fit();
    }

    #[inline(always)]
    fn remove_at(&mut self, index: usize) -> Action {
        let slot = self.heap[index].key.slot;
        let gap = if index < self.sorted { self.close_gap(index) } else { index };
        self.heap.swap_remove(gap);
        if let Some(moved) = self.heap.get(gap) {
            self.slots[moved.key.slot].0 = gap;
        }
        self.slots.remove(slot).1
    }

    /// Fills `index` with the heap's last entry, and returns the place that this leaves free.
    fn close_gap(&mut self, mut index: usize) -> usize {
        self.sorted -= 1;
        if index < self.sorted {
            // That entry nearly always belongs at the bottom, so the gap goes all the way down.
            while let Some(left) = self.heap[..self.sorted].get(2 * index + 1) {
                let right = self.heap[..self.sorted].get(2 * index + 2);
                let child = 2 * index + 1 + usize::from(right.is_some_and(|r| r.precedes(left)));
                self.put(index, self.heap[child]);
                index = child;
            }
            self.sift_up(index, self.heap[self.sorted]);
        }
        self.sorted
    }

    #[inline]
    fn sift_up(&mut self, mut index: usize, entry: Entry) {
        while index > 0 && entry.precedes(&self.heap[(index - 1) / 2]) {
            self.put(index, self.heap[(index - 1) / 2]);
            index = (index - 1) / 2;
        }
        self.put(index, entry);
    }

    #[inline]
    fn put(&mut self, index: usize, entry: Entry) {
        self.heap[index] = entry;
        self.slots[entry.key.slot].0 = index;
    }
}
