//! Waiters in order of arrival. Each step takes constant time and, once warm, no allocation.
//!
//! An entry that has been served leaves the order but keeps its place in memory until its owner
//! removes it, so a value can be handed over in it.

use super::token::Token;

/// Names an entry from [`Queue::push`] until [`Queue::remove`].
#[derive(Clone, Copy, Default)]
pub(crate) struct Key(u32);

const NONE: u32 = u32::MAX;

/// Stands in `previous` once an entry has left the order.
const SERVED: u32 = u32::MAX - 1;

struct Entry<T> {
    value: Option<T>,
    previous: u32,
    /// The next in order or, for a vacant entry, the next vacant one.
    next: u32,
}

pub(crate) struct Queue<T> {
    entries: Vec<Entry<T>>,
    first: u32,
    last: u32,
    vacant: u32,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Queue::new()
    }
}

impl<T> Queue<T> {
    pub const fn new() -> Self {
        Queue { entries: Vec::new(), first: NONE, last: NONE, vacant: NONE }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.first == NONE
    }

    #[inline(always)]
    pub fn push(&mut self, value: T) -> Key {
        if self.vacant == NONE {
            self.add_vacancy();
        }
        let index = self.vacant;
        let entry = &mut self.entries[index as usize];
        self.vacant = entry.next;
        // The old value is `None`: forgetting it spares a test for a destructor.
        std::mem::forget(std::mem::replace(
            entry,
            Entry { value: Some(value), previous: self.last, next: NONE },
        ));
        match self.entries.get_mut(self.last as usize) {
            Some(last) => last.next = index,
            None => self.first = index,
        }
        self.last = index;
        Key(index)
    }

    #[cold]
    fn add_vacancy(&mut self) {
        self.vacant = self.entries.len() as u32;
        self.entries.push(Entry { value: None, previous: SERVED, next: NONE });
    }

    /// Those still waiting, longest first.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        let at = |index: u32| self.entries.get(index as usize);
        std::iter::successors(at(self.first), move |entry| at(entry.next))
            .filter_map(|entry| entry.value.as_ref())
    }

    /// Takes the longest waiter out of the order.
    #[inline(always)]
    pub fn serve(&mut self) -> Option<&mut T> {
        let index = self.first as usize;
        let entry = self.entries.get_mut(index)?;
        entry.previous = SERVED;
        self.first = entry.next;
        match self.entries.get_mut(self.first as usize) {
            Some(next) => next.previous = NONE,
            None => self.last = NONE,
        }
        self.entries[index].value.as_mut()
    }

    pub fn was_served(&self, key: Key) -> bool {
        self.entries[key.0 as usize].previous == SERVED
    }

    #[inline(always)]
    pub fn remove(&mut self, Key(index): Key) -> T {
        let entry = &mut self.entries[index as usize];
        let (previous, next) = (entry.previous, entry.next);
        let value = entry.value.take().expect("an entry is removed once");
        entry.next = std::mem::replace(&mut self.vacant, index);
        if previous != SERVED {
            self.unlink(previous, next);
        }
        value
    }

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

    /// Forgets every entry. Their keys must not be used again.
    #[inline]
    pub fn clear(&mut self) {
        // The first entry stays, vacant, since the next push would only make it anew.
        self.entries.truncate(1);
        (self.first, self.last, self.vacant) = (NONE, NONE, NONE);
        if let Some(entry) = self.entries.first_mut() {
            (entry.value, entry.next, self.vacant) = (None, NONE, 0);
        }
    }
}

/// Tasks of this scheduler, each with a place for what it gives or gets.
pub(crate) type Waiters<V = ()> = Queue<(Token, V)>;

impl<V> Waiters<V> {
    /// Wakes the longest waiter whose wait is still open, and returns its place.
    #[inline(always)]
    pub fn claim_next(&mut self) -> Option<&mut V> {
        loop {
            let index = self.first as usize;
            if self.serve()?.0.claim() {
                return self.entries[index].value.as_mut().map(|(_, place)| place);
            }
        }
    }

    #[inline]
    pub fn claim_all(&mut self) {
        while self.claim_next().is_some() {}
    }
}
