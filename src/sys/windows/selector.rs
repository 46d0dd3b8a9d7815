//! What watches a poller's descriptors. Sockets go to `polling`'s completion port. The rest have no event, so each
//! wait looks at them, and is cut short to look again. A socket that has been shut down needs both.

use std::collections::{BTreeMap, HashMap};
use std::os::windows::io::{AsRawSocket, BorrowedSocket, RawSocket};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};
use std::{io, thread};

use polling::{Event, PollMode};

use super::descriptor::{AsRawFd, BorrowedFd, Direction, RawFd, is_ready};
use super::shutdowns::is_shut;
pub(crate) use super::shutdowns::{forget_shutdown, note_shutdown};
use crate::back_off;
use crate::sys::{lock, plain_wait};

pub(crate) const HAS_BLIND_SPOTS: bool = false;
pub(crate) const REPORTS_SHUTDOWN: bool = false;

/// For this long after any event the thread only yields, as the shortest sleep may take 16 ms.
const EAGER: Duration = Duration::from_micros(200);

/// Every pipe is served in this way, so it must not wait as long as the back-off would.
const LONGEST_PAUSE: Duration = Duration::from_millis(16);

/// The ports of the selectors that watch a [`RawFd::WriteBehind`], once for each.
static AWAITING_WRITES: Mutex<Vec<Weak<polling::Poller>>> = Mutex::new(Vec::new());

pub(crate) fn is_blind_spot(_: RawFd) -> bool {
    false
}

/// How long to leave something alone that has been `quiet` for so long.
pub(super) fn pause_after(quiet: Duration) -> Duration {
    if quiet < EAGER { Duration::ZERO } else { LONGEST_PAUSE.min(back_off::pause_after(quiet)) }
}

/// Ends the waits of those who should look at a [`RawFd::WriteBehind`] again.
pub(super) fn announce_write() {
    for port in lock(&AWAITING_WRITES).iter().filter_map(Weak::upgrade) {
        let _ = port.notify();
    }
}

/// What the last wait found.
#[derive(Default)]
pub(crate) struct Found {
    sockets: plain_wait::Found,
    others: Vec<Event>,
}

impl Found {
    pub fn events(&self) -> impl Iterator<Item = Event> {
        self.sockets.events().chain(self.others.iter().copied())
    }
}

struct Others {
    /// By key. Each is open while this is locked, since it is deleted before it closes.
    watched: BTreeMap<usize, (RawFd, Event)>,
    last_news: Instant,
}

pub(crate) struct Selector {
    port: Arc<polling::Poller>,
    sockets: Mutex<Sockets>,
    others: Mutex<Others>,
}

/// `polling` frees what it has for a socket only in a wait after the delete. So the drop must know of these.
#[derive(Default)]
struct Sockets {
    watched: HashMap<RawSocket, Event>,
    most_ever: usize,
}

impl Selector {
    pub fn new() -> io::Result<Selector> {
        let others = Mutex::new(Others { watched: BTreeMap::new(), last_news: Instant::now() });
        Ok(Selector { port: Arc::new(polling::Poller::new()?), sockets: Mutex::default(), others })
    }

    /// # Safety
    ///
    /// If this succeeds, `fd` is deleted before it closes.
    pub unsafe fn add(&self, fd: BorrowedFd<'_>, event: Event) -> io::Result<()> {
        match fd.as_raw_fd() {
            RawFd::Socket(it) => {
                // SAFETY: the caller's promise.
                unsafe { self.port.add_with_mode(it, event, PollMode::Level) }?;
                self.want(it, event);
                return Ok(());
            }
            RawFd::WriteBehind(_) => lock(&AWAITING_WRITES).push(Arc::downgrade(&self.port)),
            _ => {}
        }
        let mut others = lock(&self.others);
        others.watched.insert(event.key, (fd.as_raw_fd(), event));
        others.last_news = Instant::now();
        Ok(())
    }

    pub fn modify(&self, fd: BorrowedFd<'_>, event: Event) -> io::Result<()> {
        if let Some(socket) = as_socket(fd) {
            self.port.modify_with_mode(socket, event, PollMode::Level)?;
            self.want(socket.as_raw_socket(), event);
            return Ok(());
        }
        lock(&self.others).watched.entry(event.key).and_modify(|(_, wanted)| *wanted = event);
        Ok(())
    }

    fn want(&self, socket: RawSocket, event: Event) {
        let mut sockets = lock(&self.sockets);
        sockets.watched.insert(socket, event);
        sockets.most_ever = sockets.most_ever.max(sockets.watched.len());
        self.look_where_shut(socket, event);
    }

    /// Lists `socket` with the others, for those of the `wanted` directions that are shut. Call it with `sockets`
    /// locked, so that a delete comes wholly before or after.
    fn look_where_shut(&self, socket: RawSocket, wanted: Event) {
        let readable = wanted.readable && is_shut(socket, Direction::Read);
        let writable = wanted.writable && is_shut(socket, Direction::Write);
        let (key, watched) = (wanted.key, &mut lock(&self.others).watched);
        match readable || writable {
            true => {
                watched.insert(key, (RawFd::Socket(socket), Event::new(key, readable, writable)))
            }
            false => watched.remove(&key),
        };
    }

    pub fn delete(&self, fd: BorrowedFd<'_>, key: usize) -> io::Result<()> {
        if let Some(socket) = as_socket(fd) {
            lock(&self.sockets).watched.remove(&socket.as_raw_socket());
            lock(&self.others).watched.remove(&key);
            return self.port.delete(socket);
        }
        if let Some((RawFd::WriteBehind(_), _)) = lock(&self.others).watched.remove(&key) {
            let mut ports = lock(&AWAITING_WRITES);
            let ours = ports.iter().position(|port| port.as_ptr() == Arc::as_ptr(&self.port));
            ours.map(|index| ports.swap_remove(index));
        }
        Ok(())
    }

    /// Waits at most `limit`, with a buffer for `capacity` events.
    pub fn wait(
        &self,
        found: &mut Found,
        capacity: usize,
        limit: Option<Duration>,
    ) -> io::Result<()> {
        found.others.clear();
        let pause = self.look(&mut found.others);
        let slice = limit.into_iter().chain(pause).min();
        found.sockets.wait(&self.port, capacity, slice)?;
        if pause.is_some() && found.others.is_empty() && limit != Some(Duration::ZERO) {
            thread::yield_now();
            // What has come meanwhile must not lose to a deadline.
            self.look(&mut found.others);
        }
        Ok(())
    }

    /// Adds the ready ones among `others` to `ready`. Returns when to look again, if there is a need to.
    fn look(&self, ready: &mut Vec<Event>) -> Option<Duration> {
        let mut others = lock(&self.others);
        for (&key, &(fd, wanted)) in &others.watched {
            let readable = wanted.readable && is_ready(fd, Direction::Read);
            let writable = wanted.writable && is_ready(fd, Direction::Write);
            ready.extend((readable || writable).then(|| Event::new(key, readable, writable)));
        }
        if !ready.is_empty() {
            others.last_news = Instant::now();
            return Some(Duration::ZERO);
        }
        let needs_looks = |(fd, _): &(RawFd, Event)| !matches!(fd, RawFd::WriteBehind(_));
        others.watched.values().any(needs_looks).then(|| pause_after(others.last_news.elapsed()))
    }

    pub fn watched_by_looking(&self) -> Vec<usize> {
        lock(&self.others).watched.keys().copied().collect()
    }

    /// Has the current wait and later ones find what [`note_shutdown`] has been told of `fd`.
    pub fn report_shutdown(&self, fd: RawFd) {
        if let RawFd::Socket(socket) = fd
            && let Some(&wanted) = lock(&self.sockets).watched.get(&socket)
        {
            self.look_where_shut(socket, wanted);
            let _ = self.port.notify();
        }
    }

    pub fn notify(&self) -> io::Result<()> {
        self.port.notify()
    }

    /// There is no descriptor to make readable.
    pub fn notify_after(&self, _: Option<Duration>) -> io::Result<()> {
        Ok(())
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }
}

impl Drop for Selector {
    fn drop(&mut self) {
        lock(&AWAITING_WRITES).retain(|port| port.as_ptr() != Arc::as_ptr(&self.port));
        let sockets = lock(&self.sockets);
        for &socket in sockets.watched.keys() {
            // SAFETY: the socket may have closed, but `polling` only looks its number up in its own table.
            let _ = self.port.delete(unsafe { BorrowedSocket::borrow_raw(socket) });
        }
        let _ = plain_wait::Found::default().wait(
            &self.port,
            sockets.most_ever + 1,
            Some(Duration::ZERO),
        );
    }
}

pub(super) fn as_socket(fd: BorrowedFd<'_>) -> Option<BorrowedSocket<'_>> {
    let RawFd::Socket(socket) = fd.as_raw_fd() else { return None };
    // SAFETY: the result is borrowed for as long as `fd` is.
    Some(unsafe { BorrowedSocket::borrow_raw(socket) })
}
