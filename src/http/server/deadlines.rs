//! When a connection has waited too long for its client, or should close because the server stops.
//!
//! A connection that makes progress does not read the clock. It does so at its next *sample*, which comes after an eighth of
//! the idle timeout, and then also reviews its requests and asks the kernel what the client has taken.

use std::mem;
use std::pin::Pin;
use std::task::Context;
use std::time::{Duration, Instant};

use super::connection::Connection;
use super::link::Traffic;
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
    connection: &'a Connection<'a>,
    /// These two are as the account had them at the last check.
    steps: u64,
    pub has_open_requests: bool,
    /// When the client last took or gave anything, as far as the last sample knows.
    last_progress: Instant,
    /// Whether there has been progress since then.
    has_progress: bool,
    /// Whether anything has been read since the last request was over.
    has_read: bool,
    /// When anything last came from the client, and whether more has since.
    last_heard: Instant,
    has_heard: bool,
    /// What waited in the kernel at the last sample.
    unsent: usize,
    /// When the head of the request that is being waited for must be complete.
    head_deadline: Option<Instant>,
    closing_since: Option<Instant>,
    timer: Sleep,
    has_new_waker: bool,
    /// Whether the timer will fire by the next sample.
    is_sampling: bool,
    stop: Latch,
}

impl<'a> Deadlines<'a> {
    pub fn new(connection: &'a Connection<'a>, head_deadline: Instant) -> Deadlines<'a> {
        Deadlines {
            connection,
            steps: 0,
            has_open_requests: false,
            last_progress: now(),
            has_progress: false,
            has_read: false,
            last_heard: now(),
            has_heard: false,
            unsent: 0,
            head_deadline: Some(head_deadline),
            closing_since: None,
            timer: sleep_until(head_deadline),
            has_new_waker: true,
            is_sampling: false,
            stop: connection.settings.stop.clone(),
        }
    }

    /// Call this when the talk goes on in another task.
    pub fn note_new_waker(&mut self) {
        self.has_new_waker = true;
    }

    /// Call this after each poll of the talk. It gives `Close` at most once.
    #[inline]
    pub fn check(&mut self, context: &mut Context<'_>) -> Option<Due> {
        let Connection { account, link, .. } = self.connection;
        let (is_open, mut link) = (account.has_open_requests(), link.lock());
        self.has_open_requests = is_open;
        if is_open {
            link.watch_client();
        }
        let Traffic { has_read, has_written, is_write_blocked } = link.take_traffic();
        drop(link);
        self.has_heard |= has_read;
        // In HTTP/2 a write may be only the answer to a ping.
        let has_sent = has_written && !account.is_http2 && self.steps > 0;
        if mem::replace(&mut self.steps, account.steps()) != self.steps || has_sent {
            (self.has_progress, self.head_deadline, self.has_read) = (true, None, false);
        } else {
            self.has_read = (self.has_read || has_read) && !is_open;
        }
        let is_in_head = !account.is_http2 && self.has_read && !is_write_blocked;
        let may_be_due = mem::take(&mut self.has_new_waker) || !self.timer.is_set_for_later();
        let is_due = may_be_due && Pin::new(&mut self.timer).poll(context).is_ready();
        let is_time = is_due || self.stop.is_set();
        if !is_time && !is_in_head && self.is_sampling {
            return None;
        }
        self.check_by_clock(context, is_time, is_in_head)
    }

    #[inline(never)]
    fn check_by_clock(
        &mut self,
        context: &mut Context<'_>,
        is_sample: bool,
        is_in_head: bool,
    ) -> Option<Due> {
        let Connection { settings, account, .. } = self.connection;
        let _ = Pin::new(&mut self.stop).poll(context);
        let (now, has_drained) = (now(), is_sample && self.ask_kernel());
        let review = account.review(now, settings.idle_timeout, has_drained);
        self.connection.note_backlog(review.has_backlog || self.unsent > 0);
        let has_progress = mem::take(&mut self.has_progress) || has_drained || review.has_progress;
        if has_progress {
            self.last_progress = now;
        }
        if mem::take(&mut self.has_heard) {
            self.last_heard = now;
        }
        if is_in_head {
            self.head_deadline.get_or_insert_with(|| later(now, settings.header_timeout));
        }
        let (mut deadline, due) = self.next(now, is_in_head);
        if deadline <= now {
            (self.closing_since, self.is_sampling) = (Some(now), false);
            return Some(due);
        }
        self.is_sampling =
            !is_in_head && (has_progress || self.unsent > 0 || account.has_open_requests());
        if self.is_sampling {
            let most = if self.closing_since.is_some() { FAREWELL } else { Duration::MAX };
            let sample = later(now, most.min(settings.idle_timeout / 8));
            deadline = review.due.into_iter().fold(deadline.min(sample), Instant::min);
        }
        self.timer = sleep_until(deadline);
        if Pin::new(&mut self.timer).poll(context).is_ready() {
            context.waker().wake_by_ref();
        }
        None
    }

    /// Returns whether the client has taken some of what waited for it. A slow reader does that long before a write can.
    fn ask_kernel(&mut self) -> bool {
        let mut link = self.connection.link.lock();
        if self.connection.account.has_open_requests() {
            link.check_for_leaving();
        }
        // Not every system can tell, but a blocked write means that something waits.
        let unsent = link.unsent().max(link.traffic.is_write_blocked.into());
        mem::replace(&mut self.unsent, unsent) > unsent
    }

    fn next(&self, now: Instant, is_in_head: bool) -> (Instant, Due) {
        let Connection { settings, account, .. } = self.connection;
        let last_progress = self.last_progress;
        let limit =
            self.head_deadline.unwrap_or_else(|| later(last_progress, settings.idle_timeout));
        let has_nothing_left = account.is_http2 && self.unsent == 0 && !account.has_open_requests();
        match (self.closing_since, self.stop.is_set()) {
            _ if is_in_head => (limit, Due::RefuseHead),
            // h2 waits for the answer to a ping, which an idle client may never read.
            (Some(since), _) if has_nothing_left => {
                let end = self.connection.end_of_reading(last_progress, self.last_heard);
                (since.max(end) + FAREWELL, Due::Abort)
            }
            (Some(_), _) => (later(limit, FAREWELL), Due::Abort),
            (None, true) if account.is_http2 => (now, Due::Close),
            (None, true) => (limit.min(last_progress + QUIET), Due::Close),
            (None, false) => (limit, Due::Close),
        }
    }
}
