//! The inaccessible range below each stack.
//!
//! Linux 6.13 can mark guards in the page tables, at no cost in mappings. Elsewhere `mprotect`
//! splits the slab, so each stack takes two of the process's limited mappings.

use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::check;
use crate::sys::explain;
use crate::sys::fork::PerProcess;
use crate::sys::memory::GRAIN;

/// More than a page, because C code without stack probes can step over one page.
pub(crate) const SIZE: usize = GRAIN;

/// Guards made by `mprotect`, in the whole process.
static PROTECTED: AtomicUsize = AtomicUsize::new(0);

/// The kernel's limit on mappings, where it has one.
fn max_mappings() -> Option<usize> {
    static LIMIT: PerProcess<Option<usize>> = PerProcess::new();
    *LIMIT.get(|| std::fs::read_to_string("/proc/sys/vm/max_map_count").ok()?.trim().parse().ok())
}

/// One guard. Drop it when its range is unmapped, so that it stops counting against the limit.
pub(crate) struct Guard {
    takes_mappings: bool,
}

impl Guard {
    /// Makes the [`SIZE`] bytes below `stack` fault when touched.
    ///
    /// # Safety
    ///
    /// Those bytes and the stack lie in a mapping of the caller's, and hold no live value.
    pub unsafe fn install(stack: Range<usize>) -> io::Result<Guard> {
        let start = stack.start - SIZE;
        #[cfg(target_os = "linux")]
        // SAFETY: the caller's promise.
        if unsafe { marker::install(start) } {
            return Ok(Guard { takes_mappings: false });
        }
        // An eighth of the limit is left over, or the allocator's next `mmap` would abort.
        if let Some(limit) = max_mappings()
            && PROTECTED.load(Relaxed) * 2 >= limit - limit / 8
        {
            let cause = format!(
                "each guard takes two mappings on this kernel, and vm.max_map_count is {limit}"
            );
            return Err(io::Error::new(io::ErrorKind::OutOfMemory, cause));
        }
        // SAFETY: the caller gives the range up.
        check(unsafe { libc::mprotect(start as *mut _, SIZE, libc::PROT_NONE) })
            .map_err(|error| explain("its guard needs a mapping (see vm.max_map_count)", error))?;
        PROTECTED.fetch_add(1, Relaxed);
        Ok(Guard { takes_mappings: true })
    }

    pub fn is_marker(&self) -> bool {
        !self.takes_mappings
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if self.takes_mappings {
            PROTECTED.fetch_sub(1, Relaxed);
        }
    }
}

#[cfg(target_os = "linux")]
mod marker {
    use std::io;
    use std::os::fd::AsRawFd;

    use super::PerProcess;

    const MADV_GUARD_INSTALL: libc::c_int = 102;

    /// Whether a marker really guards: qemu-user accepts advice that it then ignores.
    static WORKS: PerProcess<bool> = PerProcess::new();

    /// Returns whether the range is now guarded.
    ///
    /// # Safety
    ///
    /// The range of a guard from `start` lies in a mapping of the caller's, and holds no live value.
    pub unsafe fn install(start: usize) -> bool {
        // SAFETY: the caller gives the range up.
        let advise = || unsafe { libc::madvise(start as *mut _, super::SIZE, MADV_GUARD_INSTALL) };
        if WORKS.existing() == Some(&false) || advise() != 0 {
            return false;
        }
        // If the probe can get no pipe, this guard uses `mprotect` and the next one probes again.
        WORKS.try_get(|| faults(start)).is_ok_and(|&works| works)
    }

    /// Has the kernel read the byte at `address`, which gives an error in place of a signal.
    fn faults(address: usize) -> io::Result<bool> {
        let (_reader, writer) = io::pipe()?;
        // SAFETY: `write` only reads, and checks the address itself.
        let written = unsafe { libc::write(writer.as_raw_fd(), address as *const _, 1) };
        Ok(super::check(written).is_err_and(|error| error.raw_os_error() == Some(libc::EFAULT)))
    }
}
