//! When a connection has waited too long for its client, or should close because the server stops.
//!
//! Reading the clock would cost 2% of a small request's time. So a connection that makes progress only sets a flag, and
//! the clock is read at its next *sample*, which comes after an eighth of the idle timeout.

use std::mem;
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Context;
use std::time::{Duration, Instant};

use super::Settings;
use super::exchange::Activity;
use super::lent_stream::Traffic;
use crate::future::{Sleep, sleep_until};
use crate::scheduler::{later, now};
use crate::sync::shared::Latch;

/// After a stop, an HTTP/1 client that was active so recently may have its next request on the way. It gets an answer
/// that says `Connection: close`.
pub(super) const QUIET: Duration = Duration::from_millis(250);

/// How long an idle connection gets to close in good order.
const FAREWELL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Due {
    /// Take no further request, and close once the open ones are answered.
    Close,
    /// An HTTP/1 head has begun and not ended.
    RefuseHead,
    Abort,
}

pub(super) struct Deadlines<'a> {
    settings: &'a Settings,
    activity: &'a Activity,
    traffic: &'a Traffic,
    is_http2: bool,
    last_progress: Instant,
    /// Whether there has been progress since `last_progress`.
    has_progress: bool,
    /// When the head of the request that is being waited for must be complete.
    head_deadline: Option<Instant>,
    is_closing: bool,
    /// The timer, while it is set for a sample.
    sample: Option<Sleep>,
    /// The timer, while it is set for a deadline.
    alarm: Option<Sleep>,
    stop: Latch,
}

impl<'a> Deadlines<'a> {
    pub fn new(
        settings: &'a Settings,
        (activity, traffic): (&'a Activity, &'a Traffic),
        is_http2: bool,
        head_deadline: Instant,
    ) -> Deadlines<'a> {
        Deadlines {
            settings,
            activity,
            traffic,
            is_http2,
            last_progress: now(),
            has_progress: false,
            head_deadline: Some(head_deadline),
            is_closing: false,
            sample: None,
            alarm: None,
            stop: settings.stop.clone(),
        }
    }

    /// Call this after each poll of the connection. It gives `Close` at most once.
    #[inline]
    pub fn check(&mut self, context: &mut Context<'_>) -> Option<Due> {
        let Traffic { has_read, has_written, is_write_blocked, .. } = self.traffic;
        if self.activity.take_progress() || has_written.load(Relaxed) && self.activity.has_begun() {
            (self.has_progress, self.head_deadline) = (true, None);
            has_read.store(false, Relaxed);
            has_written.store(false, Relaxed);
        }
        let is_in_head =
            !self.is_http2 && has_read.load(Relaxed) && !is_write_blocked.load(Relaxed);
        if !is_in_head
            && (self.is_closing || !self.stop.is_set())
            && self.sample.as_mut().is_some_and(|it| Pin::new(it).poll(context).is_pending())
        {
            return None;
        }
        self.check_by_clock(context, is_in_head)
    }

    #[inline(never)]
    fn check_by_clock(&mut self, context: &mut Context<'_>, is_in_head: bool) -> Option<Due> {
        let _ = Pin::new(&mut self.stop).poll(context);
        let (now, has_progress) = (now(), mem::take(&mut self.has_progress));
        if has_progress {
            self.last_progress = now;
        }
        if is_in_head {
            self.head_deadline.get_or_insert_with(|| later(now, self.settings.header_timeout));
        }
        let (deadline, due) = self.next(now, is_in_head);
        (self.sample, self.alarm) = (None, None);
        if deadline <= now {
            self.is_closing = true;
            return Some(due);
        }
        let timer = match has_progress && !is_in_head {
            true => self
                .sample
                .insert(sleep_until(deadline.min(later(now, self.settings.idle_timeout / 8)))),
            false => self.alarm.insert(sleep_until(deadline)),
        };
        if Pin::new(timer).poll(context).is_ready() {
            context.waker().wake_by_ref();
        }
        None
    }

    fn next(&self, now: Instant, is_in_head: bool) -> (Instant, Due) {
        let idle = || later(self.last_progress, self.settings.idle_timeout);
        let limit = self.head_deadline.unwrap_or_else(idle);
        match (self.is_closing, self.stop.is_set()) {
            _ if is_in_head => (limit, Due::RefuseHead),
            (true, _) => (later(limit, FAREWELL), Due::Abort),
            (false, true) if self.is_http2 => (now, Due::Close),
            (false, true) => (limit.min(self.last_progress + QUIET), Due::Close),
            (false, false) => (limit, Due::Close),
        }
    }
}
