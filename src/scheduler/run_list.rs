//! The tasks that can run, first in, first out. A task is on it at most once.
//!
//! Every turn goes through it, so it is a ring whose size is a power of two, and its length can be read
//! without a borrow. That takes fewer instructions than a `VecDeque` in a `RefCell`.

use std::cell::{Cell, RefCell};
use std::mem;

/// The size of a new ring, and the largest that is never shrunk.
const FIRST_SIZE: usize = 16;
const KEPT_SIZE: usize = 2048;

type Ring<T> = Box<[Option<T>]>;

pub(super) struct RunList<T> {
    ring: RefCell<Ring<T>>,
    /// How many items have been popped, and how many pushed. Item number `n` lies at `n % ring.len()`.
    popped: Cell<usize>,
    pushed: Cell<usize>,
}

impl<T> Default for RunList<T> {
    fn default() -> Self {
        RunList { ring: RefCell::new(empty_ring(FIRST_SIZE)), popped: 0.into(), pushed: 0.into() }
    }
}

fn empty_ring<T>(size: usize) -> Ring<T> {
    (0..size).map(|_| None).collect()
}

#[inline(always)]
fn place<T>(ring: &mut Ring<T>, number: usize) -> &mut Option<T> {
    &mut ring[number & (ring.len() - 1)]
}

impl<T> RunList<T> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.pushed.get() - self.popped.get()
    }

    #[inline(always)]
    pub fn push(&self, item: T) {
        let (ring, number) = (&mut *self.ring.borrow_mut(), self.pushed.get());
        if self.len() == ring.len() {
            self.resize(ring, 2 * self.len());
        }
        // The place is empty. Forgetting its `None` spares a test for a destructor.
        mem::forget(place(ring, number).replace(item));
        self.pushed.set(number + 1);
    }

    #[inline(always)]
    pub fn pop(&self) -> T {
        let number = self.popped.replace(self.popped.get() + 1);
        let item = place(&mut self.ring.borrow_mut(), number).take();
        item.expect("a round is no longer than the run list")
    }

    /// Swaps the first item with the one at `index`.
    pub fn move_to_front(&self, index: usize) {
        let (ring, first) = (&mut *self.ring.borrow_mut(), self.popped.get());
        ring.swap(first % ring.len(), (first + index) % ring.len());
    }

    /// Frees the capacity that has been unused since a peak.
    pub fn shrink(&self) {
        let ring = &mut *self.ring.borrow_mut();
        if ring.len() > KEPT_SIZE && self.len() < KEPT_SIZE {
            self.resize(ring, KEPT_SIZE);
        }
    }

    #[cold]
    fn resize(&self, ring: &mut Ring<T>, size: usize) {
        let mut old = mem::replace(ring, empty_ring(size));
        for number in self.popped.get()..self.pushed.get() {
            *place(ring, number) = place(&mut old, number).take();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_its_order_as_it_wraps_grows_and_shrinks() {
        let (list, mut next_in, mut next_out) = (RunList::default(), 0.., 0..);
        for (pushes, pops) in [(10, 7), (12, 1), (50_000, 49_990), (5, 0), (3000, 3029)] {
            next_in.by_ref().take(pushes).for_each(|number| list.push(number));
            assert!((0..pops).map(|_| list.pop()).eq(next_out.by_ref().take(pops)));
            list.shrink();
            assert!(list.ring.borrow().len() <= KEPT_SIZE);
        }
        assert_eq!(list.len(), 0);
    }
}
