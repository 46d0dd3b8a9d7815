//! A cheaper wait on the epoll that `polling` keeps.
//!
//! A wait in `polling` takes three system calls, or five with a limit, because it sets its timer and its notifier
//! each time. So it is used only where that precise timer matters, and any other wait is one `epoll_wait`. That
//! would swallow `polling`'s notifications, so a [`Bell`] of our own takes their place.
//!
//! Edge mode needs EPOLLRDHUP, or data with an end behind it looks like data alone. `polling` cannot ask for that
//! flag, so we add such sockets ourselves. It also hides an event's flags, but `==` compares them. So its events
//! are compared with one of the bell's, which is known to have only EPOLLIN.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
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

/// Adds a socket in edge mode, for reading. `polling` can then modify or delete it.
pub(super) fn add_in_edge_mode(poller: &Poller, fd: BorrowedFd<'_>, key: usize) -> io::Result<()> {
    let flags = EventFlags::IN | EventFlags::PRI | EventFlags::RDHUP | EventFlags::ET;
    Ok(epoll::add(poller, fd, epoll::EventData::new_u64(key as u64), flags)?)
}

/// What the last wait found. One of the two is empty.
#[derive(Default)]
pub(crate) struct Found {
    direct: Vec<epoll::Event>,
    plain: plain_wait::Found,
}

impl Found {
    /// Waits at most `limit`, with `room` for so many events.
    pub fn wait(
        &mut self,
        poller: &Poller,
        room: usize,
        limit: Option<Duration>,
    ) -> io::Result<()> {
        self.direct.clear();
        let limit = match limit {
            None => None,
            Some(Duration::ZERO) => Some(Timespec::default()),
            Some(limit) if limit <= LONG => return self.plain.wait(poller, room, Some(limit)),
            Some(limit) => {
                Some(Timespec { tv_sec: (limit - limit / 100).as_secs() as _, tv_nsec: 0 })
            }
        };
        self.plain.clear();
        self.direct.reserve(room);
        match epoll::wait(poller, spare_capacity(&mut self.direct), limit.as_ref()) {
            Ok(_) | Err(Errno::INTR) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Each event, and whether it tells of data and of nothing else. The bell and `polling`'s timer may be among
    /// them, under keys that no descriptor has.
    #[inline]
    pub fn iter(&self, bell: &Bell) -> impl Iterator<Item = (Event, bool)> {
        let direct = self.direct.iter().map(|&epoll::Event { flags, data }| {
            let has = |wanted| flags.intersects(wanted | EventFlags::HUP | EventFlags::ERR);
            let (readable, writable) =
                (has(EventFlags::IN | EventFlags::PRI), has(EventFlags::OUT));
            (Event::new(data.u64() as usize, readable, writable), flags == EventFlags::IN)
        });
        direct.chain(self.plain.events().map(|event| (event, bell.is_only_data(event))))
    }
}

/// Ends the current or the next wait. In edge mode each write is an event, so it is never read.
pub(crate) struct Bell {
    fd: OwnedFd,
    /// One of its events, as `polling` gives it. That has the flag for data and no other.
    sample: Option<Event>,
}

impl Bell {
    /// The `poller` must be new, and must be dropped first.
    pub fn new(poller: &Poller) -> io::Result<Bell> {
        let fd = eventfd(1, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let (wanted, mut found) = (Event::readable(usize::MAX - 1), polling::Events::new());
        // SAFETY: the descriptor stays open for as long as the poller does. After an error, neither is used again.
        unsafe { poller.add_with_mode(fd.as_raw_fd(), wanted, PollMode::Edge)? };
        poller.wait(&mut found, Some(Duration::ZERO))?;
        // Should `==` ever ignore the flags, there is no sample, and no event passes for data alone.
        let sample = found.iter().find(|sample| sample.key == wanted.key && *sample != wanted);
        Ok(Bell { fd, sample })
    }

    fn is_only_data(&self, mut event: Event) -> bool {
        self.sample.is_some_and(|sample| {
            event.key = sample.key;
            event == sample
        })
    }

    pub fn ring(&self, _: &Poller) -> io::Result<()> {
        Ok(rustix::io::write(&self.fd, &1_u64.to_ne_bytes()).map(drop)?)
    }
}
