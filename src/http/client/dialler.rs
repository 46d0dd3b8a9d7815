//! Making the connections of one pool, and what is known of them.
//!
//! While a connection that may speak HTTP/2 is being made, other requests wait to learn whether they can share it. Each
//! request of a burst would otherwise make a handshake of its own.

use std::io;
use std::mem;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::builder::Versions;
use super::route::{Opened, Route};
use crate::sync::shared::Latch;
use crate::sys::lock;
use crate::time;

/// The most requests for one HTTP/2 connection, unless the server allows fewer.
pub(super) const MOST_STREAMS: usize = 100;

pub(super) struct Dialler {
    pub route: Route,
    pub open: AtomicUsize,
    pub responses: AtomicUsize,
    /// Whether the latest connection speaks HTTP/2, or the first one may.
    pub is_http2: AtomicBool,
    pub max_streams: AtomicUsize,
    /// `Some` while there is a [`FirstAttempt`], whose drop sets the latch.
    under_way: Mutex<Option<Latch>>,
    /// How much of its `connect_timeout` the request that is being polled has spent waiting for the first attempt.
    pub waited: Mutex<Duration>,
}

/// An attempt to make a connection that may speak HTTP/2. Other requests wait until this is dropped.
pub(super) struct FirstAttempt(Arc<Dialler>);

impl Dialler {
    pub fn new(route: Route, max_streams: usize) -> Arc<Dialler> {
        let is_http2 = match route.versions {
            Versions::Either => route.origin.is_https,
            versions => versions == Versions::Http2,
        };
        let (open, responses, under_way, waited) = Default::default();
        let (is_http2, max_streams) = (is_http2.into(), max_streams.into());
        Arc::new(Dialler { route, open, responses, is_http2, max_streams, under_way, waited })
    }

    pub fn is_replacing_http2(&self) -> bool {
        self.is_http2.load(Relaxed)
            && self.responses.load(Relaxed) > 0
            && lock(&self.under_way).is_some()
    }

    /// Returns how long it has waited.
    pub fn wait_for_first_attempt(&self) -> io::Result<Duration> {
        let Some(latch) = lock(&self.under_way).clone() else { return Ok(Duration::ZERO) };
        let (start, limit) = (time::now(), self.route.settings.connect_timeout);
        time::within(limit.unwrap_or(Duration::MAX), || latch.wait()).unwrap_or(Ok(()))?;
        Ok(time::now() - start)
    }

    /// The caller must subtract the connection from `open` when it closes.
    pub fn dial(self: &Arc<Self>) -> io::Result<(Opened, Option<FirstAttempt>)> {
        let first_attempt = {
            let mut under_way = lock(&self.under_way);
            (under_way.is_none() && self.is_http2.load(Relaxed)).then(|| {
                *under_way = Some(Latch::new());
                FirstAttempt(self.clone())
            })
        };
        let waited = mem::take(&mut *lock(&self.waited));
        let opened = self.route.open(waited)?;
        self.is_http2.store(opened.is_http2, Relaxed);
        self.open.fetch_add(1, Relaxed);
        let first_attempt = first_attempt.filter(|_| opened.is_http2);
        Ok((opened, first_attempt))
    }
}

impl FirstAttempt {
    /// A server begins with its settings (RFC 9113, section 6.5). h2 obeys the limit on streams by making requests
    /// queue, and hyper-util does not expose the limit. So this reads it from the first bytes, and further requests can
    /// go to another pool.
    pub fn note_settings(&self, first_bytes: &[u8]) {
        if let [0, 0, length, 4, _, _, _, _, _, rest @ ..] = first_bytes {
            for setting in rest[..rest.len().min((*length).into())].chunks(6) {
                if let [0, 3, 0, 0, 0, streams] = *setting {
                    self.0.max_streams.store(usize::from(streams).clamp(1, MOST_STREAMS), Relaxed);
                }
            }
        }
    }
}

impl Drop for FirstAttempt {
    fn drop(&mut self) {
        let latch = lock(&self.0.under_way).take();
        if let Some(latch) = latch {
            latch.set();
        }
    }
}
