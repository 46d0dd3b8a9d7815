//! Guarded stacks, cut from large mappings so that a million of them need only a few.
//!
//! Such a mapping is a slab. It is a row of equal strides, and each can hold one stack:
//!
//! ```text
//!  low                                                                   high
//!  | guard |  <- frames grow down | header | offset | guard |  <- ...
//!  '---------------------- one stride --------------'
//! ```
//!
//! Each [`Stack`] keeps its slab mapped, and no two cover the same stride.

use std::cell::{Cell, RefCell};
use std::mem::{self, MaybeUninit};
use std::ops::Range;
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;
use std::{io, ptr};

use corosensei::stack::StackPointer;
use corosensei::stack::valgrind::ValgrindStackRegistration;

use crate::panics::abort;
use crate::sys::memory::{self, Mapping};
use crate::sys::system::guard::{self, Guard};

/// The tops of stacks are offset by up to this many cache lines. Were they all at a page's end, they
/// would compete for the same few cache sets. Half a page leaves a shallow task within one page.
/// It is for the benchmark row `yield-10k`.
const OFFSET_LINES: usize = 32;
const CACHE_LINE: usize = 64;

/// How much of a stack stays in memory below its deepest live frame. That covers the red zone and the
/// frames of the switch itself, and spares ordinary calls a page fault.
const KEPT_BELOW_FRAMES: usize = 8 << 10;

/// About how much address space one call frees, unless a single stack is larger. Even if all of it
/// was touched, that takes only a few milliseconds.
const FREED_AT_ONCE: usize = 16 << 20;

/// The address space that one page table covers. It is freed only by a call that covers all of that.
const PAGE_TABLE_SPAN: usize = 2 << 20;

thread_local! {
    /// This thread's slabs, linked so that a signal handler can walk them without a lock.
    static SLABS: Cell<*const StackSlab> = const { Cell::new(ptr::null()) };
}

/// The place of a size class in the pool.
pub(super) type ClassIndex = u32;

/// Who runs on a stack, for the message about its overflow.
pub(crate) struct Owner {
    /// What to call it: "task" or "coroutine".
    pub kind: &'static &'static str,
    pub name: Option<Arc<str>>,
    pub site: &'static Location<'static>,
}

/// Sits above a stack's first frame. On a fresh page it is all zeros, which means no owner.
#[repr(C, align(16))]
struct Header {
    has_owner: bool,
    /// Whether the stack's peak is being measured, which needs the pages that it has left behind.
    is_measured: bool,
    owner: MaybeUninit<Owner>,
}

enum Stride {
    /// It has no guard and no memory.
    Blank,
    /// A [`Promised`] owns it. It still has no guard and no memory.
    Promised,
    /// A [`Stack`] owns it.
    Cut { guard: Guard, _valgrind: ValgrindStackRegistration },
    /// Its stack has been given up, but the guard and the memory are still there.
    Retired { _guard: Guard },
    /// It could not be made blank, and must never be used again.
    Lost,
}

pub(super) struct StackSlab {
    /// The usable bytes of each stack.
    size: usize,
    /// The index of the pool's size class that the stacks go back to.
    class: ClassIndex,
    strides: RefCell<Vec<Stride>>,
    /// No stride before this one is blank.
    first_blank: Cell<usize>,
    /// How many strides are promised or cut.
    cut: Cell<usize>,
    /// Whether the latest guard was a marker in the page tables. Markers count against no limit, so making the next
    /// guard can be put off.
    has_markers: Cell<bool>,
    retired: Cell<usize>,
    mapping: Mapping,
    next: Cell<*const StackSlab>,
}

impl StackSlab {
    /// Maps a slab of `count` stacks. `size` is a multiple of the page size.
    pub fn new(class: ClassIndex, size: usize, count: usize) -> io::Result<Rc<StackSlab>> {
        let len = size.checked_add(guard::SIZE).and_then(|stride| stride.checked_mul(count));
        let slab = Rc::new(StackSlab {
            size,
            class,
            strides: RefCell::new((0..count).map(|_| Stride::Blank).collect()),
            first_blank: Cell::new(0),
            cut: Cell::new(0),
            has_markers: Cell::new(false),
            retired: Cell::new(0),
            mapping: Mapping::new(len.ok_or(io::ErrorKind::OutOfMemory)?)?,
            next: Cell::new(SLABS.get()),
        });
        SLABS.set(Rc::as_ptr(&slab));
        Ok(slab)
    }

    pub fn start(&self) -> usize {
        self.mapping.start()
    }

    /// The usable bytes of all its stacks.
    pub fn bytes(&self) -> usize {
        self.size * self.strides.borrow().len()
    }

    pub fn contains(&self, address: usize) -> bool {
        self.mapping.contains(address)
    }

    /// Whether any stack that was cut from it has not been retired.
    pub fn is_in_use(&self) -> bool {
        self.cut.get() > 0
    }

    pub fn has_retired(&self) -> bool {
        self.retired.get() > 0
    }

    /// Whether another stack can be cut.
    pub fn has_room(&self) -> bool {
        let rest = &self.strides.borrow()[self.first_blank.get()..];
        let skipped = rest.iter().take_while(|stride| !matches!(stride, Stride::Blank)).count();
        self.first_blank.update(|first| first + skipped);
        skipped < rest.len()
    }

    /// Hands out a blank stride. It is guarded at once if that could fail for a limit.
    pub fn cut(self: &Rc<StackSlab>) -> io::Result<Cold> {
        assert!(self.has_room());
        let index = self.first_blank.get();
        let cold = if self.has_markers.get() {
            self.strides.borrow_mut()[index] = Stride::Promised;
            Cold::Promised(Promised { slab: self.clone(), index })
        } else {
            // SAFETY: nobody has the stride while it is blank.
            Cold::Guarded(unsafe { self.guard(index)? })
        };
        self.cut.update(|cut| cut + 1);
        Ok(cold)
    }

    /// Makes a stack of the stride at `index`.
    ///
    /// # Safety
    ///
    /// The stride is one of this slab's, and is blank or promised to the caller.
    unsafe fn guard(self: &Rc<StackSlab>, index: usize) -> io::Result<Stack> {
        let bounds = self.bounds(index);
        // SAFETY: the caller's promise.
        let guard = unsafe { Guard::install(bounds.bottom..bounds.bottom + self.size)? };
        self.has_markers.set(guard.is_marker());
        let _valgrind = ValgrindStackRegistration::new(bounds.bottom as *mut u8, self.size);
        self.strides.borrow_mut()[index] = Stride::Cut { guard, _valgrind };
        Ok(Stack { slab: self.clone(), top: bounds.top })
    }

    /// Frees the memory, guards and page tables of the first few retired strides, in one call.
    pub fn free_some_retired(&self) {
        let mut strides = self.strides.borrow_mut();
        let is_retired = |stride: &&Stride| matches!(stride, Stride::Retired { .. });
        let is_blank = |stride: &&Stride| matches!(stride, Stride::Blank);
        let Some(first) = strides.iter().position(|stride| is_retired(&stride)) else { return };
        let most = FREED_AT_ONCE.div_ceil(self.stride_len());
        let count = strides[first..].iter().take(most).take_while(is_retired).count();

        // Blank neighbours are taken in, as they may share a page table with these.
        let reach = PAGE_TABLE_SPAN.div_ceil(self.stride_len());
        let before = strides[..first].iter().rev().take(reach).take_while(is_blank).count();
        let after = strides[first + count..].iter().take(reach).take_while(is_blank).count();
        let (start, end) = (first - before, first + count + after);

        // SAFETY: no `Stack` owns a retired or blank stride, and a lost one is never cut.
        let freed = unsafe { self.mapping.reset(self.address_of(start)..self.address_of(end)) };
        strides[start..end].fill_with(|| if freed.is_ok() { Stride::Blank } else { Stride::Lost });
        self.retired.update(|retired| retired - count);
        self.first_blank.update(|first| first.min(start));
    }

    /// Gives back the pages of one stack that lie well below its deepest live frame. Returns how many bytes
    /// are live.
    ///
    /// # Safety
    ///
    /// `deepest` lies in a stack of this slab. Whatever runs on that stack is stopped, and has nothing
    /// live more than a page below `deepest`.
    pub unsafe fn discard_below(&self, deepest: usize) -> usize {
        let bounds = self.bounds_around(deepest);
        // SAFETY: the header is mapped, and only this thread uses it.
        if !unsafe { (*bounds.header()).is_measured } {
            // SAFETY: the caller vouches that nothing lives there.
            unsafe { memory::discard(bounds.bottom..deepest - KEPT_BELOW_FRAMES) };
        }
        bounds.top - deepest
    }

    fn stride_len(&self) -> usize {
        guard::SIZE + self.size
    }

    fn address_of(&self, index: usize) -> usize {
        self.start() + index * self.stride_len()
    }

    fn index_of(&self, address: usize) -> usize {
        (address - self.start()) / self.stride_len()
    }

    fn bounds(&self, index: usize) -> Bounds {
        let bottom = self.address_of(index) + guard::SIZE;
        let offset = index % OFFSET_LINES * CACHE_LINE;
        Bounds { bottom, top: bottom + self.size - offset - size_of::<Header>(), size: self.size }
    }

    fn bounds_around(&self, address: usize) -> Bounds {
        self.bounds(self.index_of(address))
    }
}

impl Drop for StackSlab {
    fn drop(&mut self) {
        SLABS.with(|head| {
            let mut link = head;
            // SAFETY: a slab never leaves its thread and is listed from `new` until here, so
            // every link points to a live one.
            while let Some(slab) = unsafe { link.get().as_ref() } {
                if ptr::eq(slab, self) {
                    return link.set(self.next.get());
                }
                link = &slab.next;
            }
            // MinGW's thread-locals are freed and start afresh as a thread ends, so the list may be a new one.
        });
    }
}

/// The addresses of one stack.
pub(super) struct Bounds {
    /// The lowest usable byte. The guard lies below.
    pub bottom: usize,
    /// Where frames begin. The header lies above.
    pub top: usize,
    pub size: usize,
}

impl Bounds {
    /// The stack of this thread whose stride holds `address`. Safe in a signal handler.
    pub fn find(address: usize) -> Option<Bounds> {
        let mut next = SLABS.get();
        // SAFETY: a listed slab is alive, as its drop unlinks it first.
        while let Some(slab) = unsafe { next.as_ref() } {
            if slab.contains(address) {
                return Some(slab.bounds_around(address));
            }
            next = slab.next.get();
        }
        None
    }

    fn header(&self) -> *mut Header {
        self.top as *mut Header
    }

    /// Who runs on this stack.
    ///
    /// # Safety
    ///
    /// The stack stays mapped, and keeps its owner, while the result is in use.
    pub unsafe fn owner(&self) -> Option<&Owner> {
        // SAFETY: the header is mapped, and `has_owner` is true only while `owner` is written.
        unsafe {
            let header = &*self.header();
            header.has_owner.then(|| header.owner.assume_init_ref())
        }
    }

    /// Sets whether the stack's peak is being measured, and returns whether it was.
    ///
    /// # Safety
    ///
    /// The caller runs on this stack.
    pub unsafe fn set_measured(&self, is_measured: bool) -> bool {
        // SAFETY: the header is mapped, and only this thread uses it.
        unsafe { mem::replace(&mut (*self.header()).is_measured, is_measured) }
    }
}

/// A stack that has no memory.
pub(super) enum Cold {
    Guarded(Stack),
    /// Most tasks of a batch never need their own stack, and a guard takes a system call.
    Promised(Promised),
}

/// The sole right to one stride that has no guard yet.
pub(super) struct Promised {
    slab: Rc<StackSlab>,
    index: usize,
}

impl Cold {
    /// Aborts, as a failed allocation does, if the kernel has no memory left for the guard.
    pub fn into_stack(self) -> Stack {
        match self {
            Cold::Guarded(stack) => stack,
            // SAFETY: the promise was the stride's only owner, and it ends here.
            Cold::Promised(Promised { slab, index }) => unsafe { slab.guard(index) }
                .unwrap_or_else(|error| abort(&format!("a stack cannot be guarded: {error}"))),
        }
    }

    /// Gives the stride back to its slab.
    pub fn retire(self) {
        match self {
            Cold::Guarded(stack) => stack.retire(),
            Cold::Promised(Promised { slab, index }) => {
                slab.strides.borrow_mut()[index] = Stride::Blank;
                slab.cut.update(|cut| cut - 1);
                slab.first_blank.update(|first| first.min(index));
            }
        }
    }
}

/// The sole right to one guarded stride of a slab. A fibre owns the stack that it runs on, so nothing
/// runs on one that others can borrow.
pub(crate) struct Stack {
    slab: Rc<StackSlab>,
    top: usize,
}

impl Stack {
    /// The index of its size class in the pool.
    #[inline]
    pub(super) fn class(&self) -> ClassIndex {
        self.slab.class
    }

    #[inline]
    pub(super) fn header(&self) -> HeaderPointer {
        HeaderPointer(self.top as *mut Header)
    }

    /// Gives the stack's memory back to the system. The guard stays.
    pub(super) fn discard(&mut self) {
        let bounds = self.slab.bounds_around(self.top);
        // SAFETY: nothing runs on the stack.
        unsafe { memory::discard(bounds.bottom..bounds.bottom + bounds.size) };
    }

    /// Gives back all of the stack's memory but the top, which its next owner is sure to need.
    pub(super) fn discard_deep_pages(&mut self) {
        let bounds = self.slab.bounds_around(self.top);
        // SAFETY: nothing runs on the stack.
        unsafe { memory::discard(bounds.bottom..bounds.top - KEPT_BELOW_FRAMES) };
    }

    /// Gives the stride back to its slab, for [`StackSlab::free_some_retired`].
    pub(super) fn retire(self) {
        let stride = &mut self.slab.strides.borrow_mut()[self.slab.index_of(self.top)];
        if let Stride::Cut { guard, .. } = mem::replace(stride, Stride::Lost) {
            *stride = Stride::Retired { _guard: guard };
            self.slab.cut.update(|cut| cut - 1);
            self.slab.retired.update(|retired| retired + 1);
        }
    }

    /// A range that holds every frame on this stack and none on another.
    pub(super) fn span(&self) -> Range<usize> {
        self.top - self.slab.size..self.top
    }
}

/// Where a stack's [`Owner`] is written.
#[derive(Clone, Copy)]
pub(super) struct HeaderPointer(*mut Header);

impl HeaderPointer {
    /// The address just above the stack's frames.
    #[inline]
    pub fn top(self) -> usize {
        self.0.addr()
    }

    /// An owner that was not cleared is leaked.
    ///
    /// # Safety
    ///
    /// The caller owns the stack or runs on it.
    #[inline]
    pub unsafe fn set(self, owner: Owner) {
        // SAFETY: the header is the caller's alone, and is either zeros or what this wrote before.
        let header = unsafe { &mut *self.0 };
        header.owner.write(owner);
        (header.has_owner, header.is_measured) = (true, false);
    }

    /// # Safety
    ///
    /// As for [`HeaderPointer::set`].
    #[inline]
    pub unsafe fn clear(self) {
        // SAFETY: the header is the caller's alone, and is either zeros or what `set` wrote.
        let header = unsafe { &mut *self.0 };
        if mem::take(&mut header.has_owner) {
            // SAFETY: it had an owner, and the cleared flag stops a second drop.
            unsafe { header.owner.assume_init_drop() };
        }
    }
}

// SAFETY: `base` is 16-aligned, the range down to `limit` stays mapped as long as `self` lives, it
// ends in a guard, and the pool makes no stack under corosensei's minimum.
unsafe impl corosensei::stack::Stack for Stack {
    #[inline]
    fn base(&self) -> StackPointer {
        // corosensei's `resume` calls this, so it gets a frame pointer even where it is not inlined.
        super::frame_pointer::keep_frame_pointer();
        // SAFETY: `top` lies above a guard in a mapping, so it is not zero.
        unsafe { StackPointer::new_unchecked(self.top) }
    }

    fn limit(&self) -> StackPointer {
        let guard = self.slab.bounds_around(self.top).bottom - guard::SIZE;
        StackPointer::new(guard).expect("a mapping never starts at zero")
    }

    #[cfg(windows)]
    fn teb_fields(&self) -> corosensei::stack::StackTebFields {
        let Bounds { bottom, size, .. } = self.slab.bounds_around(self.top);
        guard::describe(bottom..bottom + size)
    }

    /// What a fibre that has never run reports is uninitialised, so `teb_fields` asks the system each time.
    #[cfg(windows)]
    fn update_teb_fields(&mut self, _: usize, _: usize) {}
}
