//! This thread's idle stacks, of every size.
//!
//! A stack is reserved when a task is spawned, so that a failure goes to the caller. It is taken only
//! when the task starts, so that a batch of short tasks shares one stack.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;

use super::size_class::{KEPT_COLD, SizeClass, out_of_address_space};
use super::slab::{ClassIndex, Stack};
use crate::steps::Progress;
use crate::sys::explain;
use crate::sys::memory::GRAIN;
use crate::sys::system::overflow::{self, HandlerStack};

/// Debug builds of common crates were seen to need up to 354 KiB.
pub(crate) const DEFAULT_STACK_SIZE: usize = 1 << 20;

/// The most warm stacks while no scheduler is there to free them later. Half of them are freed together,
/// which takes fewer system calls than one by one.
const MOST_WITHOUT_UPKEEP: usize = 32;

/// The most address space that stays mapped between runs.
const SMALL_RUN: usize = 8 * DEFAULT_STACK_SIZE;

thread_local! {
    static POOL: Rc<StackPool> = Rc::default();
}

/// The promise of a stack, to be redeemed with [`StackPool::take`].
pub(crate) struct Reservation {
    class: ClassIndex,
}

impl Reservation {
    #[inline]
    pub(super) fn class(&self) -> ClassIndex {
        self.class
    }
}

/// Reservations of one size that their tasks did not need. Using one again spares a search of the pool, which is for the
/// benchmark row `spawn-100`.
#[derive(Default)]
pub(crate) struct SpareReservations {
    /// The size class of these reservations, known from the first one.
    class: Cell<Option<ClassIndex>>,
    count: Cell<usize>,
}

impl SpareReservations {
    /// As [`StackPool::reserve`]. The `pool` and the `size` are always the same.
    #[inline]
    pub fn reserve(&self, pool: &StackPool, size: usize) -> io::Result<Reservation> {
        match (self.count.get().checked_sub(1), self.class.get()) {
            (Some(left), Some(class)) => {
                self.count.set(left);
                Ok(Reservation { class })
            }
            _ => pool.reserve(size).inspect(|it| self.class.set(Some(it.class))),
        }
    }

    /// Ends a reservation of any size whose task has found a stack elsewhere.
    #[inline]
    pub fn put(&self, pool: &StackPool, reservation: Reservation) {
        match self.class.get() == Some(reservation.class) {
            true => self.count.update(|count| count + 1),
            false => pool.release(reservation.class, 1),
        }
    }

    #[inline]
    pub fn has_surplus(&self) -> bool {
        self.count.get() > KEPT_COLD
    }

    pub fn give_back(&self, pool: &StackPool) {
        if let Some(class) = self.class.get() {
            pool.release(class, self.count.take());
        }
    }
}

/// What the pool has handed out and what it holds.
#[derive(Default)]
pub(crate) struct Usage {
    pub in_use: usize,
    /// Idle stacks that still have their memory.
    pub warm: usize,
    /// The sizes of both, added up.
    pub bytes: usize,
}

#[derive(Default)]
pub(crate) struct StackPool {
    classes: RefCell<Vec<SizeClass>>,
    /// Whether a scheduler frees the surplus from time to time.
    has_upkeep: Cell<bool>,
    handler_stack: RefCell<Option<HandlerStack>>,
}

impl StackPool {
    /// This thread's pool, or a new one if the thread is ending.
    pub fn current() -> Rc<StackPool> {
        POOL.try_with(Rc::clone).unwrap_or_default()
    }

    /// Sets aside a stack of at least `size` bytes, and never under 64 KiB: a panic with a
    /// backtrace alone needs 22.
    pub fn reserve(&self, size: usize) -> io::Result<Reservation> {
        let size = size.clamp(1, usize::MAX / 2).next_multiple_of(GRAIN);
        let mut classes = self.classes.borrow_mut();
        let class = match classes.iter().position(|class| class.size() == size && class.has_spare())
        {
            Some(index) => index,
            None => self.add_spare(&mut classes, size).map_err(|error| {
                explain(format_args!("no stack of {} KiB can be had", size >> 10), error)
            })?,
        };
        classes[class].reserve();
        Ok(Reservation { class: class as ClassIndex })
    }

    /// Returns the index of the class.
    #[cold]
    fn add_spare(&self, classes: &mut Vec<SizeClass>, size: usize) -> io::Result<usize> {
        if self.handler_stack.borrow().is_none() {
            let stack = overflow::watch_this_thread().map_err(out_of_address_space)?;
            self.handler_stack.replace(Some(stack));
        }
        let index = classes.iter().position(|class| class.size() == size).unwrap_or_else(|| {
            classes.push(SizeClass::new(size));
            classes.len() - 1
        });
        classes[index].add_spare(index as ClassIndex).map(|()| index)
    }

    #[inline]
    pub fn take(&self, reservation: Reservation) -> Stack {
        self.classes.borrow_mut()[reservation.class as usize].take()
    }

    #[cold]
    fn release(&self, class: ClassIndex, count: usize) {
        self.classes.borrow_mut()[class as usize].release(count);
    }

    #[inline]
    pub fn give_back(&self, stack: Stack) {
        let class = &mut self.classes.borrow_mut()[stack.class() as usize];
        class.give_back(stack);
        if !self.has_upkeep.get() && class.warm() > MOST_WITHOUT_UPKEEP {
            class.free_all_but(MOST_WITHOUT_UPKEEP / 2);
        }
    }

    /// A scheduler starts, and will free the surplus from now on.
    pub fn begin_upkeep(&self) {
        self.has_upkeep.set(true);
    }

    /// The scheduler has ended, and the idle stacks are freed. After a small run the top of one stays, which spares the next run its
    /// mappings. That is for the benchmark row `run-empty`.
    pub fn end_upkeep(&self) {
        self.has_upkeep.set(false);
        let classes = &mut *self.classes.borrow_mut();
        let is_small = classes.iter().map(SizeClass::address_space).sum::<usize>() <= SMALL_RUN;
        for class in classes {
            class.free_all_but(is_small.into());
            if class.warm() > 0 {
                class.discard_deep_pages(0);
            }
        }
    }

    /// Whether enough stacks lie idle to be worth freeing.
    #[inline]
    pub fn has_surplus(&self) -> bool {
        self.classes.borrow().iter().any(SizeClass::has_surplus)
    }

    /// Starts to watch which stacks go unused.
    pub fn mark(&self) {
        self.classes.borrow_mut().iter_mut().for_each(SizeClass::mark);
    }

    /// Gives up some of the stacks that have lain unused since the mark. Their memory stays until
    /// [`StackPool::free_some`], which can then free many neighbours with one system call.
    pub fn retire_some(&self) -> Progress {
        Progress::of_first_unfinished(self.classes.borrow_mut().iter_mut(), SizeClass::retire_some)
    }

    /// Frees some of the stacks that have been retired.
    pub fn free_some(&self) -> Progress {
        Progress::of_first_unfinished(self.classes.borrow_mut().iter_mut(), SizeClass::free_some)
    }

    /// Gives back the deep pages of one warm stack. `Done` if there is none at `position`.
    pub fn discard_deep_pages(&self, mut position: usize) -> Progress {
        for class in self.classes.borrow_mut().iter_mut() {
            if position < class.warm() {
                class.discard_deep_pages(position);
                return Progress::More;
            }
            position -= class.warm();
        }
        Progress::Done
    }

    /// Gives back the pages that lie well below `deepest`, if that is in one of this pool's stacks.
    /// Returns how many bytes of that stack are live.
    ///
    /// # Safety
    ///
    /// Whatever runs on that stack is stopped, and has nothing live more than a page below `deepest`.
    pub(super) unsafe fn discard_below(&self, deepest: usize) -> usize {
        let classes = self.classes.borrow();
        let slab = classes.iter().find_map(|class| class.slab_around(deepest));
        // SAFETY: the caller's promise.
        slab.map_or(0, |slab| unsafe { slab.discard_below(deepest) })
    }

    pub fn usage(&self) -> Usage {
        let mut usage = Usage::default();
        for class in self.classes.borrow().iter() {
            usage.in_use += class.in_use();
            usage.warm += class.warm();
            usage.bytes += (class.in_use() + class.warm()) * class.size();
        }
        usage
    }
}
