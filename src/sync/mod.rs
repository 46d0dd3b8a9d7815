//! Locks that park the task, not the thread, and so may be held across a wait.
//!
//! They are for the tasks of one thread: share them by reference in a [`scope`](crate::scope), or in
//! an `Rc`. Those in [`shared`] span threads. Waiters are served first come, first served. There is no poisoning, so
//! the only error is [cancellation](crate#cancellation). Data that is never borrowed across a wait needs only a
//! `RefCell`.
//!
//! Dumps and reports of cycles assume that a guard stays with the task that took the lock. Moving one to
//! another task works, but may bring a report of a cycle that then ends by itself.

mod barrier;
mod condvar;
mod mutex;
mod once_cell;
mod permits;
mod rwlock;
mod semaphore;
pub mod shared;
pub(crate) mod shelf;
mod tally;

pub use barrier::{Barrier, BarrierWaitResult};
pub use condvar::{Condvar, WaitTimeoutResult};
pub use mutex::{Mutex, MutexGuard};
pub use once_cell::OnceCell;
pub use rwlock::{RwLock, RwLockReadGuard, RwLockWriteGuard};
pub use semaphore::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

/// Makes a guard stand for what its field `data` points to.
macro_rules! guard_traits {
    (mut $guard:ident) => {
        $crate::sync::guard_traits!($guard);

        impl<T: ?Sized> std::ops::DerefMut for $guard<'_, T> {
            fn deref_mut(&mut self) -> &mut T {
                &mut self.data
            }
        }
    };
    ($guard:ident) => {
        impl<T: ?Sized> std::ops::Deref for $guard<'_, T> {
            type Target = T;

            fn deref(&self) -> &T {
                &self.data
            }
        }

        impl<T: ?Sized + fmt::Debug> fmt::Debug for $guard<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                T::fmt(self, f)
            }
        }

        impl<T: ?Sized + fmt::Display> fmt::Display for $guard<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                T::fmt(self, f)
            }
        }
    };
}

/// What a lock around a cell named `data` offers without waiting. `$peek` gives the data, unless it is being changed.
macro_rules! lock_traits {
    ($lock:ident, |$this:ident| $peek:expr) => {
        impl<T: ?Sized> $lock<T> {
            /// The data. The exclusive borrow shows that nobody holds the lock.
            pub fn get_mut(&mut self) -> &mut T {
                self.data.get_mut()
            }
        }

        impl<T> $lock<T> {
            /// Takes the data out.
            pub fn into_inner(self) -> T {
                self.data.into_inner()
            }
        }

        impl<T: Default> Default for $lock<T> {
            fn default() -> Self {
                $lock::new(T::default())
            }
        }

        impl<T> From<T> for $lock<T> {
            fn from(data: T) -> Self {
                $lock::new(data)
            }
        }

        impl<T: ?Sized + fmt::Debug> fmt::Debug for $lock<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let $this = self;
                let data = $peek;
                let data: &dyn fmt::Debug = data.as_ref().map_or(&"<locked>", |data| data);
                f.debug_tuple(stringify!($lock)).field(data).finish()
            }
        }
    };
}

use {guard_traits, lock_traits};
