//! A cheaper wait on the epoll that `polling` keeps. It is for the benchmark row "a socket's round trip".
//!
//! A wait in `polling` takes three system calls, or five with a limit, because it sets its timer and its notifier
//! each time. So it is used only where that precise timer matters, and any other wait is one `epoll_wait`. That
//! would swallow `polling`'s notifications, so a [`Notifier`] of our own takes their place.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::OnceLock;
use std::time::Duration;

use polling::{Event, PollMode, Poller};
use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, EventFlags};
use rustix::event::{EventfdFlags, Timespec, eventfd};
use rustix::io::Errno;
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime,
};

use super::descriptor;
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

/// Ends the current or the next wait, at once or after a delay. epoll reports each write to its eventfd once, and each time
/// that its timer runs out, so neither is ever read.
pub(crate) struct Notifier {
    event: OwnedFd,
    timer: OnceLock<OwnedFd>,
}

impl Notifier {
    /// The `poller` must be dropped first.
    pub fn new(poller: &Poller) -> io::Result<Notifier> {
        let event = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Notifier { event: watch_edges(poller, event)?, timer: OnceLock::new() })
    }

    pub fn notify(&self, _: &Poller) -> io::Result<()> {
        Ok(rustix::io::write(&self.event, &1_u64.to_ne_bytes()).map(drop)?)
    }

    /// Only one thread calls this.
    pub fn notify_after(&self, poller: &Poller, delay: Option<Duration>) -> io::Result<()> {
        let timer = match self.timer.get() {
            Some(timer) => timer,
            None => {
                let _placeholders = descriptor::fill_closed_standard_streams();
                let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
                let timer = watch_edges(poller, timer)?;
                self.timer.get_or_init(|| timer)
            }
        };
        // Zero stops the timer.
        let delay = delay.map_or(Duration::ZERO, |delay| delay.max(Duration::from_nanos(1)));
        let it_value =
            Timespec { tv_sec: delay.as_secs() as _, tv_nsec: delay.subsec_nanos().into() };
        let time = Itimerspec { it_interval: Timespec::default(), it_value };
        Ok(timerfd_settime(timer, TimerfdTimerFlags::empty(), &time).map(drop)?)
    }
}

/// The result is for a [`Notifier`] to keep.
fn watch_edges(poller: &Poller, fd: OwnedFd) -> io::Result<OwnedFd> {
    let wanted = Event::readable(usize::MAX - 1);
    // SAFETY: a notifier's descriptors stay open for as long as the poller does.
    unsafe { poller.add_with_mode(fd.as_raw_fd(), wanted, PollMode::Edge)? };
    Ok(fd)
}
