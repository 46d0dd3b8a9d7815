//! `polling`, with a small key for each descriptor.
//!
//! Level mode works on every back end, and never hides an end of stream behind a short read. But it has epoll
//! check each socket once more after every event. So on Linux a TCP stream may be watched in edge mode, for as
//! long as its readers keep to the rule in `driver/descriptors/leaders.rs`.
//!
//! Every descriptor in a poller's table is open: its [`Registrations`] remove it, under the table's
//! lock, before it closes. That may happen on any thread.
//!
//! A forked child shares the kernel's side of its parent's pollers, so it leaves those alone.

use std::io;
use std::net::Shutdown;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use polling::Event;
use slab::Slab;

use super::descriptor::{self, BorrowedFd, Direction, RawFd};
use super::fork::Generation;
use super::lock;
use super::system::selector::{
    Found, HAS_BLIND_SPOTS, HAS_EDGE_MODE, REPORTS_SHUTDOWN, Selector, forget_shutdown,
    is_blind_spot, note_shutdown,
};

/// What a descriptor is watched for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Interest {
    directions: [bool; 2],
    is_edge: bool,
}

impl Interest {
    /// Reading alone, in edge mode. It is only for a descriptor that is not watched yet.
    pub const EDGES: Interest = Interest { directions: [true, false], is_edge: true };

    #[inline(always)]
    pub fn has(self, direction: Direction) -> bool {
        self.directions[direction as usize]
    }

    #[inline(always)]
    pub fn is_edge(self) -> bool {
        self.is_edge
    }

    /// The result is in level mode.
    #[inline]
    pub fn with(mut self, direction: Direction, on: bool) -> Interest {
        (self.directions[direction as usize], self.is_edge) = (on, false);
        self
    }
}

/// What the poller has reported of one descriptor.
pub(crate) struct Readiness {
    pub key: PollKey,
    /// By direction.
    pub is_ready: [bool; 2],
    /// Whether it is known that there is no end of stream, error or urgent byte beside the data.
    pub is_only_data: bool,
}

/// A descriptor's index in one poller's table. It is reused once the descriptor has closed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PollKey(usize);

impl PollKey {
    const NONE: usize = usize::MAX;

    #[inline(always)]
    pub fn index(self) -> usize {
        self.0
    }
}

/// Tells a descriptor from every other that the process has had. The default is no descriptor's.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct DescriptorId(u64);

/// One descriptor, and its key in each poller that knows it. Dropping it leaves them all.
pub(crate) struct Registrations {
    id: DescriptorId,
    fd: RawFd,
    is_blind_spot: bool,
    allows_edges: AtomicBool,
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
            allows_edges: AtomicBool::new(false),
            latest_key: AtomicUsize::new(PollKey::NONE),
            keys: Mutex::default(),
        }
    }

    #[inline(always)]
    pub fn id(&self) -> DescriptorId {
        self.id
    }

    #[inline(always)]
    pub fn fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the promise that was given to `new`.
        unsafe { BorrowedFd::borrow_raw(self.fd) }
    }

    /// Whether the poller may miss this descriptor's events.
    #[inline(always)]
    pub fn is_blind_spot(&self) -> bool {
        HAS_BLIND_SPOTS && self.is_blind_spot
    }

    /// Whether reads may wait in edge mode. A listener passes this on to the streams that it accepts.
    #[inline(always)]
    pub fn allows_edges(&self) -> bool {
        HAS_EDGE_MODE && self.allows_edges.load(Relaxed)
    }

    #[inline]
    pub fn set_allows_edges(&self, allows: bool) {
        self.allows_edges.store(allows, Relaxed);
    }

    /// A guess that takes no lock. It may be the key in another thread's poller.
    #[inline(always)]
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
        let entry = Entry { id: self.id, fd: self.fd, is_watched: false };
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
                poller.upgrade().inspect(|poller| poller.selector.report_shutdown(self.fd));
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

    /// From now on, reports the descriptor while it is ready in one of the directions or, in edge mode, when
    /// more has come. Does nothing if the descriptor has closed.
    pub fn watch(&self, key: PollKey, id: DescriptorId, interest: Interest) -> io::Result<()> {
        match lock(&self.table).get_mut(key.0) {
            Some(entry) if entry.id == id => self.change(entry, key, interest),
            _ => Ok(()),
        }
    }

    /// `entry` must be in the table, and so borrowed under its lock.
    fn change(&self, entry: &mut Entry, key: PollKey, interest: Interest) -> io::Result<()> {
        let event = Event::new(key.0, interest.directions[0], interest.directions[1]);
        // SAFETY: a descriptor in the table stays open while the table is locked.
        let fd = unsafe { BorrowedFd::borrow_raw(entry.fd) };
        match (entry.is_watched, interest != Interest::default()) {
            (false, false) => Ok(()),
            (false, true) => {
                // SAFETY: its `Registrations` delete the descriptor before it closes.
                let added = unsafe { self.selector.add(fd, event, interest.is_edge) };
                entry.is_watched = added.is_ok();
                added.or_else(|error| if is_blind_spot(entry.fd) { Ok(()) } else { Err(error) })
            }
            (true, true) => self.selector.modify(fd, event),
            // A hang-up is reported whatever the interest, so an empty interest is not enough.
            (true, false) => {
                entry.is_watched = false;
                self.selector.delete(fd, key.0)
            }
        }
    }

    /// A descriptor that is readable while a wait would find something. The `poll` back end has none.
    #[cfg(all(target_os = "linux", feature = "io-uring"))]
    pub(super) fn descriptor(&self) -> Option<RawFd> {
        self.selector.descriptor()
    }

    /// Asks the system about one descriptor, watched or not.
    pub fn is_ready(&self, key: PollKey, direction: Direction) -> bool {
        lock(&self.table).get(key.0).is_some_and(|entry| descriptor::is_ready(entry.fd, direction))
    }

    /// The descriptors that have no events, so that each wait must look at them. A look costs time and may start a
    /// read, so these should not stay watched with nobody waiting.
    #[inline(always)]
    pub fn watched_by_looking(&self) -> impl Iterator<Item = PollKey> + use<> {
        self.selector.watched_by_looking().into_iter().map(PollKey)
    }

    /// Waits for events, a [`Poller::notify`] or the limit. It may return sooner.
    pub fn wait(&self, events: &mut Events, limit: Option<Duration>) -> io::Result<()> {
        // There is room for every event at once, so that no ready descriptor loses to a deadline.
        // kqueue reports each direction apart, and up to three descriptors are the poller's own.
        let room = 2 * lock(&self.table).len() + 3;
        // Some back ends refuse a limit of years.
        let limit = limit.map(|limit| limit.min(Duration::from_secs(24 * 60 * 60)));
        self.selector.wait(&mut events.0, room, limit)
    }

    /// What the wait that filled `events` has found.
    #[inline]
    pub fn found(&self, events: &Events) -> impl Iterator<Item = Readiness> {
        self.selector.found(&events.0).map(|(event, is_only_data)| Readiness {
            key: PollKey(event.key),
            is_ready: [event.readable, event.writable],
            is_only_data,
        })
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
