//! What watches a poller's descriptors: epoll, kqueue or `poll`.

use std::io;
use std::time::Duration;

use polling::{Event, PollMode};

pub(crate) use super::blind_spots::is_blind_spot;
use super::descriptor::{self, AsRawFd, BorrowedFd};

cfg_if::cfg_if! {
    if #[cfg(all(target_os = "linux", not(polling_test_poll_backend)))] {
        pub(crate) use super::epoll_wait::Found;
        use super::epoll_wait::Notifier;
    } else {
        pub(crate) use crate::sys::plain_wait::Found;
        use crate::sys::plain_wait::Notifier;
    }
}

pub(crate) const HAS_BLIND_SPOTS: bool = cfg!(target_os = "macos");
/// The system reports a socket's shutdown, so it need not be recorded here.
pub(crate) const REPORTS_SHUTDOWN: bool = true;

pub(crate) fn note_shutdown(_: descriptor::RawFd, _: std::net::Shutdown) {}

#[inline]
pub(crate) fn forget_shutdown(_: descriptor::RawFd) {}

pub(crate) struct Selector {
    /// Declared before the notifier, so that it is dropped first.
    inner: polling::Poller,
    notifier: Notifier,
}

impl Selector {
    pub fn new() -> io::Result<Selector> {
        let _placeholders = descriptor::fill_closed_standard_streams();
        let inner = polling::Poller::new()?;
        Ok(Selector { notifier: Notifier::new(&inner)?, inner })
    }

    /// # Safety
    ///
    /// If this succeeds, `fd` is deleted before it closes.
    pub unsafe fn add(&self, fd: BorrowedFd<'_>, event: Event) -> io::Result<()> {
        // SAFETY: the caller's promise.
        let added = unsafe { self.inner.add_with_mode(fd.as_raw_fd(), event, PollMode::Level) };
        // On kqueue, `polling` lists a descriptor that was refused, and would refuse its number ever after. One
        // that exists already is another handle's, and must stay.
        if added.as_ref().is_err_and(|error| error.kind() != io::ErrorKind::AlreadyExists) {
            let _ = self.inner.delete(fd);
        }
        added
    }

    #[inline]
    pub fn modify(&self, fd: BorrowedFd<'_>, event: Event) -> io::Result<()> {
        self.inner.modify_with_mode(fd, event, PollMode::Level)
    }

    #[inline]
    pub fn delete(&self, fd: BorrowedFd<'_>, _key: usize) -> io::Result<()> {
        self.inner.delete(fd)
    }

    /// Waits at most `limit`, with a buffer for `capacity` events.
    #[inline]
    pub fn wait(
        &self,
        found: &mut Found,
        capacity: usize,
        limit: Option<Duration>,
    ) -> io::Result<()> {
        self.notifier.wait(&self.inner, found, capacity, limit)
    }

    #[inline]
    pub fn watched_by_looking(&self) -> [usize; 0] {
        []
    }

    pub fn report_shutdown(&self, _: descriptor::RawFd) {}

    #[inline]
    pub fn notify(&self) -> io::Result<()> {
        self.notifier.notify(&self.inner)
    }

    pub fn notify_after(&self, delay: Option<Duration>) -> io::Result<()> {
        self.notifier.notify_after(&self.inner, delay)
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        #[cfg(not(polling_test_poll_backend))]
        return Some(std::os::fd::AsFd::as_fd(&self.inner));
        #[cfg(polling_test_poll_backend)]
        None
    }
}
