//! Timers in a binary heap that knows where each one sits, so a removed timer leaves nothing behind.
//!
//! Timers with equal times fire in the order in which they were set. Most are removed long before their time. So a new timer
//! waits unsorted behind the heap, until one of those that wait there is nearly due. That is for the benchmark row
//! `trip-timeout`, and so is the care not to copy an action.

use std::cell::RefCell;
use std::mem::{self, ManuallyDrop};
use std::time::{Duration, Instant};

use crate::steps::{self, Progress};

/// How late a timer may be when several are due close together. Waking the thread costs as much as firing a hundred
/// timers, so this is for the row `timers-1k`.
const SLACK: Duration = Duration::from_millis(1);

/// The thread may wake in vain for an unsorted timer that has gone, but only after being idle for this long.
const FAR_OFF: Duration = Duration::from_secs(1);

/// Sorting this many at once is no noticeable stall.
const MOST_UNSORTED: usize = 16 << 10;

/// Longer durations are cut to this, so that no sum overflows.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

/// `start + duration`, without a panic.
#[inline]
pub fn later(start: Instant, duration: Duration) -> Instant {
    start.checked_add(duration.min(LONGEST)).unwrap_or(start)
}

/// Names one timer. It does not match a timer that takes the same place soon afterwards.
#[derive(Clone, Copy)]
pub struct TimerKey {
    place: u32,
    /// The low half of the timer's serial number. Whoever may keep a key for long after its timer's end must
    /// give the time too.
    serial: u32,
}

#[derive(Clone, Copy)]
struct Entry {
    at: Instant,
    serial: u64,
    place: usize,
}

impl Entry {
    #[inline]
    fn precedes(&self, other: &Entry) -> bool {
        (self.at, self.serial) < (other.at, other.serial)
    }
}

/// Each timer carries an action of type `A`.
pub struct Timers<A>(RefCell<Heap<A>>);

struct Heap<A> {
    entries: Vec<Entry>,
    /// How many entries at the front are in heap order.
    sorted: usize,
    /// No unsorted entry is earlier than this.
    unsorted_from: Instant,
    /// A `Slab` would do, but it copies each action through memory, which stalls the processor.
    places: Vec<Place<A>>,
    /// The first vacant place, or any number past the last.
    vacant: usize,
    last_serial: u64,
}

struct Place<A> {
    /// The timer's index in `entries` or, in a vacant place, the next vacant one.
    index: usize,
    action: Option<A>,
}

impl<A> Default for Timers<A> {
    fn default() -> Self {
        Timers(RefCell::new(Heap {
            entries: Vec::new(),
            sorted: 0,
            unsorted_from: Instant::now(),
            places: Vec::new(),
            vacant: usize::MAX,
            last_serial: 0,
        }))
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
        let heap = &mut *self.0.borrow_mut();
        heap.sort();
        heap.entries.first().map(|first| first.at)
    }

    /// When the thread should wake: at the next timer, or a little later if several follow closely. If that
    /// timer is far off, it may be sooner.
    pub fn next_wake_up(&self, now: Instant) -> Option<Instant> {
        let mut heap = self.0.borrow_mut();
        let first = heap.earliest(later(now, FAR_OFF))?;
        let latest = later(first, SLACK);
        // The top three levels of the heap are enough of a sample.
        let close = heap.entries.iter().take(7).filter(|it| first < it.at && it.at < latest);
        Some(if close.count() >= 3 { latest } else { first })
    }

    #[inline(always)]
    pub fn set(&self, at: Instant, action: A) -> TimerKey {
        // An action that a panic would have to drop is copied through memory, which stalls the processor.
        let action = ManuallyDrop::new(action);
        let heap = &mut *self.0.borrow_mut();
        if heap.vacant >= heap.places.len() {
            heap.add_vacancy();
        }
        let (place, index, serial) = (heap.vacant, heap.entries.len(), heap.last_serial + 1);
        heap.last_serial = serial;
        heap.vacant = mem::replace(&mut heap.places[place].index, index);
        // The old action is `None`, so forgetting it saves the check that a drop makes.
        mem::forget(heap.places[place].action.replace(ManuallyDrop::into_inner(action)));
        if index == heap.sorted || at < heap.unsorted_from {
            heap.unsorted_from = at;
        }
        heap.entries.push(Entry { at, serial, place });
        TimerKey { place: place as u32, serial: serial as u32 }
    }

    /// Does nothing if the timer has fired.
    #[inline(always)]
    pub fn remove(&self, key: TimerKey) {
        let heap = &mut *self.0.borrow_mut();
        if let Some(index) = heap.index_of(key) {
            drop(heap.remove_at(index));
        }
    }

    /// As [`Timers::remove`], for an old key. The action is left to the caller.
    #[inline]
    pub fn take(&self, key: TimerKey, at: Instant) -> Option<A> {
        let heap = &mut *self.0.borrow_mut();
        heap.remove_at(heap.index_of(key).filter(|&index| heap.entries[index].at == at)?)
    }

    /// Shows the action of a timer that has not fired. The key may be old.
    #[inline]
    pub fn look<T>(&self, key: TimerKey, at: Instant, look: impl FnOnce(&A) -> T) -> Option<T> {
        let heap = self.0.borrow();
        heap.index_of(key).filter(|&index| heap.entries[index].at == at)?;
        heap.places[key.place as usize].action.as_ref().map(look)
    }

    /// `None` if the timer has fired.
    pub fn time_of(&self, key: TimerKey) -> Option<Instant> {
        let heap = self.0.borrow();
        heap.index_of(key).map(|index| heap.entries[index].at)
    }

    /// Gives a timer another action, unless it has fired.
    pub fn change(&self, key: TimerKey, action: A) {
        let heap = &mut *self.0.borrow_mut();
        if heap.index_of(key).is_some() {
            heap.places[key.place as usize].action = Some(action);
        }
    }

    pub fn is_any_due(&self, now: Instant) -> bool {
        self.0.borrow_mut().earliest(now).is_some_and(|earliest| earliest <= now)
    }

    /// Takes out the earliest timer, if it is due at `now`.
    pub fn pop_due(&self, now: Instant) -> Option<A> {
        self.is_any_due(now).then(|| self.0.borrow_mut().remove_at(0))?
    }

    /// Frees some of the capacity that has been unused since a peak.
    pub fn shrink_some(&self) -> Progress {
        let heap = &mut *self.0.borrow_mut();
        steps::shrink(&mut heap.entries).then(|| {
            if heap.entries.len() < heap.places.capacity() / 4 {
                heap.shrink_places();
            }
            Progress::Done
        })
    }
}

impl<A> Heap<A> {
    /// A time that no timer precedes. Up to `horizon` it is exact, and its timer is then the first entry.
    #[inline]
    fn earliest(&mut self, horizon: Instant) -> Option<Instant> {
        if self.unsorted_from <= horizon || self.entries.len() - self.sorted > MOST_UNSORTED {
            self.sort();
        }
        let sorted = self.entries[..self.sorted].first().map(|first| first.at);
        let unsorted = (self.sorted < self.entries.len()).then_some(self.unsorted_from);
        sorted.into_iter().chain(unsorted).min()
    }

    /// Takes the new timers into the heap.
    #[inline]
    fn sort(&mut self) {
        while let Some(&entry) = self.entries.get(self.sorted) {
            self.sift_up(self.sorted, entry);
            self.sorted += 1;
        }
    }

    #[inline]
    fn index_of(&self, key: TimerKey) -> Option<usize> {
        let &Place { index, action: Some(_) } = self.places.get(key.place as usize)? else {
            return None;
        };
        (self.entries[index].serial as u32 == key.serial).then_some(index)
    }

    #[cold]
    fn add_vacancy(&mut self) {
        self.vacant = self.places.len();
        self.places.push(Place { index: usize::MAX, action: None });
    }

    /// Frees the vacant places at the end, and links the others anew.
    fn shrink_places(&mut self) {
        let len =
            self.places.iter().rposition(|place| place.action.is_some()).map_or(0, |last| last + 1);
        if len < self.places.len() {
            self.places.truncate(len);
            self.vacant = usize::MAX;
            for (number, place) in self.places.iter_mut().enumerate().rev() {
                if place.action.is_none() {
                    place.index = mem::replace(&mut self.vacant, number);
                }
            }
        }
        self.places.shrink_to_fit();
    }

    #[inline(always)]
    fn remove_at(&mut self, index: usize) -> Option<A> {
        let place = self.entries[index].place;
        let gap = if index < self.sorted { self.close_gap(index) } else { index };
        let last = self.entries.len() - 1;
        if gap < last {
            self.put(gap, self.entries[last]);
        }
        self.entries.truncate(last);
        self.places[place].index = mem::replace(&mut self.vacant, place);
        self.places[place].action.take()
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
        self.places[entry.place].index = index;
    }
}

#[cfg(test)]
mod tests;
