//! Measuring how deep a stack gets: zero it, run the work, and look for the deepest word that changed.

use std::arch::asm;
use std::hint;

use super::pointer::stack_pointer;
use super::slab::Bounds;
use crate::sys::memory;

/// Runs `work` and measures how deep the current stack got. `None` if it is not one of ours.
pub(crate) fn measure_peak<T>(work: impl FnOnce() -> T) -> Option<(T, usize)> {
    /// Keeps the frames of `work` below those that exist while the stack is zeroed.
    #[inline(never)]
    fn call<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
    let bounds = Bounds::find(stack_pointer())?;
    /// Puts the stack's flag back as it was, even after a panic.
    struct Restore<'a>(&'a Bounds, bool);
    impl Drop for Restore<'_> {
        fn drop(&mut self) {
            // SAFETY: this value lives in a frame on that stack.
            unsafe { self.0.set_measured(self.1) };
        }
    }
    // SAFETY: we run on this stack.
    let _restore = Restore(&bounds, unsafe { bounds.set_measured(true) });
    zero_unused_part(&bounds);
    let value = hint::black_box(call(work));
    // SAFETY: the range is the mapped stack that we run on.
    let touched = |&word: &usize| unsafe { peek(word) } != 0;
    let deepest =
        memory::usable_part(bounds.bottom..bounds.top).step_by(size_of::<usize>()).find(touched);
    Some((value, bounds.bottom + bounds.size - deepest.unwrap_or(bounds.top)))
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
fn zero_unused_part(bounds: &Bounds) {
    // SAFETY: no frame lives there. A whole page is spared for the call itself.
    unsafe { memory::zero(bounds.bottom..stack_pointer() - memory::page_size()) };
}
