//! Anonymous memory that is committed as it is touched.

use std::{io, ptr};

use super::check;

/// A multiple of the page size on every supported system.
pub(super) const GRAIN: usize = 64 << 10;

#[cfg(target_os = "linux")]
const FLAGS: libc::c_int =
    libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_NORESERVE | libc::MAP_STACK;
#[cfg(not(target_os = "linux"))]
const FLAGS: libc::c_int = libc::MAP_PRIVATE | libc::MAP_ANON;
const ACCESS: libc::c_int = libc::PROT_READ | libc::PROT_WRITE;

/// A range of address space, unmapped on drop.
pub(super) struct Mapping {
    pub start: usize,
    pub len: usize,
}

impl Mapping {
    pub fn new(len: usize) -> io::Result<Mapping> {
        // SAFETY: the kernel picks a free range, so no existing memory changes.
        let start = unsafe { libc::mmap(ptr::null_mut(), len, ACCESS, FLAGS, -1, 0) };
        check(start as isize)?;
        // A huge page would commit 2 MiB for a stack's first byte. MAP_STACK says so only from
        // Linux 6.7, and a kernel that refuses this advice has no huge pages.
        #[cfg(target_os = "linux")]
        // SAFETY: the range is ours, and this advice leaves its contents alone.
        unsafe {
            libc::madvise(start, len, libc::MADV_NOHUGEPAGE)
        };
        Ok(Mapping { start: start as usize, len })
    }

    pub fn contains(&self, address: usize) -> bool {
        address.wrapping_sub(self.start) < self.len
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is ours, and whoever uses it keeps this value alive.
        unsafe { libc::munmap(self.start as *mut _, self.len) };
    }
}

pub(super) fn page_size() -> usize {
    // SAFETY: `sysconf` only reads a constant.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Gives whole pages back to the system. They read as zeros afterwards, unless they are locked.
///
/// # Safety
///
/// The range lies in a [`Mapping`] and holds no live value.
pub(super) unsafe fn discard(start: usize, len: usize) {
    #[cfg(target_os = "linux")]
    // SAFETY: the caller gives up the contents.
    unsafe {
        libc::madvise(start as *mut _, len, libc::MADV_DONTNEED)
    };
    // MADV_DONTNEED frees nothing on macOS.
    #[cfg(not(target_os = "linux"))]
    // SAFETY: the caller gives up the contents, and the new pages have the same access.
    unsafe {
        libc::mmap(start as *mut _, len, ACCESS, FLAGS | libc::MAP_FIXED, -1, 0)
    };
}
