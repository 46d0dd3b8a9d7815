//! A cheaper wait on the epoll that `polling` keeps. It is for the benchmark row "a socket's round trip".
//!
//! A wait in `polling` takes three system calls, or five with a limit, because it sets its timer and its notifier
//! each time. So it is used only where that precise timer matters, and any other wait is one `epoll_wait`. That
//! would swallow `polling`'s notifications, so a [`Notifier`] of our own takes their place.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

use polling::{Event, PollMode, Poller};
use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, EventFlags};
use rustix::event::{EventfdFlags, Timespec, eventfd};
use rustix::io::Errno;

use crate::sys::plain_wait;

/// `epoll_wait` may be late by a few thousandths of its limit. So a wait longer than this ends a hundredth early,
/// and leaves the rest to the next.
const LONG: Duration = Duration::from_secs(10);

/// What the last wait found. One of the two is empty.
#[derive(Default)]
pub(crate) struct Found {
    direct: Vec<epoll::Event>,
    plain: plain_wait::Found,
}

impl Found {
    /// Waits at most `limit`, with a buffer for `capacity` events.
    pub fn wait(
        &mut self,
        poller: &Poller,
        capacity: usize,
        limit: Option<Duration>,
    ) -> io::Result<()> {
        self.direct.clear();
        let limit = match limit {
            None => None,
            Some(Duration::ZERO) => Some(Timespec::default()),
            Some(limit) if limit <= LONG => return self.plain.wait(poller, capacity, Some(limit)),
            Some(limit) => {
                Some(Timespec { tv_sec: (limit - limit / 100).as_secs() as _, tv_nsec: 0 })
            }
        };
        self.plain.clear();
        self.direct.reserve(capacity);
        match epoll::wait(poller, spare_capacity(&mut self.direct), limit.as_ref()) {
            Ok(_) | Err(Errno::INTR) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// The notifier and `polling`'s timer may be among the events, under keys that no descriptor has.
    #[inline]
    pub fn events(&self) -> impl Iterator<Item = Event> {
        let direct = self.direct.iter().map(|&epoll::Event { flags, data }| {
            let has = |wanted| flags.intersects(wanted | EventFlags::HUP | EventFlags::ERR);
            let readable = has(EventFlags::IN | EventFlags::PRI);
            Event::new(data.u64() as usize, readable, has(EventFlags::OUT))
        });
        direct.chain(self.plain.events())
    }
}

/// Ends the current or the next wait. It is an eventfd that epoll reports once for each write, so it is never read.
pub(crate) struct Notifier(OwnedFd);

impl Notifier {
    /// The `poller` must be dropped first.
    pub fn new(poller: &Poller) -> io::Result<Notifier> {
        let fd = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let wanted = Event::readable(usize::MAX - 1);
        // SAFETY: the descriptor stays open for as long as the poller does. After an error, neither is used again.
        unsafe { poller.add_with_mode(fd.as_raw_fd(), wanted, PollMode::Edge)? };
        Ok(Notifier(fd))
    }

    pub fn notify(&self, _: &Poller) -> io::Result<()> {
        Ok(rustix::io::write(&self.0, &1_u64.to_ne_bytes()).map(drop)?)
    }
}
