//! A limit on how many tasks do something at once.

use std::rc::Rc;
use std::time::Duration;

use super::permits::Permits;

/// Defines `Semaphore` and its permits, on the `Permits` that is in scope. `$pointer` is `Rc` or `Arc`, which an owned
/// permit holds.
macro_rules! semaphore {
    ($(#[$docs:meta])* $pointer:ident, $label:literal) => {
        use std::{fmt, io};

        $(#[$docs])*
        pub struct Semaphore(Permits);

        /// Permits that go back to their [`Semaphore`] when this is dropped.
        #[must_use = "the permits go back when this is dropped"]
        pub struct SemaphorePermit<'a> {
            semaphore: &'a Semaphore,
            count: usize,
        }

        /// As [`SemaphorePermit`], but it borrows nothing, so it can move into a spawned task.
        #[must_use = "the permits go back when this is dropped"]
        pub struct OwnedSemaphorePermit {
            semaphore: $pointer<Semaphore>,
            count: usize,
        }

        impl Semaphore {
            /// A semaphore with this many free permits.
            pub const fn new(permits: usize) -> Semaphore {
                Semaphore(Permits::new(permits))
            }

            /// Waits for one permit. It fails only on [cancellation](crate#cancellation).
            #[track_caller]
            pub fn acquire(&self) -> io::Result<SemaphorePermit<'_>> {
                self.acquire_many(1)
            }

            /// Waits for `count` permits at once. Later callers wait behind it, however few they want.
            #[track_caller]
            pub fn acquire_many(&self, count: usize) -> io::Result<SemaphorePermit<'_>> {
                self.acquire_for($label, count, None)
            }

            /// Waits for no longer than `limit`. `label` says in a dump what the task waits for.
            #[track_caller]
            pub(crate) fn acquire_for(
                &self,
                label: &'static str,
                count: usize,
                limit: Option<Duration>,
            ) -> io::Result<SemaphorePermit<'_>> {
                self.0.take(count, label, limit).map(|()| SemaphorePermit { semaphore: self, count })
            }

            /// Takes one permit if one is free and nobody waits. It never switches tasks.
            pub fn try_acquire(&self) -> Option<SemaphorePermit<'_>> {
                self.0.try_take(1).then(|| SemaphorePermit { semaphore: self, count: 1 })
            }

            /// As [`Semaphore::acquire`], for a permit that keeps the semaphore alive.
            #[track_caller]
            pub fn acquire_owned(self: $pointer<Self>) -> io::Result<OwnedSemaphorePermit> {
                self.acquire_many_owned(1)
            }

            /// As [`Semaphore::acquire_many`], for permits that keep the semaphore alive.
            #[track_caller]
            pub fn acquire_many_owned(
                self: $pointer<Self>,
                count: usize,
            ) -> io::Result<OwnedSemaphorePermit> {
                self.0.take(count, $label, None)?;
                Ok(OwnedSemaphorePermit { semaphore: self, count })
            }

            /// As [`Semaphore::try_acquire`], for a permit that keeps the semaphore alive.
            pub fn try_acquire_owned(self: $pointer<Self>) -> Option<OwnedSemaphorePermit> {
                self.0.try_take(1).then(|| OwnedSemaphorePermit { semaphore: self, count: 1 })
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

        impl fmt::Debug for Semaphore {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct("Semaphore").field("available", &self.available_permits()).finish()
            }
        }

        $crate::sync::semaphore::permit!(SemaphorePermit<'_>);
        $crate::sync::semaphore::permit!(OwnedSemaphorePermit);
    };
}

macro_rules! permit {
    ($name:ident $(<$lifetime:lifetime>)?) => {
        impl $name $(<$lifetime>)? {
            /// Uses the permits up, so that they never go back.
            pub fn forget(mut self) {
                self.count = 0;
            }
        }

        impl Drop for $name $(<$lifetime>)? {
            fn drop(&mut self) {
                self.semaphore.add_permits(self.count);
            }
        }

        impl fmt::Debug for $name $(<$lifetime>)? {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).field("count", &self.count).finish()
            }
        }
    };
}

pub(super) use {permit, semaphore};

semaphore! {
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
    Rc, "a semaphore"
}
