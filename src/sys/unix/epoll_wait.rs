//! A wait of one system call, on the epoll that `polling` keeps. It is for the benchmark row `tcp-timer`.
//!
//! A wait in `polling` takes three system calls, or five with a limit, because it sets its timer and its notifier each time. A bare
//! `epoll_wait` would swallow `polling`'s notifications, so a [`Notifier`] of our own takes their place.
//!
//! `epoll_wait`'s own limit is rounded to milliseconds, and may then be late by a few thousandths. So the notifier's timer ends the
//! wait. That is set only if it would otherwise run out too late, which is about once for each timer that fires.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use polling::{Event, PollMode, Poller};
use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, EventFlags};
use rustix::event::{EventfdFlags, Timespec, eventfd};
use rustix::io::Errno;
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime,
};

use super::descriptor;
use crate::sys::lock;

/// Limits for one deadline come from different readings of the clock, so their ends differ by less than this.
const CLOCK_JITTER: Duration = Duration::from_micros(1);

/// What the last wait found.
#[derive(Default)]
pub(crate) struct Found(Vec<epoll::Event>);

impl Found {
    /// The notifier and its timer may be among the events, under a key that no descriptor has.
    #[inline]
    pub fn events(&self) -> impl Iterator<Item = Event> {
        self.0.iter().map(|&epoll::Event { flags, data }| {
            let has = |wanted| flags.intersects(wanted | EventFlags::HUP | EventFlags::ERR);
            let readable = has(EventFlags::IN | EventFlags::PRI);
            Event::new(data.u64() as usize, readable, has(EventFlags::OUT))
        })
    }
}

/// Ends the current or the next wait, at once or after a delay. epoll reports each write to its eventfd once, and each time
/// that its timer runs out, so neither is ever read.
pub(crate) struct Notifier {
    event: OwnedFd,
    timer: Mutex<Option<Timer>>,
}

struct Timer {
    fd: OwnedFd,
    /// It runs out just after this.
    due: Option<Instant>,
}

impl Notifier {
    /// The `poller` must be dropped first.
    pub fn new(poller: &Poller) -> io::Result<Notifier> {
        let event = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Notifier { event: watch_edges(poller, event)?, timer: Mutex::default() })
    }

    /// Waits at most `limit`, with a buffer for `capacity` events. The timer of an earlier wait may end it sooner.
    pub fn wait(
        &self,
        poller: &Poller,
        found: &mut Found,
        capacity: usize,
        limit: Option<Duration>,
    ) -> io::Result<()> {
        // A process that has run out of descriptors may have no timer.
        let limit = limit.filter(|&it| it.is_zero() || self.notify_within(poller, it).is_err());
        found.0.clear();
        found.0.reserve(capacity);
        match epoll::wait(poller, spare_capacity(&mut found.0), limit.map(timespec).as_ref()) {
            Ok(_) | Err(Errno::INTR) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    pub fn notify(&self, _: &Poller) -> io::Result<()> {
        Ok(rustix::io::write(&self.event, &1_u64.to_ne_bytes()).map(drop)?)
    }

    fn notify_within(&self, poller: &Poller, limit: Duration) -> io::Result<()> {
        let (due, now) = (lock(&self.timer).as_ref().and_then(|timer| timer.due), Instant::now());
        match due.is_some_and(|due| now < due && due <= now + limit + CLOCK_JITTER) {
            true => Ok(()),
            false => self.notify_after(poller, Some(limit)),
        }
    }

    pub fn notify_after(&self, poller: &Poller, delay: Option<Duration>) -> io::Result<()> {
        let timer = &mut *lock(&self.timer);
        let timer = match timer {
            Some(timer) => timer,
            None => {
                let _placeholders = descriptor::fill_closed_standard_streams();
                let fd = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
                timer.insert(Timer { fd: watch_edges(poller, fd)?, due: None })
            }
        };
        timer.due = delay.map(|delay| Instant::now() + delay);
        // Zero stops the timer.
        let delay = delay.map_or(Duration::ZERO, |delay| delay.max(Duration::from_nanos(1)));
        let time = Itimerspec { it_interval: Timespec::default(), it_value: timespec(delay) };
        Ok(timerfd_settime(&timer.fd, TimerfdTimerFlags::empty(), &time).map(drop)?)
    }
}

fn timespec(duration: Duration) -> Timespec {
    Timespec { tv_sec: duration.as_secs() as _, tv_nsec: duration.subsec_nanos().into() }
}

/// The result is for a [`Notifier`] to keep.
fn watch_edges(poller: &Poller, fd: OwnedFd) -> io::Result<OwnedFd> {
    let wanted = Event::readable(usize::MAX - 1);
    // SAFETY: a notifier's descriptors stay open for as long as the poller does.
    unsafe { poller.add_with_mode(fd.as_raw_fd(), wanted, PollMode::Edge)? };
    Ok(fd)
}

#[cfg(test)]
mod tests;
