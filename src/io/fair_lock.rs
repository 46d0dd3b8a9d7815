//! A lock that tasks and threads share in order of arrival, and may hold across a wait.

use std::io;
use std::ops::{Deref, DerefMut};

use crate::channel::shared::{self, Receiver, Sender};

/// A shared channel that holds the value while nobody else does.
pub(crate) struct FairLock<T> {
    sender: Sender<T>,
    receiver: Receiver<T>,
}

impl<T> FairLock<T> {
    pub fn new(value: T) -> FairLock<T> {
        let (sender, receiver) = shared::bounded(1);
        let lock = FairLock { sender, receiver };
        drop(FairLockGuard { lock: &lock, value: Some(value) });
        lock
    }

    #[track_caller]
    pub fn lock(&self) -> io::Result<FairLockGuard<'_, T>> {
        Ok(FairLockGuard { lock: self, value: Some(self.receiver.recv()?) })
    }

    pub fn try_lock(&self) -> Option<FairLockGuard<'_, T>> {
        Some(FairLockGuard { lock: self, value: Some(self.receiver.try_recv().ok()?) })
    }
}

pub(crate) struct FairLockGuard<'a, T> {
    lock: &'a FairLock<T>,
    /// `Some` until the drop.
    value: Option<T>,
}

impl<T> Deref for FairLockGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value.as_ref().expect("only the drop takes the value")
    }
}

impl<T> DerefMut for FairLockGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.value.as_mut().expect("only the drop takes the value")
    }
}

impl<T> Drop for FairLockGuard<'_, T> {
    fn drop(&mut self) {
        let returned = self.value.take().map(|value| self.lock.sender.try_send(value).is_ok());
        debug_assert_eq!(returned, Some(true), "the channel has room for its only value");
    }
}
