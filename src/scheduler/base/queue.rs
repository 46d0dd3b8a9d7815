//! Waiters in order of arrival. Each step takes constant time and, once warm, no allocation.
//!
//! An entry is *in line* until it is *served*. Either way it stays in memory until its owner removes it,
//! so a value can be handed over in it.

use std::mem;

/// Names an entry from [`Queue::push`] until [`Queue::remove`].
#[derive(Clone, Copy, Default)]
pub struct Key(u32);

const NONE: u32 = u32::MAX;

/// Stands in `previous` once an entry has been served.
const SERVED: u32 = u32::MAX - 1;

/// A queue that has had more entries than this frees their memory when its last one is removed.
const KEPT: usize = 256;

struct Entry<T> {
    value: Option<T>,
    previous: u32,
    /// The next in line or, for a vacant entry, the next vacant one.
    next: u32,
}

pub struct Queue<T> {
    entries: Vec<Entry<T>>,
    first: u32,
    last: u32,
    vacant: u32,
    /// How many entries are in line or served.
    occupied: u32,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Queue::new()
    }
}

impl<T> Queue<T> {
    pub const fn new() -> Self {
        Queue { entries: Vec::new(), first: NONE, last: NONE, vacant: NONE, occupied: 0 }
    }

    /// Whether nobody is in line.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.first == NONE
    }

    /// Whether nobody is in line, but some who were served have yet to remove their entries.
    #[inline]
    pub fn has_only_served(&self) -> bool {
        self.occupied > 0 && self.is_empty()
    }

    #[inline(always)]
    pub fn push(&mut self, value: T) -> Key {
        let index = self.occupy(value, self.last, NONE);
        match self.entries.get_mut(self.last as usize) {
            Some(last) => last.next = index,
            None => self.first = index,
        }
        self.last = index;
        Key(index)
    }

    /// Puts `value` ahead of all who are in line.
    #[inline(always)]
    pub fn push_front(&mut self, value: T) -> Key {
        let index = self.occupy(value, NONE, self.first);
        match self.entries.get_mut(self.first as usize) {
            Some(first) => first.previous = index,
            None => self.last = index,
        }
        self.first = index;
        Key(index)
    }

    #[inline(always)]
    fn occupy(&mut self, value: T, previous: u32, next: u32) -> u32 {
        if self.vacant as usize >= self.entries.len() {
            self.add_vacancy();
        }
        let index = self.vacant;
        let entry = &mut self.entries[index as usize];
        (self.vacant, self.occupied) = (entry.next, self.occupied + 1);
        *entry = Entry { value: Some(value), previous, next };
        index
    }

    #[cold]
    fn add_vacancy(&mut self) {
        self.vacant = self.entries.len() as u32;
        self.entries.push(Entry { value: None, previous: SERVED, next: NONE });
    }

    #[inline]
    pub fn first(&mut self) -> Option<&mut T> {
        self.entries.get_mut(self.first as usize)?.value.as_mut()
    }

    /// The entries in line, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        let at = |index: u32| self.entries.get(index as usize);
        std::iter::successors(at(self.first), move |entry| at(entry.next))
            .filter_map(|entry| entry.value.as_ref())
    }

    /// What lies at `position` in memory, or `None` past the end. An entry never moves, so counting up
    /// from zero meets all that stay meanwhile, whoever else comes and goes.
    pub fn at(&self, position: usize) -> Option<Option<&T>> {
        self.entries.get(position).map(|entry| entry.value.as_ref())
    }

    #[inline]
    pub fn get(&mut self, key: Key) -> &mut T {
        self.entries[key.0 as usize].value.as_mut().expect("the entry has not been removed")
    }

    /// Takes the longest waiter out of the line.
    #[inline]
    pub fn serve(&mut self) -> Option<&mut T> {
        self.serve_until(|_| true)
    }

    /// Takes waiters out of the line, up to the first that `is_wanted`, and returns that one.
    #[inline]
    pub fn serve_until(&mut self, mut is_wanted: impl FnMut(&mut T) -> bool) -> Option<&mut T> {
        loop {
            let index = self.first as usize;
            let entry = self.entries.get_mut(index)?;
            entry.previous = SERVED;
            self.first = entry.next;
            match self.entries.get_mut(self.first as usize) {
                Some(next) => next.previous = NONE,
                None => self.last = NONE,
            }
            if self.entries[index].value.as_mut().is_some_and(&mut is_wanted) {
                return self.entries[index].value.as_mut();
            }
        }
    }

    /// Removes the longest waiter's entry on its behalf.
    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        (!self.is_empty()).then(|| self.remove(Key(self.first)))
    }

    #[inline]
    pub fn remove(&mut self, Key(index): Key) -> T {
        let is_large = self.entries.len() > KEPT;
        let entry = &mut self.entries[index as usize];
        let (previous, next) = (entry.previous, entry.next);
        let value = entry.value.take().expect("an entry is removed once");
        entry.next = mem::replace(&mut self.vacant, index);
        if previous != SERVED {
            self.unlink(previous, next);
        }
        self.occupied -= 1;
        if is_large {
            self.free_if_vacant();
        }
        value
    }

    #[inline]
    fn unlink(&mut self, previous: u32, next: u32) {
        match self.entries.get_mut(previous as usize) {
            Some(entry) => entry.next = next,
            None => self.first = next,
        }
        match self.entries.get_mut(next as usize) {
            Some(entry) => entry.previous = previous,
            None => self.last = previous,
        }
    }

    #[cold]
    fn free_if_vacant(&mut self) {
        if self.occupied == 0 {
            *self = Queue::new();
        }
    }
}

#[cfg(test)]
mod tests;
