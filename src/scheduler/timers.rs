//! Timers in a binary heap that knows where each one sits, so a removed timer leaves nothing behind.
//!
//! Timers with equal times fire in the order in which they were set.

use std::rc::Rc;
use std::time::Instant;

use slab::Slab;

use super::token::Token;
use super::tree::Node;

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
    /// Each timer's index in the heap, and its action.
    slots: Slab<(usize, Action)>,
    last_serial: u64,
}

impl Timers {
    pub fn len(&self) -> usize {
        self.heap.len()
    }

    #[inline]
    pub fn next(&self) -> Option<Instant> {
        self.heap.first().map(|entry| entry.at)
    }

    #[inline]
    pub fn set(&mut self, at: Instant, action: Action) -> TimerKey {
        self.last_serial += 1;
        let index = self.heap.len();
        let key = TimerKey { slot: self.slots.insert((index, action)), serial: self.last_serial };
        self.heap.push(Entry { at, key });
        self.sift_up(index, Entry { at, key });
        key
    }

    /// Does nothing if the timer has fired.
    #[inline]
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

    #[inline]
    fn remove_at(&mut self, mut index: usize) -> Action {
        let removed = self.heap.swap_remove(index);
        if let Some(&moved) = self.heap.get(index) {
            // The last entry nearly always belongs at the bottom, so the gap goes all the way down.
            while let Some(left) = self.heap.get(2 * index + 1) {
                let right = self.heap.get(2 * index + 2);
                let child = 2 * index + 1 + usize::from(right.is_some_and(|r| r.precedes(left)));
                self.put(index, self.heap[child]);
                index = child;
            }
            self.sift_up(index, moved);
        }
        self.slots.remove(removed.key.slot).1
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
