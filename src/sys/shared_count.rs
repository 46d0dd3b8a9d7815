//! A number that one thread keeps, and that another may look at.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// It costs its owner what a `Cell` would. A look may find it a little out of date.
#[derive(Default)]
pub(crate) struct SharedCount(AtomicU64);

impl SharedCount {
    #[inline(always)]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    #[inline(always)]
    pub fn set(&self, count: u64) {
        self.0.store(count, Relaxed);
    }
}
