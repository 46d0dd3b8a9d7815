//! Getting freed heap memory back to the system, a little at a time.
//!
//! glibc's allocator returns only the top of its heap, so one live value can keep the memory of a
//! million ended tasks. Its own remedy, `malloc_trim`, handles the whole heap in one call and locks out
//! every thread meanwhile. What is here only allocates and frees, so it is harmless to any allocator.

use std::hint::black_box;

/// Has the allocator merge the small blocks that were freed since the last call.
///
/// glibc puts that off until it is asked for a large block. With a million small ones waiting, that one
/// request would take a tenth of a second.
pub(crate) fn merge_freed_blocks() {
    black_box(Vec::<u8>::with_capacity(4 << 10));
}

/// A large block of the heap whose pages have gone back to the system.
///
/// An allocator cuts it from freed memory if it can. Keep each block until there are as many as there
/// was freed memory, or the next would be cut from the same place.
pub(crate) struct EmptiedBlock {
    _block: Vec<u8>,
}

impl EmptiedBlock {
    /// Small enough to fit between values that live on, and large enough that the page which holds the
    /// allocator's own header does not matter.
    pub const SIZE: usize = 128 << 10;

    /// `None` if there is no memory, and on other systems than Linux, whose allocators return pages by themselves.
    pub fn new() -> Option<EmptiedBlock> {
        if !cfg!(target_os = "linux") {
            return None;
        }
        let mut block = Vec::<u8>::new();
        block.try_reserve_exact(EmptiedBlock::SIZE).ok()?;
        let start = block.as_mut_ptr() as usize;
        // SAFETY: the range is the vector's spare capacity, which is ours and holds no value.
        unsafe { super::memory::discard(start..start + EmptiedBlock::SIZE) };
        Some(EmptiedBlock { _block: block })
    }
}
