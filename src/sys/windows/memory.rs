//! Address space, and the memory behind it.
//!
//! Windows charges for a page from the moment that it is *committed*, touched or not. So a [`Mapping`] is only
//! reserved, and a stack commits its pages as it grows.

use std::ops::Range;
use std::{io, ptr};

use windows_sys::Win32::System::Memory::{
    MEM_COMMIT, MEM_DECOMMIT, MEM_RELEASE, MEM_RESERVE, MEMORY_BASIC_INFORMATION, PAGE_READWRITE,
    VirtualAlloc, VirtualFree, VirtualQuery,
};
use windows_sys::Win32::System::ProcessStatus::{K32GetProcessMemoryInfo, PROCESS_MEMORY_COUNTERS};
use windows_sys::Win32::System::Threading::GetCurrentProcess;

use super::check;
use crate::panics::abort;

/// The unit in which address space is reserved.
pub(in crate::sys) const GRAIN: usize = 64 << 10;

pub(super) const PAGE: usize = 4 << 10;

/// What to look at when a [`Mapping`] is refused.
pub(in crate::sys) const LIMITS: &str = "the size of stacks";

/// A range of address space, released on drop.
pub(in crate::sys) struct Mapping {
    start: usize,
    len: usize,
}

impl Mapping {
    pub fn new(len: usize) -> io::Result<Mapping> {
        // SAFETY: the system picks a free range, so no existing memory changes.
        let start = unsafe { VirtualAlloc(ptr::null(), len, MEM_RESERVE, PAGE_READWRITE) };
        check((!start.is_null()).into()).map(|()| Mapping { start: start as usize, len })
    }

    pub fn start(&self) -> usize {
        self.start
    }

    pub fn contains(&self, address: usize) -> bool {
        address.wrapping_sub(self.start) < self.len
    }

    /// Makes `range` as it was when new.
    ///
    /// # Safety
    ///
    /// The range is whole pages of this mapping, and holds no live value. After an error it must never
    /// be used again.
    pub unsafe fn reset(&self, range: Range<usize>) -> io::Result<()> {
        // SAFETY: the caller gives up the contents.
        unsafe { decommit(range) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is ours, and whoever uses it keeps this value alive.
        unsafe { VirtualFree(self.start as *mut _, 0, MEM_RELEASE) };
    }
}

/// # Safety
///
/// The range is the caller's own, holds no live value, and is not empty: that would mean the whole mapping.
unsafe fn decommit(range: Range<usize>) -> io::Result<()> {
    // SAFETY: the caller's promise.
    check(unsafe { VirtualFree(range.start as *mut _, range.len(), MEM_DECOMMIT) })
}

/// # Safety
///
/// The range is the caller's own, and holds no live value.
pub(super) unsafe fn commit(range: Range<usize>, access: u32) -> io::Result<()> {
    // SAFETY: the caller's promise.
    let start = unsafe { VirtualAlloc(range.start as *const _, range.len(), MEM_COMMIT, access) };
    check((!start.is_null()).into())
}

/// The part of a stack's `range` that it has grown into. It starts at a page, as `range` must.
pub(in crate::sys) fn usable_part(range: Range<usize>) -> Range<usize> {
    let mut start = range.start;
    while start < range.end {
        let mut run = MEMORY_BASIC_INFORMATION::default();
        // SAFETY: the call does not touch the address, and writes no more than `run`.
        let size = unsafe { VirtualQuery(start as *const _, &mut run, size_of_val(&run)) };
        assert_ne!(size, 0, "a stack lies in the address space");
        if run.State == MEM_COMMIT && run.Protect == PAGE_READWRITE {
            break;
        }
        start += run.RegionSize;
    }
    start.min(range.end)..range.end
}

/// Gives the pages that lie wholly within `range` back to the system. They read as zeros afterwards.
///
/// They stay committed: a paused fibre remembers how far its stack has grown, and would not probe them again.
///
/// # Safety
///
/// The range is part of a stack of the caller's, and holds no live value.
pub(in crate::sys) unsafe fn discard(range: Range<usize>) {
    let pages = usable_part(range.start.next_multiple_of(PAGE)..range.end / PAGE * PAGE);
    // SAFETY: the caller gives up the contents, and the new pages have the same access.
    let is_lost = !pages.is_empty()
        && unsafe { decommit(pages.clone()).is_ok() && commit(pages, PAGE_READWRITE).is_err() };
    if is_lost {
        abort("a stack has lost its pages, as the system is out of memory");
    }
}

/// Fills `range` with zeros. [`discard`] would not do for the caller's own stack, as Windows's calls may go deep.
///
/// # Safety
///
/// As for [`discard`], and `range` starts at a page.
pub(in crate::sys) unsafe fn zero(range: Range<usize>) {
    let bytes = usable_part(range);
    // SAFETY: the caller gives up the contents, and they are committed.
    unsafe { ptr::write_bytes(bytes.start as *mut u8, 0, bytes.len()) };
}

pub(crate) fn page_size() -> usize {
    PAGE
}

/// How many times this process has touched a page that had no memory behind it.
pub(crate) fn page_faults() -> u64 {
    let mut counts = PROCESS_MEMORY_COUNTERS::default();
    // SAFETY: the call writes no more than `counts`.
    unsafe {
        K32GetProcessMemoryInfo(GetCurrentProcess(), &mut counts, size_of_val(&counts) as u32)
    };
    counts.PageFaultCount.into()
}
