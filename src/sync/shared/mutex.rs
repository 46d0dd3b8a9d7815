//! A lock that spans threads.
//!
//! std's guard must stay on its thread, so the data lies in a bare cell. Only a guard reaches it, and a guard exists
//! only while it has the one permit. The lock round the permits orders each holder's writes before the next one's reads.

#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::{fmt, io};

use super::permits::Permits;
use crate::scheduler::{Event, Map};

/// Gives one task or thread at a time access to its data. Unlike std's, it may be held across a wait.
///
/// ```
/// use turnwise::{runtime::Runtime, sync::shared::Mutex};
///
/// static LOG: Mutex<Vec<u8>> = Mutex::new(Vec::new());
/// let runtime = Runtime::new()?;
/// let task = runtime.handle().spawn(|| {
///     let mut log = LOG.lock()?;
///     turnwise::yield_now().map(|()| log.push(1))
/// })?;
/// task.join()??;
/// assert_eq!(*LOG.lock()?, [1]);
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// As with std's, the data must be `Send` for the lock to be shared, and `Sync` for a guard to be:
///
/// ```compile_fail,E0277
/// fn share(_: &impl Sync) {}
/// share(&turnwise::sync::shared::Mutex::new(std::rc::Rc::new(1)));
/// ```
///
/// ```compile_fail,E0277
/// fn share(_: &impl Sync) {}
/// share(&turnwise::sync::shared::Mutex::new(std::cell::Cell::new(1)).try_lock());
/// ```
pub struct Mutex<T: ?Sized> {
    permits: Permits,
    data: UnsafeCell<T>,
}

// SAFETY: one thread at a time reaches the data, which is as if it were sent to that thread.
unsafe impl<T: ?Sized + Send> Sync for Mutex<T> {}

impl<T: ?Sized> UnwindSafe for Mutex<T> {}
impl<T: ?Sized> RefUnwindSafe for Mutex<T> {}

/// Access to a [`Mutex`]'s data. Dropping it, on any thread, passes the lock on.
#[must_use = "the lock is released when the guard is dropped"]
pub struct MutexGuard<'a, T: ?Sized> {
    data: Access<'a, T>,
}

/// Owns the mutex's permit.
struct Access<'a, T: ?Sized> {
    mutex: &'a Mutex<T>,
    /// Threads that share a guard share the data.
    lends: PhantomData<&'a T>,
}

// SAFETY: to send it is to send the only access to the data. A `&T` borrowed from it cannot stay behind.
unsafe impl<T: ?Sized + Send> Send for Access<'_, T> {}

impl<T: ?Sized> UnwindSafe for Access<'_, T> {}
impl<T: ?Sized> RefUnwindSafe for Access<'_, T> {}

impl<T> Mutex<T> {
    /// An unlocked mutex.
    pub const fn new(data: T) -> Mutex<T> {
        Mutex { permits: Permits::new(1), data: UnsafeCell::new(data) }
    }
}

impl<T: ?Sized> Mutex<T> {
    /// Waits for the lock.
    ///
    /// # Errors
    ///
    /// Only [cancellation](crate#cancellation). There is no poisoning.
    #[track_caller]
    pub fn lock(&self) -> io::Result<MutexGuard<'_, T>> {
        self.permits.take(1, "a shared mutex", None).map(|()| self.guard())
    }

    /// The event of getting the lock. `label` says in a dump what the task waits for.
    pub(crate) fn locking(&self, label: &'static str) -> impl Event<Output = MutexGuard<'_, T>> {
        Map(self.permits.taking(1, label), |()| self.guard())
    }

    /// Takes the lock if it is free. It never switches tasks.
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.permits.try_take(1).then(|| self.guard())
    }

    /// Call this only after taking the permit.
    fn guard(&self) -> MutexGuard<'_, T> {
        MutexGuard { data: Access { mutex: self, lends: PhantomData } }
    }
}

impl<T: ?Sized> Deref for Access<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: this has the only permit, and keeps it for as long as the reference lives.
        unsafe { &*self.mutex.data.get() }
    }
}

impl<T: ?Sized> DerefMut for Access<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as in `deref`, and the borrow of `self` is exclusive.
        unsafe { &mut *self.mutex.data.get() }
    }
}

impl<T: ?Sized> Drop for Access<'_, T> {
    fn drop(&mut self) {
        self.mutex.permits.release(1);
    }
}

crate::sync::lock_traits!(Mutex, |mutex| mutex.try_lock());
crate::sync::guard_traits!(mut MutexGuard);
