//! `polling` in level mode, and descriptors that leave every poller before they close.
//!
//! Level mode works on every back end, and never hides an end of stream behind a short read.
//! `Poller::watched` lists exactly the descriptors that `polling` holds. Each of them is open, since
//! a [`Pollable`] takes itself off that list, under its lock, before it lets go of its descriptor.

use std::collections::HashMap;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;
use std::{io, num::NonZeroUsize};

use polling::{Event, PollMode};

use super::descriptor::Direction;
use super::lock;

/// A set of directions.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Interest([bool; 2]);

impl Interest {
    #[inline]
    pub fn has(self, direction: Direction) -> bool {
        self.0[direction as usize]
    }

    pub fn with(mut self, direction: Direction, on: bool) -> Interest {
        self.0[direction as usize] = on;
        self
    }

    fn event(self, fd: RawFd) -> Event {
        Event::new(fd as usize, self.has(Direction::Read), self.has(Direction::Write))
    }
}

/// Tells a descriptor from a later one with the same number.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct PollableId(u64);

/// Owns a descriptor and remembers the pollers that watch it.
///
/// `T` is always one of std's own types, whose `as_fd` gives the same open descriptor for life.
pub(crate) struct Pollable<T> {
    /// Declared first, so that it is dropped while the descriptor is still open.
    membership: Membership,
    inner: T,
}

struct Membership {
    id: PollableId,
    fd: RawFd,
    pollers: Mutex<Vec<Weak<Poller>>>,
}

impl<T: AsFd> Pollable<T> {
    pub fn new(inner: T) -> Pollable<T> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let id = PollableId(NEXT_ID.fetch_add(1, Relaxed));
        let fd = inner.as_fd().as_raw_fd();
        Pollable { membership: Membership { id, fd, pollers: Mutex::default() }, inner }
    }
}

impl<T> Pollable<T> {
    pub fn get(&self) -> &T {
        &self.inner
    }

    pub fn key(&self) -> (RawFd, PollableId) {
        (self.membership.fd, self.membership.id)
    }

    pub fn into_inner(self) -> T {
        self.inner
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        for poller in lock(&self.pollers).iter().filter_map(Weak::upgrade) {
            poller.narrow(self.fd, self.id, Interest::default());
        }
    }
}

pub(crate) struct Poller {
    inner: polling::Poller,
    watched: Mutex<HashMap<RawFd, PollableId>>,
}

impl Poller {
    pub fn new() -> io::Result<Arc<Poller>> {
        Ok(Arc::new(Poller { inner: polling::Poller::new()?, watched: Mutex::default() }))
    }

    /// Closes its descriptors before it returns. Another thread that notifies, or drops a watched
    /// descriptor, holds the poller for the length of one system call.
    pub fn close(mut self: Arc<Self>) {
        while let Err(shared) = Arc::try_unwrap(self) {
            self = shared;
            std::thread::sleep(Duration::from_micros(10));
        }
    }

    /// Reports `source` whenever it is ready in one of the directions, from now on.
    pub fn watch<T>(self: &Arc<Self>, source: &Pollable<T>, interest: Interest) -> io::Result<()> {
        let Membership { id, fd, ref pollers } = source.membership;
        {
            let mut pollers = lock(pollers);
            pollers.retain(|poller| poller.strong_count() > 0);
            if !pollers.iter().any(|poller| poller.as_ptr() == Arc::as_ptr(self)) {
                pollers.push(Arc::downgrade(self));
            }
        }
        let mut watched = lock(&self.watched);
        // SAFETY: `source` keeps the descriptor open, and now knows to delete it here first.
        unsafe {
            if watched.get(&fd) == Some(&id) {
                let borrowed = BorrowedFd::borrow_raw(fd);
                return self.inner.modify_with_mode(borrowed, interest.event(fd), PollMode::Level);
            }
            self.inner.add_with_mode(fd, interest.event(fd), PollMode::Level)?;
        }
        watched.insert(fd, id);
        Ok(())
    }

    /// Reduces the interest in a descriptor, which another thread may have closed by now.
    pub fn narrow(&self, fd: RawFd, id: PollableId, interest: Interest) {
        let mut watched = lock(&self.watched);
        if watched.get(&fd) != Some(&id) {
            return;
        }
        // SAFETY: a listed descriptor stays open while we hold the lock.
        let borrowed = unsafe { BorrowedFd::borrow_raw(fd) };
        // Neither call needs memory, and a failure could only cause needless wake-ups.
        let _ = if interest == Interest::default() {
            // A hang-up is reported whatever the interest, so an empty one is not enough.
            watched.remove(&fd);
            self.inner.delete(borrowed)
        } else {
            self.inner.modify_with_mode(borrowed, interest.event(fd), PollMode::Level)
        };
    }

    /// False only if a wait would find nothing. One system call, where a wait makes five.
    pub fn may_have_events(&self) -> bool {
        #[cfg(all(target_os = "linux", not(polling_test_poll_backend)))]
        return super::descriptor::require_ready(self.inner.as_fd(), Direction::Read).is_ok();
        #[cfg(not(all(target_os = "linux", not(polling_test_poll_backend))))]
        true
    }

    /// Waits for events, a [`Poller::notify`] or the limit. It may return sooner.
    pub fn wait(&self, events: &mut Events, limit: Option<Duration>) -> io::Result<()> {
        // Room for all at once, so that no ready descriptor loses to a deadline. kqueue reports
        // each direction apart, and `polling` has two descriptors of its own.
        let room = 2 * lock(&self.watched).len() + 2;
        if events.0.capacity().get() < room {
            let room = NonZeroUsize::MIN.saturating_add(2 * room);
            events.0 = polling::Events::with_capacity(room);
        }
        events.0.clear();
        // Some back ends refuse a limit of years.
        let limit = limit.map(|limit| limit.min(Duration::from_secs(24 * 60 * 60)));
        self.inner.wait(&mut events.0, limit).map(drop)
    }

    /// Ends the current or the next wait, from any thread.
    pub fn notify(&self) {
        // This fails only if the notifier is full, and then the wait ends anyway.
        let _ = self.inner.notify();
    }
}

/// What the last wait found.
#[derive(Default)]
pub(crate) struct Events(polling::Events);

impl Events {
    pub fn iter(&self) -> impl Iterator<Item = (RawFd, Interest)> {
        self.0.iter().map(|event| (event.key as RawFd, Interest([event.readable, event.writable])))
    }
}
