//! The stacks of one size.
//!
//! An idle stack is *warm* if it still has its memory, and *cold* if not. There are
//! always at least as many idle stacks as reservations.

use std::collections::VecDeque;
use std::io;
use std::ops::RangeInclusive;
use std::rc::Rc;

use super::slab::{ClassIndex, Cold, Stack, StackSlab};
use crate::steps::{self, Progress};
use crate::sys::explain;
use crate::sys::memory::{LIMITS, Mapping};

/// Slabs double from the first size to the last, so few stacks cost little and many cost few calls.
const STACKS_PER_SLAB: RangeInclusive<usize> = 4..=1024;

/// Address space that a new slab must leave free, so that running fibres can still allocate.
const HEADROOM: usize = 32 << 20;

/// Idle stacks that are too few to be worth waking the thread for.
const KEPT_WARM: usize = 4;
pub(super) const KEPT_COLD: usize = 256;

/// How many stacks one step retires. That takes no system call.
const RETIRED_PER_STEP: usize = 256;

/// Names the limits behind a mapping that could not be made.
pub(super) fn out_of_address_space(error: io::Error) -> io::Error {
    explain(format_args!("out of address space (see {LIMITS})"), error)
}

#[derive(Default)]
pub(super) struct SizeClass {
    size: usize,
    /// The most recently used is at the back.
    warm: VecDeque<Stack>,
    cold: Vec<Cold>,
    reserved: usize,
    in_use: usize,
    /// How many at the front of `warm` have lain unused since [`SizeClass::mark`].
    unused: usize,
    /// In order of address.
    slabs: Vec<Rc<StackSlab>>,
    /// The index of the slab that last had room.
    open: usize,
}

impl SizeClass {
    pub fn new(size: usize) -> SizeClass {
        SizeClass { size, ..SizeClass::default() }
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn in_use(&self) -> usize {
        self.in_use
    }

    #[inline]
    pub fn warm(&self) -> usize {
        self.warm.len()
    }

    /// Whether there is an idle stack that nobody has reserved.
    #[inline]
    pub fn has_spare(&self) -> bool {
        self.reserved < self.warm.len() + self.cold.len()
    }

    /// Makes one more idle stack. `index` is this class's own, in the pool.
    pub fn add_spare(&mut self, index: ClassIndex) -> io::Result<()> {
        if !self.slabs.get(self.open).is_some_and(|slab| slab.has_room()) {
            self.open = match self.slabs.iter().position(|slab| slab.has_room()) {
                Some(open) => open,
                None => self.add_slab(index).map_err(out_of_address_space)?,
            };
        }
        self.cold.push(self.slabs[self.open].cut()?);
        Ok(())
    }

    /// Returns where the new slab stands in `slabs`.
    fn add_slab(&mut self, index: ClassIndex) -> io::Result<usize> {
        let _headroom = Mapping::new(HEADROOM)?;
        let wanted = self.reserved + self.in_use;
        let mut count = wanted.clamp(*STACKS_PER_SLAB.start(), *STACKS_PER_SLAB.end());
        let slab = loop {
            match StackSlab::new(index, self.size, count) {
                Err(_) if count > 1 => count /= 2,
                result => break result?,
            }
        };
        let position = self.slabs.partition_point(|other| other.start() < slab.start());
        self.slabs.insert(position, slab);
        Ok(position)
    }

    /// There must be a spare.
    #[inline]
    pub fn reserve(&mut self) {
        self.reserved += 1;
    }

    pub fn release(&mut self, count: usize) {
        self.reserved -= count;
    }

    /// Redeems a reservation with the stack that was used last, as it is likeliest to be in the cache.
    #[inline]
    pub fn take(&mut self) -> Stack {
        self.reserved -= 1;
        self.in_use += 1;
        let warm = self.warm.pop_back();
        self.unused = self.unused.min(self.warm.len());
        warm.unwrap_or_else(|| self.cold.pop().expect("a stack was reserved").into_stack())
    }

    #[inline]
    pub fn give_back(&mut self, stack: Stack) {
        self.in_use -= 1;
        self.warm.push_back(stack);
    }

    pub fn address_space(&self) -> usize {
        self.slabs.iter().map(|slab| slab.bytes()).sum()
    }

    /// The slab that holds `address`.
    pub fn slab_around(&self, address: usize) -> Option<&StackSlab> {
        let above = self.slabs.partition_point(|slab| slab.start() <= address);
        self.slabs[..above].last().map(Rc::as_ref).filter(|slab| slab.contains(address))
    }

    #[inline]
    pub fn has_surplus(&self) -> bool {
        self.warm.len() > KEPT_WARM || self.has_cold_surplus()
    }

    #[inline]
    fn has_cold_surplus(&self) -> bool {
        self.cold.len() > self.reserved + KEPT_COLD
    }

    /// Starts to watch which warm stacks go unused.
    pub fn mark(&mut self) {
        self.unused = self.warm.len();
    }

    /// Retires some of the surplus: cold stacks, and warm ones that have lain unused since the mark.
    pub fn retire_some(&mut self) -> Progress {
        for _ in 0..RETIRED_PER_STEP {
            if self.has_cold_surplus() {
                if let Some(cold) = self.cold.pop() {
                    cold.retire();
                }
            } else if self.unused == 0 || self.warm.len() <= KEPT_WARM {
                return Progress::Done;
            } else if self.has_spare() {
                self.pop_oldest_warm().retire();
            } else {
                // It is reserved, so it keeps its guard. One system call is enough for a step.
                let mut stack = self.pop_oldest_warm();
                stack.discard();
                self.cold.push(Cold::Guarded(stack));
                break;
            }
        }
        Progress::More
    }

    fn pop_oldest_warm(&mut self) -> Stack {
        self.unused = self.unused.saturating_sub(1);
        self.warm.pop_front().expect("the caller has counted the warm stacks")
    }

    /// Frees some of what has been retired, and then the lists' unused capacity.
    pub fn free_some(&mut self) -> Progress {
        match self.slabs.iter().position(|slab| slab.has_retired() || !slab.is_in_use()) {
            Some(index) if self.slabs[index].has_retired() => self.slabs[index].free_some_retired(),
            Some(index) => drop(self.slabs.remove(index)),
            None => return steps::shrink(&mut self.cold).then(|| steps::shrink(&mut self.warm)),
        }
        Progress::More
    }

    /// Gives back the deep pages of the warm stack at `position`, counted from the oldest.
    pub fn discard_deep_pages(&mut self, position: usize) {
        self.warm[position].discard_deep_pages();
    }

    /// Frees all idle stacks but `kept` warm ones, at once. None may be reserved.
    #[cold]
    pub fn free_all_but(&mut self, kept: usize) {
        while self.warm.len() > kept {
            self.pop_oldest_warm().retire();
        }
        self.cold.drain(..).for_each(Cold::retire);
        self.slabs.retain(|slab| slab.is_in_use());
        while self.free_some() == Progress::More {}
    }
}
