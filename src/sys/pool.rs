//! This thread's idle stacks.
//!
//! A stack is reserved early, so that failure is reported where it can be handled, and taken late,
//! last in, first out, so that a batch of short fibres shares one hot stack. A warm stack still has
//! its memory and a cold one has none. In every class, `warm + cold >= reserved`.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::rc::Rc;

use super::explain;
use super::mapping::{GRAIN, Mapping};
use super::overflow::{self, SignalStack};
use super::stack::{Slab, Stack};

/// Debug builds of common crates were seen to need up to 354 KiB.
pub(crate) const DEFAULT_SIZE: usize = 1 << 20;

/// Slabs double from the first size to the last, so few stacks cost little and many cost few calls.
const SLAB_STACKS: std::ops::RangeInclusive<usize> = 4..=1024;

/// Address space that a new slab must leave free, so that running fibres can still allocate.
const HEADROOM: usize = 32 << 20;

/// Warm stacks that are never worth waking up to trim.
const KEPT_WARM: usize = 4;

/// Warm stacks kept while nobody is there to call [`Pool::trim`].
const KEPT_UNTENDED: usize = 16;

thread_local! {
    static POOL: Rc<Pool> = Rc::default();
}

/// The stacks of one size.
#[derive(Default)]
struct Class {
    size: usize,
    /// The most recently used is at the back.
    warm: VecDeque<Stack>,
    cold: Vec<Stack>,
    reserved: usize,
    in_use: usize,
    /// How many at the front of `warm` have lain unused since [`Pool::mark`].
    unused: usize,
    /// The slab that new stacks are cut from.
    slab: Option<Rc<Slab>>,
}

/// The promise of a stack, to be redeemed with [`Pool::take`].
pub(crate) struct Reservation {
    class: usize,
}

/// What the pool has handed out and what it holds.
#[derive(Default)]
pub(crate) struct Usage {
    pub in_use: usize,
    pub warm: usize,
    /// The sizes of both, added up.
    pub bytes: usize,
}

#[derive(Default)]
pub(crate) struct Pool {
    classes: RefCell<Vec<Class>>,
    /// Whether someone calls [`Pool::trim`] from time to time.
    tended: Cell<bool>,
    signal_stack: RefCell<Option<SignalStack>>,
}

impl Pool {
    /// This thread's pool, or a new one if the thread is ending.
    pub fn current() -> Rc<Pool> {
        POOL.try_with(Rc::clone).unwrap_or_default()
    }

    /// Sets aside a stack of at least `size` bytes, and never under 64 KiB: a panic with a
    /// backtrace alone needs 22.
    #[inline(always)]
    pub fn reserve(&self, size: usize) -> io::Result<Reservation> {
        let size = size.clamp(1, usize::MAX / 2).next_multiple_of(GRAIN);
        let mut classes = self.classes.borrow_mut();
        let has_spare = |class: &Class| class.reserved < class.warm.len() + class.cold.len();
        let index = match classes.iter().position(|class| class.size == size && has_spare(class)) {
            Some(index) => index,
            None => self.add_spare(&mut classes, size)?,
        };
        classes[index].reserved += 1;
        Ok(Reservation { class: index })
    }

    /// Returns the index of the class.
    #[cold]
    fn add_spare(&self, classes: &mut Vec<Class>, size: usize) -> io::Result<usize> {
        let index = classes.iter().position(|class| class.size == size).unwrap_or_else(|| {
            classes.push(Class { size, ..Class::default() });
            classes.len() - 1
        });
        self.grow(&mut classes[index], index).map(|()| index).map_err(|error| {
            explain(format_args!("no stack of {} KiB can be had", size >> 10), error)
        })
    }

    fn grow(&self, class: &mut Class, index: usize) -> io::Result<()> {
        let slab = match class.slab.take().filter(|slab| !slab.is_used_up()) {
            Some(slab) => slab,
            None => self.map_slab(class, index).map_err(|error| {
                explain("out of address space (see `ulimit -v` and vm.max_map_count)", error)
            })?,
        };
        let stack = class.slab.insert(slab).cut()?;
        class.push_cold(stack);
        Ok(())
    }

    fn map_slab(&self, class: &Class, index: usize) -> io::Result<Rc<Slab>> {
        if self.signal_stack.borrow().is_none() {
            self.signal_stack.replace(Some(overflow::watch_this_thread()?));
        }
        let _headroom = Mapping::new(HEADROOM)?;
        let wanted = class.reserved + class.in_use;
        let mut count = wanted.clamp(*SLAB_STACKS.start(), *SLAB_STACKS.end());
        loop {
            match Slab::new(index, class.size, count) {
                Err(_) if count > 1 => count /= 2,
                result => return result,
            }
        }
    }

    #[inline]
    pub fn take(&self, reservation: Reservation) -> Stack {
        let class = &mut self.classes.borrow_mut()[reservation.class];
        class.reserved -= 1;
        class.in_use += 1;
        let warm = class.warm.pop_back();
        class.unused = class.unused.min(class.warm.len());
        warm.unwrap_or_else(|| {
            let stack = class.cold.pop().expect("a stack was reserved");
            stack.slab.cold.update(|cold| cold - 1);
            stack
        })
    }

    #[inline(always)]
    pub fn give_back(&self, stack: Stack) {
        let class = &mut self.classes.borrow_mut()[stack.slab.class];
        class.in_use -= 1;
        class.warm.push_back(stack);
        if !self.tended.get() && class.warm.len() > KEPT_UNTENDED {
            class.cool_oldest();
            if class.in_use == 0 {
                class.unmap_cold_slabs();
            }
        }
    }

    /// Whether enough stacks lie idle to be worth a [`Pool::mark`] and a later [`Pool::trim`].
    pub fn has_surplus(&self) -> bool {
        self.classes.borrow().iter().any(|class| {
            class.warm.len() > KEPT_WARM
                || class.cold.len() > class.reserved + *SLAB_STACKS.end() && class.has_cold_slab()
        })
    }

    /// Starts to watch which warm stacks go unused.
    pub fn mark(&self) {
        for class in self.classes.borrow_mut().iter_mut() {
            class.unused = class.warm.len();
        }
    }

    /// Frees up to `most` stacks that lay unused since the mark. Returns whether that was all.
    pub fn trim(&self, mut most: usize) -> bool {
        for class in self.classes.borrow_mut().iter_mut() {
            while class.unused > 0 && class.warm.len() > KEPT_WARM {
                if most == 0 {
                    return false;
                }
                most -= 1;
                class.cool_oldest();
            }
            class.unmap_cold_slabs();
        }
        true
    }

    /// Takes on the duty of trimming, or gives it up and frees what can be freed.
    pub fn set_tended(&self, tended: bool) {
        self.tended.set(tended);
        if !tended {
            self.classes.borrow_mut().iter_mut().for_each(Class::clear);
        }
    }

    pub fn usage(&self) -> Usage {
        let mut usage = Usage::default();
        for class in self.classes.borrow().iter() {
            usage.in_use += class.in_use;
            usage.warm += class.warm.len();
            usage.bytes += (class.in_use + class.warm.len()) * class.size;
        }
        usage
    }
}

impl Class {
    fn push_cold(&mut self, stack: Stack) {
        stack.slab.cold.update(|cold| cold + 1);
        self.cold.push(stack);
    }

    #[cold]
    fn cool_oldest(&mut self) {
        if let Some(mut stack) = self.warm.pop_front() {
            self.unused = self.unused.saturating_sub(1);
            stack.discard();
            self.push_cold(stack);
        }
    }

    /// Whether the slab being cut is wholly cold, as after a batch that reserved many stacks and
    /// used few.
    fn has_cold_slab(&self) -> bool {
        self.slab.as_ref().is_some_and(|slab| slab.cold == slab.cut)
    }

    /// Only unmapping frees the page tables, which weigh half as much as a shallow stack.
    fn unmap_cold_slabs(&mut self) {
        let in_use = |slab: &Slab| slab.cold != slab.cut;
        let kept = self.cold.iter().filter(|stack| in_use(&stack.slab)).count();
        if self.warm.len() + kept >= self.reserved {
            self.slab.take_if(|slab| !in_use(slab));
            self.cold.retain(|stack| in_use(&stack.slab));
            self.cold.shrink_to_fit();
            self.warm.shrink_to_fit();
        }
    }

    /// Frees every idle stack, without a call for each where its whole slab goes.
    fn clear(&mut self) {
        let mut warm = std::mem::take(&mut self.warm);
        self.unused = 0;
        for stack in &warm {
            stack.slab.cold.update(|cold| cold + 1);
        }
        for stack in warm.iter_mut().filter(|stack| stack.slab.cold != stack.slab.cut) {
            stack.discard();
        }
        self.cold.extend(warm);
        self.unmap_cold_slabs();
    }
}
