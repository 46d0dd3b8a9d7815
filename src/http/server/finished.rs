//! Telling the program of each request that is over.

use std::cell::RefCell;
use std::fmt;
use std::net::SocketAddr;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hyper::{Method, Request, StatusCode, Uri};

use crate::panics::ignore_panic;
use crate::scheduler::now;
use crate::shield;

/// A request that is over, for [`Server::on_finished`](super::Server::on_finished).
///
/// It displays as a line for a log, such as `GET /accounts?after=7 200 1532 B 4.1ms`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finished {
    /// The request's method.
    pub method: Method,
    /// The request's URI, as the handler got it.
    pub uri: Uri,
    /// The response's status. It is 499, as in nginx's logs, if the request was cancelled before it had a response.
    pub status: StatusCode,
    /// How many bytes of the response's body were handed to the connection.
    pub bytes: u64,
    /// The time from the head of the request to the end of the response.
    pub elapsed: Duration,
    /// False if the response was broken off, or there was none.
    pub is_whole: bool,
    /// The client's address, over TCP.
    pub peer: Option<SocketAddr>,
}

impl fmt::Display for Finished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Finished { method, uri, status, bytes, elapsed, .. } = self;
        // A URI may hold any UTF-8, and so characters that steer a terminal.
        let (uri, note) = (uri.to_string(), if self.is_whole { "" } else { ", cut short" });
        write!(
            f,
            "{method} {} {} {bytes} B {elapsed:.1?}{note}",
            uri.escape_debug(),
            status.as_u16()
        )
    }
}

#[derive(Clone)]
pub(super) struct Observer(pub Arc<dyn Fn(&Finished) + Send + Sync>);

/// Its panics are caught.
impl UnwindSafe for Observer {}
impl RefUnwindSafe for Observer {}

impl fmt::Debug for Observer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

/// Reports the requests of one connection.
pub(super) struct Reporter {
    observer: Observer,
    is_http2: bool,
    /// In HTTP/1, hyper takes a body's last piece long before it has written that, which may be all of the body.
    unwritten: RefCell<Option<(Finished, Instant)>>,
}

impl Reporter {
    pub fn new(observer: &Observer, is_http2: bool) -> Rc<Reporter> {
        Rc::new(Reporter { observer: observer.clone(), is_http2, unwritten: RefCell::default() })
    }

    pub fn begin<B>(
        self: &Rc<Reporter>,
        request: &Request<B>,
        peer: Option<SocketAddr>,
    ) -> Box<Report> {
        self.note_written();
        let finished = Finished {
            method: request.method().clone(),
            uri: request.uri().clone(),
            status: StatusCode::from_u16(499).expect("it has three digits"),
            bytes: 0,
            elapsed: Duration::ZERO,
            is_whole: false,
            peer,
        };
        Box::new(Report { finished, start: now(), reporter: self.clone() })
    }

    /// Call this when hyper has nothing left to write.
    pub fn note_written(&self) {
        if let Some((finished, start)) = self.unwritten.take() {
            self.tell(finished, start);
        }
    }

    /// Call this when hyper will write no more.
    pub fn note_end(&self) {
        if let Some((finished, start)) = self.unwritten.take() {
            self.tell(Finished { is_whole: false, ..finished }, start);
        }
    }

    fn tell(&self, finished: Finished, start: Instant) {
        let finished = Finished { elapsed: now() - start, ..finished };
        ignore_panic(|| shield(|| (self.observer.0)(&finished)));
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        self.note_end();
    }
}

/// What is known of one request so far. Dropping it reports that.
pub(super) struct Report {
    pub finished: Finished,
    start: Instant,
    reporter: Rc<Reporter>,
}

impl Drop for Report {
    fn drop(&mut self) {
        let Report { finished, start, reporter } = self;
        if finished.is_whole && !reporter.is_http2 {
            reporter.unwritten.replace(Some((finished.clone(), *start)));
        } else {
            reporter.tell(finished.clone(), *start);
        }
    }
}
