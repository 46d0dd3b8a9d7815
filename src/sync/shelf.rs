//! The idle values of a pool, and the rule for which may be used again.

use std::fmt;
use std::sync::Mutex;

use crate::scheduler::Region;
use crate::sys::lock;

/// A shelf sets no limit: each lease must hold a permit of its pool.
pub(crate) struct Shelf<C>(Mutex<Vec<C>>);

impl<C> Shelf<C> {
    pub fn new() -> Shelf<C> {
        Shelf(Mutex::default())
    }

    /// The value that was used last.
    pub fn take(&self) -> Option<C> {
        lock(&self.0).pop()
    }

    /// Lends `value` to `work`, and keeps it for reuse if that ends well. If `work` fails or a call in it is cut short,
    /// a reply may still be on its way, so the value goes to `discard`. A panic drops it.
    pub fn lend<T, E>(
        &self,
        mut value: C,
        work: impl FnOnce(&mut C) -> Result<T, E>,
        discard: impl FnOnce(C),
    ) -> Result<T, E> {
        let region = Region::witness();
        let result = work(&mut value);
        if result.is_ok() && !region.was_call_cut_short() {
            lock(&self.0).push(value);
        } else {
            discard(value);
        }
        result
    }

    pub fn into_values(self) -> Vec<C> {
        std::mem::take(&mut lock(&self.0))
    }
}

impl<C> fmt::Debug for Shelf<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = lock(&self.0).len();
        count.fmt(f)
    }
}
