//! Decides between threads who ends a wait.
//!
//! Another thread cannot claim a token itself; it can only mail it. But before it hands a value to a
//! waiter, it must know that its claim will be the first. So every claim on such a wait, from any thread,
//! passes the task's gate, and the gate lets one through.

use crate::sys::sync::atomic::AtomicU64;
use crate::sys::sync::atomic::Ordering::Relaxed;

/// No wait has this number.
const CLOSED: u64 = 0;

/// Holds the number of the wait that it is open for.
///
/// It orders no other memory. A token reaches another thread only under a lock, after the gate has
/// opened, and whatever is handed over goes under that lock too.
#[derive(Default)]
pub struct Gate(AtomicU64);

impl Gate {
    #[inline]
    pub(super) fn open(&self, wait: u64) {
        self.0.store(wait, Relaxed);
    }

    /// True for the first caller with the open wait's number, and for nobody else.
    #[inline]
    pub(super) fn pass(&self, wait: u64) -> bool {
        self.0.compare_exchange(wait, CLOSED, Relaxed, Relaxed).is_ok()
    }
}
