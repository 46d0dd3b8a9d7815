//! Closing a connection in good order.
//!
//! A socket that is closed answers any further input with a reset, which can destroy a response before the client has
//! read it. So the close waits while the client may still be reading.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::connection::Connection;
use crate::scheduler::{later, now};
use crate::{block_on, timeout};

/// Once the client has all, its input is discarded for `LINGER` at most, or until none has come for `SILENCE`.
const LINGER: Duration = Duration::from_secs(10);
const SILENCE: Duration = Duration::from_secs(1);

/// The slowest rates, in bytes a second, at which a client is given time to read what its own kernel holds: while it is
/// silent, and while it is heard from.
const SLOWEST_IN_SILENCE: u64 = 64 << 10;
const SLOWEST: u64 = 4 << 10;

/// What is known of how fast a client reads its latest responses.
#[derive(Clone, Copy, Default)]
pub(super) enum Pace {
    #[default]
    KeepsUp,
    BehindSince(Instant),
    /// It has been behind for a second or more.
    Slow,
}

impl Connection<'_> {
    /// Whether nothing more can come, and all has gone. A client may always send TLS's closing alert. It is for the benchmark row
    /// `handler-close`.
    pub fn may_close_at_once(&self) -> bool {
        #[cfg(feature = "tls")]
        if self.settings.tls.is_some() {
            return false;
        }
        let link = self.link.lock();
        self.has_last_request.get() && !link.has_read_ahead() && link.unsent() == 0
    }

    /// Notes whether something waits for the client to make room.
    pub fn note_backlog(&self, has_backlog: bool) {
        self.pace.set(match (self.pace.get(), has_backlog) {
            (Pace::Slow, _) => Pace::Slow,
            (_, false) => Pace::KeepsUp,
            (Pace::KeepsUp, true) => Pace::BehindSince(now()),
            (Pace::BehindSince(start), true) if now() >= start + SILENCE => Pace::Slow,
            (behind, true) => behind,
        });
    }

    /// Until when a slow client may still be reading, given when it took its last bytes and when it was last heard. That
    /// matters only in HTTP/2, where a reader now and then sends a WINDOW_UPDATE, which would draw the reset.
    pub fn end_of_reading(&self, taken_at: Instant, heard_at: Instant) -> Instant {
        let is_slow = self.account.is_http2 && matches!(self.pace.get(), Pace::Slow);
        let written = if is_slow { self.link.lock().written } else { 0 };
        let silence =
            Duration::from_secs(written / SLOWEST_IN_SILENCE).min(self.settings.idle_timeout);
        (taken_at.max(heard_at) + silence).min(taken_at + Duration::from_secs(written / SLOWEST))
    }
}

pub(super) fn close(connection: &Connection<'_>, last_words: &[u8]) -> io::Result<()> {
    let mut link = connection.link.clone();
    link.lock().resets = false;
    timeout(LINGER, || {
        block_on(link.write_all(last_words))??;
        block_on(link.shutdown())?
    })?;
    let (mut unwanted, mut unsent) = (Vec::with_capacity(16 << 10), link.lock().unsent());
    let (mut taken_at, mut heard_at) = (now(), now());
    loop {
        connection.note_backlog(unsent > 0);
        unwanted.clear();
        let is_silent = match timeout(SILENCE, || block_on(link.read_buf(&mut unwanted))?) {
            Ok(1..) => false,
            Err(error) if error.kind() == ErrorKind::TimedOut => true,
            Ok(0) | Err(_) => return Ok(()),
        };
        if unsent > 0 {
            let before = std::mem::replace(&mut unsent, link.lock().unsent());
            taken_at = if unsent < before { now() } else { taken_at };
        }
        heard_at = if is_silent { heard_at } else { now() };
        let end = match unsent {
            0 if is_silent => connection.end_of_reading(taken_at, heard_at),
            0 => connection.end_of_reading(taken_at, heard_at) + LINGER,
            _ => later(taken_at, connection.settings.idle_timeout),
        };
        if now() >= end {
            link.lock().resets = unsent > 0;
            return Ok(());
        }
    }
}
