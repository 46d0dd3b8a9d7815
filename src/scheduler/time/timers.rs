//! Timers in a binary heap that knows where each one sits, so a removed timer leaves nothing behind.
//!
//! Timers with equal times fire in the order in which they were set. A new timer waits unsorted behind
//! the heap until the dispatcher asks for the next one, because most are removed before that.

use std::cell::RefCell;
use std::mem;
use std::time::{Duration, Instant};

use super::clock::later;
use crate::steps::{self, Progress};

/// How late a timer in a crowd may be. Waking the thread costs as much as firing a hundred timers.
const SLACK: Duration = Duration::from_millis(1);

/// Names one timer, and none that is set after it has gone.
#[derive(Clone, Copy)]
pub struct TimerKey {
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

/// Each timer carries an action of type `A`.
pub struct Timers<A>(RefCell<Heap<A>>);

struct Heap<A> {
    entries: Vec<Entry>,
    /// How many entries at the front are in heap order.
    sorted: usize,
    /// A `Slab` would do, but it copies each action through memory, which stalls the processor.
    slots: Vec<Slot<A>>,
    /// The first vacant slot, or any number past the last.
    vacant: usize,
    last_serial: u64,
}

struct Slot<A> {
    /// The timer's index in `entries` or, in a vacant slot, the next vacant one.
    index: usize,
    action: Option<A>,
}

impl<A> Default for Timers<A> {
    fn default() -> Self {
        Timers(
            Heap {
                entries: Vec::new(),
                sorted: 0,
                slots: Vec::new(),
                vacant: usize::MAX,
                last_serial: 0,
            }
            .into(),
        )
    }
}

impl<A> Timers<A> {
    pub fn len(&self) -> usize {
        self.0.borrow().entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The time of the earliest timer.
    pub fn next(&self) -> Option<Instant> {
        self.0.borrow_mut().sort()
    }

    /// When the thread should wake: at the next timer, or a little later if several follow closely.
    pub fn next_wake_up(&self) -> Option<Instant> {
        let mut heap = self.0.borrow_mut();
        let first = heap.sort()?;
        let latest = later(first, SLACK);
        // The top three levels of the heap are enough of a sample.
        let close = heap.entries.iter().take(7).filter(|it| first < it.at && it.at < latest);
        Some(if close.count() >= 3 { latest } else { first })
    }

    #[inline(always)]
    pub fn set(&self, at: Instant, action: A) -> TimerKey {
        let heap = &mut *self.0.borrow_mut();
        heap.last_serial += 1;
        if heap.vacant >= heap.slots.len() {
            heap.add_vacancy();
        }
        let slot = heap.vacant;
        heap.vacant = mem::replace(&mut heap.slots[slot].index, heap.entries.len());
        // What comes out is `None`, so forgetting it spares a test.
        mem::forget(heap.slots[slot].action.replace(action));
        let key = TimerKey { slot, serial: heap.last_serial };
        heap.entries.push(Entry { at, key });
        key
    }

    /// Does nothing if the timer has fired.
    #[inline(always)]
    pub fn remove(&self, key: TimerKey) {
        let heap = &mut *self.0.borrow_mut();
        if let Some(&Slot { index, action: Some(_) }) = heap.slots.get(key.slot)
            && heap.entries[index].key.serial == key.serial
        {
            *heap.remove_at(index) = None;
        }
    }

    pub fn is_any_due(&self, now: Instant) -> bool {
        self.next().is_some_and(|next| next <= now)
    }

    /// Takes out the earliest timer, if it is due at `now`.
    pub fn pop_due(&self, now: Instant) -> Option<A> {
        let mut heap = self.0.borrow_mut();
        (heap.sort()? <= now).then(|| heap.remove_at(0).take())?
    }

    /// Frees some of the capacity that has been unused since a peak.
    pub fn shrink_some(&self) -> Progress {
        let heap = &mut *self.0.borrow_mut();
        steps::shrink(&mut heap.entries).then(|| {
            if heap.entries.len() < heap.slots.capacity() / 4 {
                heap.shrink_slots();
            }
            Progress::Done
        })
    }
}

impl<A> Heap<A> {
    /// Takes the new timers into the heap, and returns the earliest time.
    #[inline]
    fn sort(&mut self) -> Option<Instant> {
        while let Some(&entry) = self.entries.get(self.sorted) {
            self.sift_up(self.sorted, entry);
            self.sorted += 1;
        }
        self.entries.first().map(|entry| entry.at)
    }

    #[cold]
    fn add_vacancy(&mut self) {
        self.vacant = self.slots.len();
        self.slots.push(Slot { index: usize::MAX, action: None });
    }

    /// Frees the vacant slots at the end, and links the others anew.
    fn shrink_slots(&mut self) {
        let len =
            self.slots.iter().rposition(|slot| slot.action.is_some()).map_or(0, |last| last + 1);
        if len < self.slots.len() {
            self.slots.truncate(len);
            self.vacant = usize::MAX;
            for (number, slot) in self.slots.iter_mut().enumerate().rev() {
                if slot.action.is_none() {
                    slot.index = mem::replace(&mut self.vacant, number);
                }
            }
        }
        self.slots.shrink_to_fit();
    }

    /// Returns the timer's action, which the caller must take out.
    #[inline(always)]
    fn remove_at(&mut self, index: usize) -> &mut Option<A> {
        let slot = self.entries[index].key.slot;
        let gap = if index < self.sorted { self.close_gap(index) } else { index };
        if let Some(last) = self.entries.pop().filter(|_| gap < self.entries.len()) {
            self.put(gap, last);
        }
        self.slots[slot].index = mem::replace(&mut self.vacant, slot);
        &mut self.slots[slot].action
    }

    /// Fills `index` with the heap's last entry, and returns the place that this leaves free.
    fn close_gap(&mut self, mut index: usize) -> usize {
        self.sorted -= 1;
        if index < self.sorted {
            // That entry nearly always belongs at the bottom, so the gap is moved all the way down first.
            while let Some(left) = self.entries[..self.sorted].get(2 * index + 1) {
                let right = self.entries[..self.sorted].get(2 * index + 2);
                let child = 2 * index + 1 + usize::from(right.is_some_and(|r| r.precedes(left)));
                self.put(index, self.entries[child]);
                index = child;
            }
            self.sift_up(index, self.entries[self.sorted]);
        }
        self.sorted
    }

    #[inline]
    fn sift_up(&mut self, mut index: usize, entry: Entry) {
        while index > 0 && entry.precedes(&self.entries[(index - 1) / 2]) {
            self.put(index, self.entries[(index - 1) / 2]);
            index = (index - 1) / 2;
        }
        self.put(index, entry);
    }

    #[inline]
    fn put(&mut self, index: usize, entry: Entry) {
        self.entries[index] = entry;
        self.slots[entry.key.slot].index = index;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    const MICROSECOND: Duration = Duration::from_micros(1);

    #[test]
    fn they_fire_by_time_and_then_in_order_of_setting_whichever_are_removed() {
        let (mut random, start) = (fastrand::Rng::with_seed(1), Instant::now());
        let (timers, mut expected, mut keys) = (Timers::default(), BTreeSet::new(), Vec::new());
        for number in 0..50_000 {
            let at = start + random.u32(..50) * MICROSECOND;
            match random.u8(..8) {
                0..4 => {
                    keys.push((timers.set(at, number), (at, number)));
                    expected.insert((at, number));
                }
                // Many of these keys are stale, and their slots are in use again.
                4..6 if !keys.is_empty() => {
                    let (key, timer) = keys.swap_remove(random.usize(..keys.len()));
                    timers.remove(key);
                    expected.remove(&timer);
                }
                _ => {
                    let due = expected.first().copied().filter(|first| first.0 <= at);
                    assert_eq!(timers.pop_due(at), due.map(|due| expected.take(&due).unwrap().1));
                }
            }
            if number % 1000 == 0 {
                timers.0.borrow_mut().shrink_slots();
            }
            assert_eq!(timers.len(), expected.len());
        }
        assert_eq!(timers.next(), expected.first().map(|first| first.0));
    }

    #[test]
    fn only_a_crowd_delays_the_wake_up() {
        let (timers, start) = (Timers::default(), Instant::now());
        for (offset, delay) in [(0, 0), (0, 0), (5000, 0), (10, 0), (20, 0), (30, 1000)] {
            timers.set(start + offset * MICROSECOND, ());
            assert_eq!(timers.next_wake_up(), Some(start + delay * MICROSECOND));
        }
    }

    #[test]
    fn the_room_of_a_crowd_is_freed_and_the_last_timer_still_fires() {
        let (timers, now) = (Timers::default(), Instant::now());
        let keys = Vec::from_iter((0..100_000).map(|number| timers.set(now, number)));
        keys[..99_999].iter().for_each(|&key| timers.remove(key));
        while timers.shrink_some() == Progress::More {}
        assert!(timers.0.borrow().entries.capacity() < 1000);
        assert_eq!(timers.pop_due(now), Some(99_999));
        while timers.shrink_some() == Progress::More {}
        assert!(timers.0.borrow().slots.capacity() < 1000);
    }
}
