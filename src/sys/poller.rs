//! `polling`, with a small key for each descriptor.
//!
//! Descriptors are watched in level mode: one is reported for as long as it is ready. That works on every back end, and
//! never hides the end of a stream behind a short read.
//!
//! Every descriptor in a poller's table is open: its [`Registrations`] remove it, under the table's
//! lock, before it closes. That may happen on any thread.
//!
//! A forked child shares the kernel's side of its parent's pollers, so it leaves those alone.

use std::io;
use std::net::Shutdown;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use polling::Event;
use slab::Slab;

use super::descriptor::{self, BorrowedFd, Direction, RawFd};
use super::fork::Generation;
use super::lock;
use super::system::selector::{
    Found, HAS_BLIND_SPOTS, REPORTS_SHUTDOWN, Selector, forget_shutdown, is_blind_spot,
    note_shutdown,
};

/// Some back ends refuse a limit of years.
pub(crate) const LONGEST_WAIT: Duration = Duration::from_secs(24 * 60 * 60);

/// What a descriptor is watched for, by direction.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Interest([bool; 2]);

impl Interest {
    #[inline]
    pub fn has(self, direction: Direction) -> bool {
        self.0[direction as usize]
    }

    #[inline]
    pub fn with(mut self, direction: Direction, on: bool) -> Interest {
        self.0[direction as usize] = on;
        self
    }
}

/// A descriptor's index in one poller's table. It is reused once the descriptor has closed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PollKey(usize);

impl PollKey {
    const NONE: usize = usize::MAX;

    #[inline]
    pub fn index(self) -> usize {
        self.0
    }
}

/// One direction of one descriptor in a poller's table.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LineKey {
    pub descriptor: PollKey,
    pub direction: Direction,
}

impl LineKey {
    /// The key as one number, for the ring. A table holds only open descriptors, and Linux allows fewer than 2^31.
    #[inline]
    pub fn tag(self) -> u32 {
        (2 * self.descriptor.0 + self.direction as usize) as u32
    }

    #[inline]
    pub fn from_tag(tag: u32) -> LineKey {
        LineKey {
            descriptor: PollKey(tag as usize / 2),
            direction: Direction::BOTH[tag as usize % 2],
        }
    }
}

/// Tells a descriptor from every other that the process has had. No descriptor has the default value.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct DescriptorId(u64);

/// One descriptor, and its key in each poller that knows it. Dropping it leaves them all.
pub(crate) struct Registrations {
    id: DescriptorId,
    fd: RawFd,
    is_blind_spot: bool,
    /// The key that was last looked up. Most descriptors only ever have one.
    latest_key: AtomicUsize,
    keys: Mutex<Vec<(Weak<Poller>, PollKey)>>,
}

impl Registrations {
    /// # Safety
    ///
    /// `fd` stays open until the result has been dropped.
    pub(super) unsafe fn new(fd: RawFd) -> Registrations {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let id = DescriptorId(NEXT_ID.fetch_add(1, Relaxed));
        Registrations {
            id,
            fd,
            is_blind_spot: is_blind_spot(fd),
            latest_key: AtomicUsize::new(PollKey::NONE),
            keys: Mutex::default(),
        }
    }

    #[inline]
    pub fn id(&self) -> DescriptorId {
        self.id
    }

    #[inline]
    pub fn fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the promise that was given to `new`.
        unsafe { BorrowedFd::borrow_raw(self.fd) }
    }

    /// Whether the poller may miss this descriptor's events.
    #[inline]
    pub fn is_blind_spot(&self) -> bool {
        HAS_BLIND_SPOTS && self.is_blind_spot
    }

    /// A guess that takes no lock. It may be the key in another thread's poller. It is for the benchmark row `serve-100`.
    #[inline]
    pub fn likely_key(&self) -> PollKey {
        PollKey(self.latest_key.load(Relaxed))
    }

    /// The key in `poller`, if it has one.
    pub fn key_in(&self, poller: &Arc<Poller>) -> Option<PollKey> {
        if self.likely_key().0 == PollKey::NONE {
            return None;
        }
        let keys = lock(&self.keys);
        let &(_, key) = keys.iter().find(|(known, _)| known.as_ptr() == Arc::as_ptr(poller))?;
        self.latest_key.store(key.0, Relaxed);
        Some(key)
    }

    /// Gets a key in `poller`, with no interest yet.
    pub fn add(&self, poller: &Arc<Poller>) -> PollKey {
        let entry = Entry {
            id: self.id,
            fd: self.fd,
            is_blind_spot: self.is_blind_spot(),
            is_watched: false,
        };
        let key = PollKey(lock(&poller.table).insert(entry));
        let mut keys = lock(&self.keys);
        keys.retain(|(poller, _)| poller.strong_count() > 0);
        keys.push((Arc::downgrade(poller), key));
        self.latest_key.store(key.0, Relaxed);
        key
    }

    /// Call this once the socket has been shut down, which not every system reports.
    pub fn announce_shutdown(&self, how: Shutdown) {
        if !REPORTS_SHUTDOWN {
            note_shutdown(self.fd, how);
            for (poller, _) in lock(&self.keys).iter() {
                if let Some(poller) = poller.upgrade() {
                    poller.selector.report_shutdown(self.fd);
                }
            }
        }
    }
}

impl Drop for Registrations {
    fn drop(&mut self) {
        for (poller, key) in self.keys.get_mut().unwrap_or_else(PoisonError::into_inner) {
            if let Some(poller) = poller.upgrade().filter(|poller| poller.made_in.is_current()) {
                let mut table = lock(&poller.table);
                let _ = poller.change(&mut table[key.0], *key, Interest::default());
                table.remove(key.0);
            }
        }
        forget_shutdown(self.fd);
    }
}

struct Entry {
    id: DescriptorId,
    fd: RawFd,
    is_blind_spot: bool,
    /// Whether the selector holds the descriptor.
    is_watched: bool,
}

pub(crate) struct Poller {
    selector: Selector,
    table: Mutex<Slab<Entry>>,
    made_in: Generation,
}

impl Poller {
    pub fn new() -> io::Result<Arc<Poller>> {
        let (selector, made_in) = (Selector::new()?, Generation::current());
        Ok(Arc::new(Poller { selector, table: Mutex::default(), made_in }))
    }

    /// Closes the poller's own descriptors before it returns. It may have to wait for another thread
    /// that is in the middle of one system call on it.
    pub fn close(mut self: Arc<Self>) {
        while let Err(shared) = Arc::try_unwrap(self) {
            self = shared;
            std::thread::sleep(Duration::from_micros(10));
        }
    }

    /// From now on, reports the descriptor while it is ready in one of the directions.
    /// Does nothing if the descriptor has closed.
    pub fn watch(&self, key: PollKey, id: DescriptorId, interest: Interest) -> io::Result<()> {
        match lock(&self.table).get_mut(key.0) {
            Some(entry) if entry.id == id => self.change(entry, key, interest),
            _ => Ok(()),
        }
    }

    /// `entry` must be in the table, and so borrowed under its lock.
    fn change(&self, entry: &mut Entry, key: PollKey, interest: Interest) -> io::Result<()> {
        let event =
            Event::new(key.0, interest.has(Direction::Read), interest.has(Direction::Write));
        // SAFETY: a descriptor in the table stays open while the table is locked.
        let fd = unsafe { BorrowedFd::borrow_raw(entry.fd) };
        match (entry.is_watched, interest != Interest::default()) {
            (false, false) => Ok(()),
            (false, true) => {
                // SAFETY: its `Registrations` delete the descriptor before it closes.
                let added = unsafe { self.selector.add(fd, event) };
                entry.is_watched = added.is_ok();
                added.or_else(|error| if entry.is_blind_spot { Ok(()) } else { Err(error) })
            }
            (true, true) => self.selector.modify(fd, event),
            // A hang-up is reported whatever the interest, so an empty interest is not enough.
            (true, false) => {
                entry.is_watched = false;
                self.selector.delete(fd, key.0)
            }
        }
    }

    /// A descriptor that is readable while a wait would find something. Windows and the `poll` back end have none.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.selector.descriptor()
    }

    /// Makes the [descriptor](Poller::descriptor) readable after `delay`, or never, in place of the time that was set before. Only
    /// the first call can fail.
    pub fn notify_after(&self, delay: Option<Duration>) -> io::Result<()> {
        self.selector.notify_after(delay.map(|delay| delay.min(LONGEST_WAIT)))
    }

    /// Waits until [`Poller::wait`] would find something, and returns whether it would. It may return sooner.
    ///
    /// With a [descriptor](Poller::descriptor), other threads may use the poller meanwhile, and the limit is the one given to
    /// [`Poller::notify_after`]. With none they must not wait in it, and a notification is used up and gives false.
    pub fn wait_and_leave_events(&self, scratch: &mut Events, limit: Option<Duration>) -> bool {
        #[cfg(unix)]
        if let Some(fd) = self.descriptor() {
            return descriptor::poll(fd, Direction::Read, None).unwrap_or(true);
        }
        // In level mode, the next wait finds them again.
        self.wait(scratch, limit).is_err() || scratch.found().next().is_some()
    }

    /// As [`Registrations::is_blind_spot`]. False if the descriptor has closed.
    pub fn is_blind_spot(&self, key: PollKey) -> bool {
        lock(&self.table).get(key.0).is_some_and(|entry| entry.is_blind_spot)
    }

    /// Asks the system about one descriptor, watched or not.
    pub fn is_ready(&self, LineKey { descriptor: key, direction }: LineKey) -> bool {
        lock(&self.table).get(key.0).is_some_and(|entry| descriptor::is_ready(entry.fd, direction))
    }

    /// The descriptors that have no events, so that each wait must look at them. A look costs time and may start a
    /// read, so these should not stay watched with nobody waiting.
    #[inline]
    pub fn watched_by_looking(&self) -> impl Iterator<Item = PollKey> + use<> {
        self.selector.watched_by_looking().into_iter().map(PollKey)
    }

    /// Waits for events, a [`Poller::notify`] or the limit. It may return sooner.
    pub fn wait(&self, events: &mut Events, limit: Option<Duration>) -> io::Result<()> {
        // There is room for every event at once, so that no ready descriptor loses to a deadline.
        // kqueue reports each direction apart, and up to four descriptors are the poller's own.
        let capacity = 2 * lock(&self.table).len() + 4;
        let limit = limit.map(|limit| limit.min(LONGEST_WAIT));
        self.selector.wait(&mut events.0, capacity, limit)
    }

    /// Ends the current or the next wait, from any thread.
    pub fn notify(&self) {
        if self.made_in.is_current() {
            // An eventfd never fills, and a full pipe ends the wait anyway.
            let _ = self.selector.notify();
        }
    }

    /// If most keys are unused, frees those above the highest in use. Returns a number above every key.
    pub fn shrink(&self) -> usize {
        let mut table = lock(&self.table);
        if table.len() < table.capacity() / 4 {
            table.shrink_to_fit();
        }
        table.capacity()
    }
}

/// What the last wait found.
#[derive(Default)]
pub(crate) struct Events(Found);

impl Events {
    /// Each descriptor that is ready, and in which directions. The poller's own descriptors may be among them, under keys that are
    /// higher than any in its table.
    #[inline]
    pub fn found(&self) -> impl Iterator<Item = (PollKey, Interest)> {
        self.0
            .events()
            .map(|event| (PollKey(event.key), Interest([event.readable, event.writable])))
    }
}
