//! Keeping a stack switch safe for a profiler, which may unwind from any instruction.
//!
//! A function's unwind table says how to find its caller: from the frame pointer if it has one, and from
//! the stack pointer if not. A switch moves the stack pointer and does not tell the table, so an unwinder
//! that goes by it reads a wrong return address and crashes.
//!
//! The frame pointer has no such gap. If the functions on both sides of a switch have one, the register
//! points to the frame of one or the other at every instruction. At worst, a sample lacks a frame.
//!
//! This needs corosensei's switch to be inlined into ours, as it is in a release build. Other builds need
//! `-C force-frame-pointers=yes`.

/// Makes the whole of the calling function keep a frame pointer, so a rare branch is the cheapest place for
/// the call. On AArch64 every function that calls another has one.
///
/// Rust has no attribute for it. But a local that is aligned beyond the stack's own 16 bytes makes the
/// function round its stack pointer down, and only a frame pointer can undo that.
#[inline(always)]
pub(super) fn keep_frame_pointer() {
    #[cfg(target_arch = "x86_64")]
    {
        #[repr(align(32))]
        struct OverAligned(#[expect(dead_code)] u8);

        let local = std::mem::MaybeUninit::<OverAligned>::uninit();
        // SAFETY: there is no instruction. Passing the address only keeps the local from being left out.
        unsafe {
            std::arch::asm!("/* {} */", in(reg) &raw const local, options(readonly, nostack, preserves_flags));
        }
    }
}

/// A fibre's body, as it lies on the new stack.
///
/// For one instruction of a fibre's start, the unwind table takes the body's first word for a return
/// address. Zero there means that the backtrace has ended.
#[repr(C)]
pub(super) struct AfterZero<F> {
    zero: usize,
    body: F,
}

impl<F> AfterZero<F> {
    #[inline(always)]
    pub fn new(body: F) -> AfterZero<F> {
        AfterZero { zero: 0, body }
    }

    #[inline(always)]
    pub fn into_inner(self) -> F {
        self.body
    }
}
