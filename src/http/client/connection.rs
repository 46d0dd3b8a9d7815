//! A connection as its pool and its exchanges see it, whatever its version. A daemon drives it, and ends when this is
//! dropped.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, Weak};

use hyper::{Request, Response, StatusCode};

use super::http1::Http1;
use super::http2::{Doubt, Http2};
use super::route::{Opened, Route};
use super::upload::{Outgoing, Phase, Upload};
use super::wire::{Wire, WireState};
use crate::http::Body;
use crate::sys::lock;
use crate::sys::socket::unsent_bytes;

/// The most interim responses, such as 103, before the real one.
const MOST_INTERIM: usize = 100;

/// The limit on the size of a response's head, which is about curl's.
pub(super) const MOST_HEADER_BYTES: u32 = 400 << 10;

pub(super) struct Connection {
    pub protocol: Protocol,
    pub route: Route,
    /// The daemon owns it, so the socket closes when that ends.
    pub wire: Weak<Mutex<WireState>>,
    /// Whether it has given a response. If so, it may have died while it was kept.
    pub has_served: AtomicBool,
    /// Whether the server has gone away without taking even the first request.
    pub has_taken_none: AtomicBool,
}

pub(super) enum Protocol {
    Http1(Http1),
    Http2(Http2),
}

pub(super) type Driver = Pin<Box<dyn Future<Output = ()>>>;

/// The head of a response, on its way.
pub(super) type Answer = Pin<Box<dyn Future<Output = Result<Response<Body>, (Cause, io::Error)>>>>;

/// Why a request has got no response.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cause {
    /// The connection was over before any of the request was sent.
    Unsent,
    /// The server's GOAWAY says that it has not taken the request (RFC 9113, section 8.7).
    GoneAway,
    /// The server has said the same with a reset of the stream.
    Refused,
    /// The server will take the request only in HTTP/1.
    NeedsHttp1,
    /// The connection broke, or brought something that is no response.
    Died,
    Other,
}

impl Connection {
    /// The caller must run the driver. In HTTP/2, the doubt lasts until the server's settings have come.
    pub fn new(route: Route, opened: Opened) -> io::Result<(Connection, Driver, Option<Doubt>)> {
        let wire = Wire::new(opened.stream);
        let weak = Arc::downgrade(&wire.0);
        let (protocol, driver, doubt) = if opened.is_http2 {
            let (http2, driver, doubt) = Http2::begin(wire)?;
            (Protocol::Http2(http2), driver, Some(doubt))
        } else {
            let (http1, driver) = Http1::begin(wire)?;
            (Protocol::Http1(http1), driver, None)
        };
        let (has_served, has_taken_none) = Default::default();
        Ok((Connection { protocol, route, wire: weak, has_served, has_taken_none }, driver, doubt))
    }

    pub fn http2(&self) -> Option<&Http2> {
        if let Protocol::Http2(http2) = &self.protocol { Some(http2) } else { None }
    }

    pub fn has_input(&self) -> bool {
        self.wire.upgrade().is_some_and(|wire| lock(&wire).has_input())
    }

    pub fn has_unsent(&self) -> bool {
        self.wire.upgrade().is_some_and(|wire| unsent_bytes(&lock(&wire).stream.socket()) > 0)
    }

    pub fn send(&self, request: Request<Outgoing>, upload: Option<Upload>) -> io::Result<Answer> {
        match &self.protocol {
            Protocol::Http1(http1) => http1.send(self, request, upload),
            Protocol::Http2(http2) => Ok(http2.send(request, upload)),
        }
    }
}

/// Acts on an interim response, given how many have come `before` it.
pub(super) fn note_interim(
    status: StatusCode,
    before: usize,
    upload: Option<&Upload>,
) -> io::Result<()> {
    if let Some(upload) = upload.filter(|_| status == StatusCode::CONTINUE) {
        upload.advance(Phase::Sending);
    }
    let cause = || format!("more than {MOST_INTERIM} interim responses");
    (before < MOST_INTERIM)
        .then_some(())
        .ok_or_else(|| io::Error::new(ErrorKind::QuotaExceeded, cause()))
}
