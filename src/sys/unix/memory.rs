//! Anonymous memory, whose pages cost nothing until they are touched.

use std::cell::Cell;
use std::ops::Range;
use std::{io, mem, ptr};

use super::check;

/// A multiple of the page size on every supported system.
pub(in crate::sys) const GRAIN: usize = 64 << 10;

#[cfg(target_os = "linux")]
const FLAGS: libc::c_int =
    libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_NORESERVE | libc::MAP_STACK;
#[cfg(not(target_os = "linux"))]
const FLAGS: libc::c_int = libc::MAP_PRIVATE | libc::MAP_ANON;
const ACCESS: libc::c_int = libc::PROT_READ | libc::PROT_WRITE;

/// What to look at when a [`Mapping`] is refused.
pub(in crate::sys) const LIMITS: &str = "`ulimit -v` and vm.max_map_count";

/// A range of address space, unmapped on drop.
pub(in crate::sys) struct Mapping {
    start: usize,
    len: usize,
    /// Set if [`Mapping::reset`] failed. That may leave a hole which someone else then maps, so the
    /// range is never unmapped.
    may_have_hole: Cell<bool>,
}

impl Mapping {
    pub fn new(len: usize) -> io::Result<Mapping> {
        // SAFETY: the kernel picks a free range, so no existing memory changes.
        let start = unsafe { map(0, len, 0) }?;
        Ok(Mapping { start, len, may_have_hole: Cell::new(false) })
    }

    pub fn start(&self) -> usize {
        self.start
    }

    pub fn contains(&self, address: usize) -> bool {
        address.wrapping_sub(self.start) < self.len
    }

    /// Makes `range` as it was when new. Unlike [`discard`], this also removes its guards and frees
    /// its page tables.
    ///
    /// # Safety
    ///
    /// The range is whole pages of this mapping, and holds no live value. After an error it must never
    /// be used again.
    pub unsafe fn reset(&self, range: Range<usize>) -> io::Result<()> {
        // SAFETY: the caller gives up the contents.
        let mapped = unsafe { map(range.start, range.len(), libc::MAP_FIXED) };
        mapped.map(drop).inspect_err(|_| self.may_have_hole.set(true))
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if !self.may_have_hole.get() {
            // SAFETY: the range is ours, and whoever uses it keeps this value alive.
            unsafe { libc::munmap(self.start as *mut _, self.len) };
        }
    }
}

/// Maps zeros, and returns their address.
///
/// # Safety
///
/// With `MAP_FIXED` among the flags, the range is the caller's and holds no live value.
unsafe fn map(start: usize, len: usize, flags: libc::c_int) -> io::Result<usize> {
    let start = ptr::without_provenance_mut(start);
    // SAFETY: the caller's promise.
    let start = unsafe { libc::mmap(start, len, ACCESS, FLAGS | flags, -1, 0) };
    check(start as isize)?;
    // A huge page would commit 2 MiB for a stack's first byte. MAP_STACK forbids huge pages only from
    // Linux 6.7, and a kernel that refuses this advice has none.
    #[cfg(target_os = "linux")]
    // SAFETY: the range is ours, and this advice leaves its contents alone.
    unsafe {
        libc::madvise(start, len, libc::MADV_NOHUGEPAGE)
    };
    Ok(start as usize)
}

/// The part of a stack's `range` that can be touched, which here is all.
pub(in crate::sys) fn usable_part(range: Range<usize>) -> Range<usize> {
    range
}

/// Gives the pages that lie wholly within `range` back to the system. They read as zeros afterwards,
/// unless they are locked.
///
/// # Safety
///
/// The range is the caller's own writable memory, and holds no live value.
pub(in crate::sys) unsafe fn discard(range: Range<usize>) {
    let page = page_size();
    let pages = range.start.next_multiple_of(page)..range.end / page * page;
    if pages.is_empty() {
        return;
    }
    #[cfg(target_os = "linux")]
    // SAFETY: the caller gives up the contents.
    unsafe {
        libc::madvise(pages.start as *mut _, pages.len(), libc::MADV_DONTNEED)
    };
    // MADV_DONTNEED frees nothing on macOS.
    #[cfg(not(target_os = "linux"))]
    // SAFETY: the caller gives up the contents, and the new pages have the same access.
    let _ = unsafe { map(pages.start, pages.len(), libc::MAP_FIXED) };
}

/// Zeroes part of the stack that the caller runs on.
pub(in crate::sys) use discard as zero;

pub(crate) fn page_size() -> usize {
    // SAFETY: `sysconf` only reads a constant.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// How many times this thread has touched a page that had no memory behind it. macOS counts only for
/// the whole process.
pub(crate) fn page_faults() -> u64 {
    #[cfg(target_os = "linux")]
    const WHOSE: libc::c_int = libc::RUSAGE_THREAD;
    #[cfg(not(target_os = "linux"))]
    const WHOSE: libc::c_int = libc::RUSAGE_SELF;
    // SAFETY: zeros are a valid `rusage`, and the call writes no more than one.
    unsafe {
        let mut usage: libc::rusage = mem::zeroed();
        libc::getrusage(WHOSE, &mut usage);
        usage.ru_minflt as u64
    }
}
