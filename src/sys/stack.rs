//! Guarded stacks, cut from slabs so that a million of them need only a few mappings.
//!
//! ```text
//!  low                                                                  high
//!  | guard |  <- frames grow down | plate | stagger | guard |  <- ...
//!  '---------------------- one stride --------------'
//! ```
//!
//! Each [`Stack`] keeps its slab mapped, and no two cover the same stride.

use std::arch::asm;
use std::cell::{Cell, RefCell};
use std::mem::MaybeUninit;
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;
use std::{hint, io, ptr};

use corosensei::stack::StackPointer;
use corosensei::stack::valgrind::ValgrindStackRegistration;

use super::guard::{self, Guards};
use super::mapping::{self, Mapping};

/// Tops are spread over this many cache lines. Were they all at a page's end, they would compete
/// for the same few cache sets. Half a page leaves a shallow task within one page.
const STAGGERED_LINES: usize = 32;
const CACHE_LINE: usize = 64;

thread_local! {
    /// This thread's slabs, linked so that a signal handler can walk them without a lock.
    static SLABS: Cell<*const Slab> = const { Cell::new(ptr::null()) };
}

/// Who runs on a stack, for the message about its overflow.
pub(crate) struct Owner {
    /// What to call it: "task" or "coroutine".
    pub kind: &'static &'static str,
    pub name: Option<Arc<str>>,
    pub site: &'static Location<'static>,
}

/// Sits above a stack's first frame. Fresh pages are zero, which reads as vacant.
#[repr(C, align(16))]
struct Plate {
    occupied: bool,
    owner: MaybeUninit<Owner>,
}

/// One mapping of equal strides, which get their guards as they are first needed.
pub(super) struct Slab {
    /// The usable bytes of each stack.
    pub size: usize,
    /// The pool's size class that the stacks go back to.
    pub class: usize,
    /// How many stacks have been cut.
    pub cut: Cell<usize>,
    /// How many of those the pool holds with no memory behind them.
    pub cold: Cell<usize>,
    guards: RefCell<Guards>,
    valgrind: RefCell<Vec<ValgrindStackRegistration>>,
    mapping: Mapping,
    next: Cell<*const Slab>,
}

impl Slab {
    /// Maps room for `count` stacks. `size` is a multiple of the page size.
    pub fn new(class: usize, size: usize, count: usize) -> io::Result<Rc<Slab>> {
        let len = size.checked_add(guard::SIZE).and_then(|stride| stride.checked_mul(count));
        let slab = Rc::new(Slab {
            size,
            class,
            cut: Cell::new(0),
            cold: Cell::new(0),
            guards: RefCell::default(),
            valgrind: RefCell::default(),
            mapping: Mapping::new(len.ok_or(io::ErrorKind::OutOfMemory)?)?,
            next: Cell::new(SLABS.get()),
        });
        SLABS.set(Rc::as_ptr(&slab));
        Ok(slab)
    }

    fn stride(&self) -> usize {
        guard::SIZE + self.size
    }

    pub fn is_used_up(&self) -> bool {
        self.cut.get() * self.stride() == self.mapping.len
    }

    /// Guards the next stride and hands it out.
    pub fn cut(self: &Rc<Slab>) -> io::Result<Stack> {
        assert!(!self.is_used_up());
        let place = self.place(self.cut.get());
        // SAFETY: this stride is inside the mapping and has never been handed out.
        unsafe { self.guards.borrow_mut().install(place.bottom - guard::SIZE)? };
        let registration = ValgrindStackRegistration::new(place.bottom as *mut u8, self.size);
        self.valgrind.borrow_mut().push(registration);
        self.cut.set(self.cut.get() + 1);
        Ok(Stack { slab: self.clone(), top: place.top })
    }

    fn place(&self, index: usize) -> Place {
        let bottom = self.mapping.start + index * self.stride() + guard::SIZE;
        let stagger = index % STAGGERED_LINES * CACHE_LINE;
        Place { bottom, top: bottom + self.size - stagger - size_of::<Plate>(), size: self.size }
    }

    fn place_around(&self, address: usize) -> Place {
        self.place((address - self.mapping.start) / self.stride())
    }
}

impl Drop for Slab {
    fn drop(&mut self) {
        SLABS.with(|head| {
            let mut link = head;
            while !ptr::eq(link.get(), self) {
                // SAFETY: a slab never leaves its thread and is listed from `new` until here, so
                // every link before this slab points to a live one.
                link = unsafe { &(*link.get()).next };
            }
            link.set(self.next.get());
        });
    }
}

/// The addresses of one stack.
pub(super) struct Place {
    /// The lowest usable byte. The guard lies below.
    pub bottom: usize,
    /// Where frames begin. The plate lies above.
    pub top: usize,
    pub size: usize,
}

impl Place {
    /// The stack of this thread whose stride holds `address`. Safe in a signal handler.
    pub fn find(address: usize) -> Option<Place> {
        let mut next = SLABS.get();
        // SAFETY: a listed slab is alive, as its drop unlinks it first.
        while let Some(slab) = unsafe { next.as_ref() } {
            if slab.mapping.contains(address) {
                return Some(slab.place_around(address));
            }
            next = slab.next.get();
        }
        None
    }

    /// Who runs on this stack.
    ///
    /// # Safety
    ///
    /// The stack is neither vacated nor unmapped while the result is in use.
    pub unsafe fn owner(&self) -> Option<&Owner> {
        // SAFETY: the plate is mapped, and `occupied` is true only while `owner` is written.
        unsafe {
            let plate = &*(self.top as *const Plate);
            plate.occupied.then(|| plate.owner.assume_init_ref())
        }
    }
}

/// The sole right to one guarded stride of a slab.
pub(crate) struct Stack {
    pub(super) slab: Rc<Slab>,
    top: usize,
}

impl Stack {
    #[inline]
    pub(super) fn occupy(&mut self, owner: Owner) {
        let plate = Plate { occupied: true, owner: MaybeUninit::new(owner) };
        // SAFETY: the plate is aligned, mapped and ours alone.
        unsafe { (self.top as *mut Plate).write(plate) };
    }

    #[inline]
    pub(super) fn vacate(&mut self) {
        // SAFETY: the plate is ours alone, and is either zeros or what `occupy` wrote.
        let plate = unsafe { &mut *(self.top as *mut Plate) };
        if std::mem::take(&mut plate.occupied) {
            // SAFETY: it was occupied, and the cleared flag stops a second drop.
            unsafe { plate.owner.assume_init_drop() };
        }
    }

    /// Gives the stack's memory back to the system. The guard stays.
    pub(super) fn discard(&mut self) {
        let place = self.slab.place_around(self.top);
        // SAFETY: a fibre owns its stack, so none runs on one that we can borrow mutably.
        unsafe { mapping::discard(place.bottom, place.size) };
    }

    /// A range that holds every frame on this stack and none on another.
    pub(super) fn span(&self) -> std::ops::Range<usize> {
        self.top - self.slab.size..self.top
    }
}

// SAFETY: `base` is 16-aligned, the range down to `limit` stays mapped as long as `self` lives, it
// ends in a guard, and the pool makes no stack under corosensei's minimum.
unsafe impl corosensei::stack::Stack for Stack {
    #[inline]
    fn base(&self) -> StackPointer {
        // SAFETY: `top` lies above a guard in a mapping, so it is not zero.
        unsafe { StackPointer::new_unchecked(self.top) }
    }

    fn limit(&self) -> StackPointer {
        let guard = self.slab.place_around(self.top).bottom - guard::SIZE;
        StackPointer::new(guard).expect("a mapping never starts at zero")
    }
}

/// The stack pointer.
#[inline(always)]
pub(super) fn here() -> usize {
    let pointer;
    // SAFETY: this copies one register to another.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("mov {}, rsp", out(reg) pointer, options(nomem, nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        asm!("mov {}, sp", out(reg) pointer, options(nomem, nostack, preserves_flags));
    }
    pointer
}

/// Runs `work` and measures how deep the current stack got. `None` if it is not one of ours.
pub(crate) fn measure<T>(work: impl FnOnce() -> T) -> Option<(T, usize)> {
    /// Keeps the frames of `work` below those that exist while the stack is wiped.
    #[inline(never)]
    fn call<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
    let place = Place::find(here())?;
    wipe_below_here(&place);
    let value = hint::black_box(call(work));
    // SAFETY: the range is the mapped stack that we run on.
    let touched = |&word: &usize| unsafe { peek(word) } != 0;
    let deepest = (place.bottom..place.top).step_by(size_of::<usize>()).find(touched);
    Some((value, place.bottom + place.size - deepest.unwrap_or(place.top)))
}

/// Reads a word that may be uninitialised, which only assembly may do.
///
/// # Safety
///
/// `address` must be aligned and readable.
#[inline(always)]
unsafe fn peek(address: usize) -> usize {
    let word;
    // SAFETY: this is one load from `address`, for which the caller vouches.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("mov {}, [{}]", out(reg) word, in(reg) address, options(readonly, nostack));
        #[cfg(target_arch = "aarch64")]
        asm!("ldr {}, [{}]", out(reg) word, in(reg) address, options(readonly, nostack));
    }
    word
}

/// Zeroes what earlier calls and earlier owners left on the current stack.
#[inline(never)]
fn wipe_below_here(place: &Place) {
    let page = mapping::page_size();
    let end = (here() - page) / page * page;
    if end > place.bottom {
        // SAFETY: no frame lives there. A whole page is spared for the call itself.
        unsafe { mapping::discard(place.bottom, end - place.bottom) };
    }
}
