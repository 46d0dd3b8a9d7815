//! The latest values of a broadcast that some reader has yet to take. Values are numbered from zero, and a reader's position is the
//! number of its next. No method drops a value: each returns those that it gives up.

use std::collections::VecDeque;
use std::sync::Arc;

pub(super) struct History<T> {
    entries: VecDeque<Entry<T>>,
    /// The number of the first entry.
    start: u64,
    weight: u128,
    capacity: usize,
    readers: usize,
}

struct Entry<T> {
    value: Arc<T>,
    weight: usize,
    /// How many readers have yet to take it. They read in order, so the first entry is the first to reach zero.
    readers: usize,
}

impl<T> History<T> {
    pub fn new(capacity: usize) -> History<T> {
        History { entries: VecDeque::new(), start: 0, weight: 0, capacity, readers: 0 }
    }

    pub fn end(&self) -> u64 {
        self.start + self.entries.len() as u64
    }

    pub fn readers(&self) -> usize {
        self.readers
    }

    /// Returns its position.
    pub fn add_reader(&mut self) -> u64 {
        self.readers += 1;
        self.end()
    }

    pub fn remove_reader(&mut self, position: u64) -> Vec<Arc<T>> {
        self.readers -= 1;
        let taken = position.saturating_sub(self.start) as usize;
        for entry in self.entries.range_mut(taken..) {
            entry.readers -= 1;
        }
        self.trim()
    }

    pub fn push(&mut self, value: Arc<T>, weight: usize) -> Vec<Arc<T>> {
        self.entries.push_back(Entry { value, weight, readers: self.readers });
        self.weight += weight as u128;
        self.trim()
    }

    /// Takes the value at `position`, if there is one yet. It fails with the count of the values that the reader has missed.
    pub fn read(&mut self, position: &mut u64) -> Result<Option<Arc<T>>, u64> {
        let Some(index) = position.checked_sub(self.start) else {
            return Err(self.start - std::mem::replace(position, self.start));
        };
        let Some(entry) = self.entries.get_mut(index as usize) else { return Ok(None) };
        *position += 1;
        entry.readers -= 1;
        Ok(if entry.readers == 0 { self.pop() } else { Some(entry.value.clone()) })
    }

    fn trim(&mut self) -> Vec<Arc<T>> {
        let mut dropped = Vec::new();
        while self.entries.front().is_some_and(|first| first.readers == 0)
            || self.entries.len() > 1 && self.weight > self.capacity as u128
        {
            dropped.extend(self.pop());
        }
        dropped
    }

    fn pop(&mut self) -> Option<Arc<T>> {
        let entry = self.entries.pop_front()?;
        self.start += 1;
        self.weight -= entry.weight as u128;
        Some(entry.value)
    }
}
