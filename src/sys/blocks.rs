//! Small blocks of the heap that are kept for reuse. Taking one costs a tenth of what the allocator does. It is for the
//! benchmark row `spawn-100`.

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ptr::NonNull;

use crate::steps::Progress;

const FREED_PER_STEP: usize = 256;

/// Every small value gets a block of this one layout, so any block does for the next.
///
/// With the allocator's own word, it fills 128 bytes.
#[repr(C)]
struct Block {
    /// While it is spare, the next spare one.
    next: Option<NonNull<Block>>,
    _payload: [u8; 112],
}

const BLOCK: Layout = Layout::new::<Block>();

#[inline]
fn is_small(layout: Layout) -> bool {
    layout.size() <= BLOCK.size() && layout.align() <= BLOCK.align()
}

#[derive(Default)]
pub(crate) struct SpareBlocks {
    first: Cell<Option<NonNull<Block>>>,
    len: Cell<usize>,
}

impl SpareBlocks {
    /// Allocates memory for a `T`, to be given to [`free`].
    #[inline]
    pub fn allocate<T>(&self) -> NonNull<T> {
        let layout = Layout::new::<T>();
        match is_small(layout) {
            true => self.pop().map_or_else(|| from_allocator(BLOCK), NonNull::cast).cast(),
            false => from_allocator(layout).cast(),
        }
    }

    #[inline]
    fn pop(&self) -> Option<NonNull<Block>> {
        let block = self.first.get()?;
        // SAFETY: a listed block is ours alone, and `free` has written its link.
        self.first.set(unsafe { (*block.as_ptr()).next });
        self.len.update(|len| len - 1);
        Some(block)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len.get()
    }

    pub fn free_some(&self) -> Progress {
        for block in std::iter::from_fn(|| self.pop()).take(FREED_PER_STEP) {
            // SAFETY: it came from the allocator with this layout, and has left the list.
            unsafe { alloc::dealloc(block.as_ptr().cast(), BLOCK) };
        }
        Progress::done_if(self.len() == 0)
    }
}

impl Drop for SpareBlocks {
    fn drop(&mut self) {
        while self.free_some() == Progress::More {}
    }
}

#[inline(never)]
fn from_allocator(layout: Layout) -> NonNull<u8> {
    assert!(layout.size() > 0);
    // SAFETY: the size is not zero.
    NonNull::new(unsafe { alloc::alloc(layout) })
        .unwrap_or_else(|| alloc::handle_alloc_error(layout))
}

/// Frees `memory`, or keeps it among the `spares`.
///
/// # Safety
///
/// It came from any [`SpareBlocks::allocate`] for a type of this `layout`, and is never used again.
#[inline]
pub(crate) unsafe fn free(memory: NonNull<u8>, layout: Layout, spares: Option<&SpareBlocks>) {
    match spares {
        Some(spares) if is_small(layout) => {
            let block = memory.cast::<Block>();
            // SAFETY: it is a block, and the caller has given it up.
            unsafe { (&raw mut (*block.as_ptr()).next).write(spares.first.replace(Some(block))) };
            spares.len.update(|len| len + 1);
        }
        // SAFETY: this is the layout that `allocate` chose.
        _ => unsafe {
            alloc::dealloc(memory.as_ptr(), if is_small(layout) { BLOCK } else { layout })
        },
    }
}

#[cfg(test)]
mod tests;
