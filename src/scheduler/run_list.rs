//! The tasks that can run, first in, first out. A task is on it at most once.
//!
//! Every turn goes through it, so it is a ring whose size is a power of two, and its length can be read
//! without a borrow. That takes fewer instructions than a `VecDeque` in a `RefCell`.

use std::cell::{Cell, RefCell};
use std::mem::{self, ManuallyDrop};

/// The size of a new ring, and the largest that is never shrunk.
const FIRST_SIZE: usize = 16;
const KEPT_SIZE: usize = 2048;

pub(super) struct RunList<T> {
    ring: RefCell<Ring<T>>,
    /// How many items have been popped, and how many pushed.
    popped: Cell<usize>,
    pushed: Cell<usize>,
}

impl<T> Default for RunList<T> {
    fn default() -> Self {
        RunList { ring: RefCell::new(Ring::new(FIRST_SIZE)), popped: 0.into(), pushed: 0.into() }
    }
}

struct Ring<T> {
    places: Box<[Option<T>]>,
    /// One less than the size.
    mask: usize,
}

impl<T> Ring<T> {
    fn new(size: usize) -> Ring<T> {
        Ring { places: (0..size).map(|_| None).collect(), mask: size - 1 }
    }

    #[inline(always)]
    fn len(&self) -> usize {
        self.places.len()
    }

    /// Where the item with this number lies.
    #[inline(always)]
    fn place(&mut self, number: usize) -> &mut Option<T> {
        &mut self.places[number & self.mask]
    }
}

impl<T> RunList<T> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.pushed.get() - self.popped.get()
    }

    #[inline(always)]
    pub fn push(&self, item: T) {
        // With nothing to drop on a panic, the item can stay in a register.
        let item = ManuallyDrop::new(item);
        let (ring, number) = (&mut *self.ring.borrow_mut(), self.pushed.get());
        match ring.place(number) {
            place @ None => *place = Some(ManuallyDrop::into_inner(item)),
            Some(_) => self.grow_and_push(ring, ManuallyDrop::into_inner(item)),
        }
        self.pushed.set(number + 1);
    }

    #[cold]
    #[inline(never)]
    fn grow_and_push(&self, ring: &mut Ring<T>, item: T) {
        self.resize(ring, 2 * ring.len());
        *ring.place(self.pushed.get()) = Some(item);
    }

    #[inline(always)]
    pub fn pop(&self) -> T {
        let number = self.popped.replace(self.popped.get() + 1);
        let item = self.ring.borrow_mut().place(number).take();
        item.expect("a round is no longer than the run list")
    }

    /// Swaps the first item with the one at `index`.
    pub fn move_to_front(&self, index: usize) {
        let (ring, first) = (&mut *self.ring.borrow_mut(), self.popped.get());
        ring.places.swap(first & ring.mask, (first + index) & ring.mask);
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
        let mut old = mem::replace(ring, Ring::new(size));
        for number in self.popped.get()..self.pushed.get() {
            *ring.place(number) = old.place(number).take();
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
