//! A lock that works across threads and may be held across a wait.

use std::io;
use std::ops::{Deref, DerefMut};

use crate::channel::shared::{self, Receiver, Sender};

/// A channel that holds the value while nobody else does.
pub(crate) struct Baton<T> {
    sender: Sender<T>,
    receiver: Receiver<T>,
}

impl<T> Baton<T> {
    pub fn new(value: T) -> Baton<T> {
        let (sender, receiver) = shared::bounded(1);
        let baton = Baton { sender, receiver };
        drop(Held { baton: &baton, value: Some(value) });
        baton
    }

    #[track_caller]
    pub fn take(&self) -> io::Result<Held<'_, T>> {
        Ok(Held { baton: self, value: Some(self.receiver.recv()?) })
    }

    pub fn try_take(&self) -> Option<Held<'_, T>> {
        Some(Held { baton: self, value: Some(self.receiver.try_recv().ok()?) })
    }
}

pub(crate) struct Held<'a, T> {
    baton: &'a Baton<T>,
    /// `Some` until the drop.
    value: Option<T>,
}

impl<T> Deref for Held<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value.as_ref().expect("only the drop takes the value")
    }
}

impl<T> DerefMut for Held<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.value.as_mut().expect("only the drop takes the value")
    }
}

impl<T> Drop for Held<'_, T> {
    fn drop(&mut self) {
        let returned = self.value.take().map(|value| self.baton.sender.try_send(value).is_ok());
        debug_assert_eq!(returned, Some(true), "the channel has room for its only value");
    }
}
