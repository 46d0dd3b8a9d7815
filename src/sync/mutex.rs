//! A lock for one task at a time.

use std::cell::{RefCell, RefMut};
use std::{fmt, io};

use super::permits::{Held, Permits};

/// Gives one task at a time access to its data.
///
/// ```
/// use turnwise::sync::Mutex;
///
/// let log = Mutex::new(Vec::new());
/// turnwise::run(|| turnwise::scope(|scope| {
///     for name in ["a", "b"] {
///         let log = &log;
///         scope.spawn(move || {
///             let mut log = log.lock()?;
///             log.push(name);
///             turnwise::yield_now().map(|()| log.push(name))
///         });
///     }
/// }));
/// assert_eq!(log.into_inner(), ["a", "a", "b", "b"]);
/// ```
pub struct Mutex<T: ?Sized> {
    permits: Permits,
    data: RefCell<T>,
}

/// Access to a [`Mutex`]'s data. Dropping it passes the lock on.
#[must_use = "the lock is released when the guard is dropped"]
pub struct MutexGuard<'a, T: ?Sized> {
    /// Declared before `_held`, so that the borrow ends first.
    data: RefMut<'a, T>,
    _held: Held<'a>,
    pub(super) mutex: &'a Mutex<T>,
}

impl<T> Mutex<T> {
    /// An unlocked mutex.
    pub const fn new(data: T) -> Mutex<T> {
        Mutex { permits: Permits::for_lock(1), data: RefCell::new(data) }
    }
}

impl<T: ?Sized> Mutex<T> {
    /// Waits for the lock.
    ///
    /// # Errors
    ///
    /// Only [cancellation](crate#cancellation).
    #[track_caller]
    pub fn lock(&self) -> io::Result<MutexGuard<'_, T>> {
        Ok(self.guard(self.permits.acquire(1, "a mutex")?))
    }

    /// Takes the lock if it is free. It never switches tasks.
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        Some(self.guard(self.permits.try_acquire(1)?))
    }

    fn guard<'a>(&'a self, held: Held<'a>) -> MutexGuard<'a, T> {
        MutexGuard { data: self.data.borrow_mut(), _held: held, mutex: self }
    }
}

super::lock_traits!(Mutex, |mutex| mutex.data.try_borrow().ok());
super::guard_traits!(mut MutexGuard);
