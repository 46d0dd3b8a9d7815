//! A lock for many readers or one writer.

use std::cell::{Ref, RefCell, RefMut};
use std::{fmt, io};

use super::permits::{Held, Permits};

/// A reader takes one permit, and a writer takes them all.
const ALL: usize = usize::MAX;

/// Gives many readers or one writer access to its data.
///
/// A reader that comes after a waiting writer waits behind it, so nobody starves. For the same
/// reason, a task that asks for a second read guard can deadlock.
///
/// ```
/// let lock = turnwise::sync::RwLock::new(1);
/// turnwise::run(|| {
///     *lock.write()? += 1;
///     let reader = lock.read()?;
///     assert!(lock.try_read().is_some() && lock.try_write().is_none());
///     assert_eq!(*reader, 2);
///     Ok::<(), std::io::Error>(())
/// })?;
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct RwLock<T: ?Sized> {
    permits: Permits,
    data: RefCell<T>,
}

/// Shared access to an [`RwLock`]'s data.
#[must_use = "the lock is released when the guard is dropped"]
pub struct RwLockReadGuard<'a, T: ?Sized> {
    data: Ref<'a, T>,
    _held: Held<'a>,
}

/// Exclusive access to an [`RwLock`]'s data.
#[must_use = "the lock is released when the guard is dropped"]
pub struct RwLockWriteGuard<'a, T: ?Sized> {
    data: RefMut<'a, T>,
    held: Held<'a>,
    lock: &'a RwLock<T>,
}

impl<T> RwLock<T> {
    /// An unlocked lock.
    pub const fn new(data: T) -> RwLock<T> {
        RwLock { permits: Permits::for_lock(ALL), data: RefCell::new(data) }
    }
}

impl<T: ?Sized> RwLock<T> {
    /// Waits for shared access. It fails only on [cancellation](crate#cancellation).
    #[track_caller]
    pub fn read(&self) -> io::Result<RwLockReadGuard<'_, T>> {
        let _held = self.permits.acquire(1, "a read lock")?;
        Ok(RwLockReadGuard { data: self.data.borrow(), _held })
    }

    /// Waits for exclusive access. It fails only on [cancellation](crate#cancellation).
    #[track_caller]
    pub fn write(&self) -> io::Result<RwLockWriteGuard<'_, T>> {
        let held = self.permits.acquire(ALL, "a write lock")?;
        Ok(RwLockWriteGuard { data: self.data.borrow_mut(), held, lock: self })
    }

    /// Takes shared access if no writer holds the lock or waits for it. It never switches tasks.
    pub fn try_read(&self) -> Option<RwLockReadGuard<'_, T>> {
        let _held = self.permits.try_acquire(1)?;
        Some(RwLockReadGuard { data: self.data.borrow(), _held })
    }

    /// Takes exclusive access if the lock is free. It never switches tasks.
    pub fn try_write(&self) -> Option<RwLockWriteGuard<'_, T>> {
        let held = self.permits.try_acquire(ALL)?;
        Some(RwLockWriteGuard { data: self.data.borrow_mut(), held, lock: self })
    }
}

impl<'a, T: ?Sized> RwLockWriteGuard<'a, T> {
    /// Turns the write lock into a read lock, and lets no writer in between. The readers at the front of the
    /// line get in too.
    pub fn downgrade(guard: Self) -> RwLockReadGuard<'a, T> {
        let RwLockWriteGuard { data, mut held, lock } = guard;
        drop(data);
        held.keep(1);
        RwLockReadGuard { data: lock.data.borrow(), _held: held }
    }
}

super::lock_traits!(RwLock, |lock| lock.data.try_borrow().ok());
super::guard_traits!(RwLockReadGuard);
super::guard_traits!(mut RwLockWriteGuard);
