//! A list that is first in, first out, and can be changed through a shared reference.
//!
//! It is a ring whose size is a power of two. The items lie at the numbers from `popped` up to `pushed`,
//! modulo that size, and every other place is empty. No method calls out or lends an item, so none can
//! meet another half way. That spares every turn of a task the checks of a `RefCell` and of an index.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};
use std::rc::Rc;

/// The size of a new ring, and the largest that is never shrunk.
const FIRST_SIZE: usize = 16;
const KEPT_SIZE: usize = 2048;

pub(crate) struct Fifo<T> {
    /// From a boxed slice of `mask + 1` places.
    places: Cell<NonNull<MaybeUninit<T>>>,
    mask: Cell<usize>,
    /// How many items have been popped, and how many pushed.
    popped: Cell<usize>,
    pushed: Cell<usize>,
}

fn new_places<T>(size: usize) -> NonNull<MaybeUninit<T>> {
    NonNull::from(Box::leak(Box::<[T]>::new_uninit_slice(size))).cast()
}

impl<T> Default for Fifo<T> {
    fn default() -> Self {
        let (places, mask) = (new_places(FIRST_SIZE).into(), Cell::new(FIRST_SIZE - 1));
        Fifo { places, mask, popped: 0.into(), pushed: 0.into() }
    }
}

impl<T> Fifo<T> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.pushed.get() - self.popped.get()
    }

    /// Where the item with this number lies.
    #[inline(always)]
    fn place(&self, number: usize) -> NonNull<T> {
        // SAFETY: the mask keeps the index within the slice.
        unsafe { self.places.get().add(number & self.mask.get()).cast() }
    }

    #[inline(always)]
    pub fn push(&self, item: T) {
        let number = self.pushed.get();
        // SAFETY: the ring is never left full, so this place is empty.
        unsafe { self.place(number).write(item) };
        self.pushed.set(number + 1);
        if self.len() > self.mask.get() {
            self.resize(2 * self.len());
        }
    }

    #[inline(always)]
    pub fn pop(&self) -> Option<T> {
        let number = self.popped.get();
        (number != self.pushed.get()).then(|| {
            self.popped.set(number + 1);
            // SAFETY: an item lies there, and its place now counts as empty.
            unsafe { self.place(number).read() }
        })
    }

    /// Undoes the last push.
    pub fn pop_newest(&self) -> Option<T> {
        (self.len() > 0).then(|| {
            self.pushed.update(|pushed| pushed - 1);
            // SAFETY: an item lies there, and its place now counts as empty.
            unsafe { self.place(self.pushed.get()).read() }
        })
    }

    /// Swaps two items, counted from the front.
    pub fn swap(&self, one: usize, other: usize) {
        assert!(one.max(other) < self.len());
        let first = self.popped.get();
        // SAFETY: items lie in both places.
        unsafe { self.place(first + one).swap(self.place(first + other)) };
    }

    /// Moves the items from index `from` on to the earlier index `to`, and keeps the order of both parts.
    pub fn move_tail(&self, from: usize, to: usize) {
        for (start, end) in [(to, from), (from, self.len()), (to, self.len())] {
            (0..(end - start) / 2).for_each(|step| self.swap(start + step, end - 1 - step));
        }
    }

    /// Frees the capacity that has been unused since a peak.
    pub fn shrink(&self) {
        if self.mask.get() >= KEPT_SIZE && self.len() < KEPT_SIZE {
            self.resize(KEPT_SIZE);
        }
    }

    /// `size` is a power of two, and more than the length.
    #[cold]
    #[inline(never)]
    fn resize(&self, size: usize) {
        let places = new_places::<T>(size);
        // SAFETY: each item moves once, to a place of its own within the new slice. The old slice is
        // then empty, and is replaced at once.
        unsafe {
            for number in self.popped.get()..self.pushed.get() {
                places.add(number & (size - 1)).cast().write(self.place(number).read());
            }
            self.free_places();
        }
        self.places.set(places);
        self.mask.set(size - 1);
    }

    /// # Safety
    ///
    /// The places are not used again.
    unsafe fn free_places(&self) {
        let places = ptr::slice_from_raw_parts_mut(self.places.get().as_ptr(), self.mask.get() + 1);
        // SAFETY: they came from such a box.
        drop(unsafe { Box::from_raw(places) });
    }
}

impl<T> Fifo<Rc<T>> {
    /// Where the value of the item at `index` lies. Unlike [`Fifo::get`], it does not touch that memory.
    #[inline(always)]
    pub fn address_at(&self, index: usize) -> Option<usize> {
        // SAFETY: an item lies there.
        let item = || unsafe { self.place(self.popped.get() + index).as_ref() };
        (index < self.len()).then(|| Rc::as_ptr(item()).addr())
    }

    /// The item at `index`, counted from the front.
    #[inline(always)]
    pub fn get(&self, index: usize) -> Option<Rc<T>> {
        // SAFETY: an item lies there, and cloning an `Rc` runs no other code.
        (index < self.len())
            .then(|| unsafe { self.place(self.popped.get() + index).as_ref() }.clone())
    }
}

impl<T> Drop for Fifo<T> {
    fn drop(&mut self) {
        while self.pop().is_some() {}
        // SAFETY: this is the last use.
        unsafe { self.free_places() };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_its_order_as_it_wraps_grows_and_shrinks() {
        let (list, mut next_in, mut next_out) = (Fifo::default(), 0.., 0..);
        for (pushes, pops) in [(10, 7), (12, 1), (50_000, 49_990), (5, 0), (3000, 3029)] {
            next_in.by_ref().take(pushes).for_each(|number| list.push(Box::new(number)));
            assert!((0..pops).map(|_| *list.pop().unwrap()).eq(next_out.by_ref().take(pops)));
            list.shrink();
            assert!(list.mask.get() < KEPT_SIZE);
        }
        assert_eq!((list.len(), list.pop()), (0, None));
    }

    #[test]
    fn a_tail_that_moves_forward_keeps_its_order() {
        let list = Fifo::default();
        (0..7).for_each(|number| list.push(number));
        list.move_tail(4, 2);
        assert!(std::iter::from_fn(|| list.pop()).eq([0, 1, 4, 5, 6, 2, 3]));
    }
}
