//! A limit on how many tasks do something at once.

use std::time::Duration;
use std::{fmt, io};

use super::permits::{Held, Permits};

/// A count of permits that tasks wait for.
///
/// ```
/// use turnwise::sync::Semaphore;
///
/// let limit = Semaphore::new(2);
/// turnwise::run(|| turnwise::scope(|scope| {
///     for _ in 0..10 {
///         let permit = limit.acquire()?;
///         scope.spawn(move || {
///             let _permit = permit;
///             turnwise::yield_now()
///         });
///     }
///     Ok::<(), std::io::Error>(())
/// }))?;
/// assert_eq!(limit.available_permits(), 2);
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct Semaphore(Permits);

/// Permits that go back to their [`Semaphore`] when this is dropped.
#[must_use = "the permits go back when this is dropped"]
pub struct SemaphorePermit<'a>(Held<'a>);

impl Semaphore {
    /// A semaphore with this many free permits.
    pub const fn new(permits: usize) -> Semaphore {
        Semaphore(Permits::for_semaphore(permits))
    }

    /// Waits for one permit. It fails only on [cancellation](crate#cancellation).
    #[track_caller]
    pub fn acquire(&self) -> io::Result<SemaphorePermit<'_>> {
        self.acquire_many(1)
    }

    /// Waits for `count` permits at once. Later callers wait behind it, however few they want.
    #[track_caller]
    pub fn acquire_many(&self, count: usize) -> io::Result<SemaphorePermit<'_>> {
        self.0.acquire(count, "a semaphore").map(SemaphorePermit)
    }

    /// Waits for one permit for no longer than `limit`. `label` says what for, in a dump.
    #[track_caller]
    pub(crate) fn acquire_within(
        &self,
        limit: Duration,
        label: &'static str,
    ) -> io::Result<SemaphorePermit<'_>> {
        self.0.acquire_within(1, label, Some(limit)).map(SemaphorePermit)
    }

    /// Takes one permit if one is free and nobody waits. It never switches tasks.
    pub fn try_acquire(&self) -> Option<SemaphorePermit<'_>> {
        self.0.try_acquire(1).map(SemaphorePermit)
    }

    /// Adds `count` new permits.
    pub fn add_permits(&self, count: usize) {
        self.0.release(count);
    }

    /// How many permits are free.
    pub fn available_permits(&self) -> usize {
        self.0.free()
    }
}

impl SemaphorePermit<'_> {
    /// Uses the permits up, so that they never go back.
    pub fn forget(mut self) {
        self.0.count = 0;
    }
}

impl fmt::Debug for Semaphore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Semaphore").field("available", &self.available_permits()).finish()
    }
}

impl fmt::Debug for SemaphorePermit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SemaphorePermit").field("count", &self.0.count).finish()
    }
}
