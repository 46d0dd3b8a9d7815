//! Long work that is done in short steps, so that it never holds the thread.

use std::collections::VecDeque;

/// What is left after a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub(crate) enum Progress {
    More,
    Done,
}

impl Progress {
    pub fn done_if(is_done: bool) -> Progress {
        if is_done { Progress::Done } else { Progress::More }
    }

    /// Takes a step of `next` only if this work is done.
    pub fn then(self, next: impl FnOnce() -> Progress) -> Progress {
        if self == Progress::Done { next() } else { self }
    }

    /// Takes a step on each of `items` until one has more to do.
    pub fn of_first_unfinished<T>(
        items: impl Iterator<Item = T>,
        step: impl FnMut(T) -> Progress,
    ) -> Progress {
        Progress::done_if(items.map(step).all(|progress| progress == Progress::Done))
    }
}

/// Capacity that a list may keep however empty it is, in bytes. Ordinary use then allocates nothing.
const KEPT: usize = 16 << 10;

/// The most bytes that one step frees. The system takes a fraction of a millisecond for them.
const FREED_PER_STEP: usize = 2 << 20;

/// A list that keeps room for more items than it has.
pub(crate) trait List {
    const ITEM_SIZE: usize;
    fn len(&self) -> usize;
    fn capacity(&self) -> usize;
    fn shrink_to(&mut self, capacity: usize);
}

macro_rules! list {
    ($($name:ident),+) => {$(
        impl<T> List for $name<T> {
            const ITEM_SIZE: usize = size_of::<T>();

            #[inline]
            fn len(&self) -> usize {
                self.len()
            }

            #[inline]
            fn capacity(&self) -> usize {
                self.capacity()
            }

            fn shrink_to(&mut self, capacity: usize) {
                self.shrink_to(capacity);
            }
        }
    )+};
}

list!(Vec, VecDeque);

/// Whether `list` is large and under a quarter full.
#[inline]
fn is_sparse<L: List>(list: &L) -> bool {
    L::ITEM_SIZE > 0
        && list.capacity() > (KEPT / L::ITEM_SIZE).max(4)
        && list.len() < list.capacity() / 4
}

/// Frees a little of a sparse list's capacity.
pub(crate) fn shrink<L: List>(list: &mut L) -> Progress {
    if !is_sparse(list) {
        return Progress::Done;
    }
    let freed = (list.capacity() / 2).min(FREED_PER_STEP.div_ceil(L::ITEM_SIZE));
    list.shrink_to(list.capacity() - freed);
    Progress::More
}

/// Call this after each removal from a list that no upkeep visits. Its capacity then follows its length,
/// at a constant cost for each item on average.
#[inline]
pub(crate) fn halve_if_sparse(list: &mut impl List) {
    #[cold]
    fn halve(list: &mut impl List) {
        list.shrink_to(list.capacity() / 2);
    }
    if is_sparse(list) {
        halve(list);
    }
}
