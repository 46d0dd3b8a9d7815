//! Asking the processor to load memory that will be needed soon. It is only a hint, so any address will do.

const CACHE_LINE: usize = 64;

/// Begins to load about `len` bytes, from `start` upwards.
#[inline]
pub(crate) fn bytes(start: usize, len: usize) {
    for address in (0..len.div_ceil(CACHE_LINE)).map(|line| start.wrapping_add(line * CACHE_LINE)) {
        // SAFETY: a prefetch never faults, and changes nothing that a program can see.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!("prefetcht0 [{}]", in(reg) address, options(readonly, nostack, preserves_flags));
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags));
        }
    }
}

/// Begins to load all of a `T` in an `Rc` or an `Arc`, and the two counts that lie just before it.
#[inline]
pub(crate) fn counted<T>(address: usize) {
    let counts = size_of::<[usize; 2]>();
    bytes(address.wrapping_sub(counts), counts + size_of::<T>());
    // Unless the value starts on a cache line, it may reach into one more.
    bytes(address.wrapping_add(size_of::<T>() - 1), 1);
}
