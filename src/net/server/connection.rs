//! One connection of a server: running its handler, and reporting how that failed.
//!
//! A message may quote the client, so it is escaped: a client must not forge lines of the log, or steer a terminal.

use std::fmt;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use super::listener::Accepted;
use crate::is_cancelled;
use crate::logging::{log_or_print, write_log};
use crate::panics::{self, Payload, catch, ignore_panic};
use crate::scheduler::{Work, take_newest_local};
use crate::sync::shared::SemaphorePermit;
use crate::sys::lock;

pub(super) type Handler<'a, S> = dyn Fn(S) -> io::Result<()> + Sync + 'a;

pub(super) struct Connection<'a, S> {
    /// `Some` until the handler gets it.
    stream: Mutex<Option<S>>,
    peer: Option<SocketAddr>,
    handler: &'a Handler<'a, S>,
    /// The connection's place under the server's limit.
    _place: SemaphorePermit<'a>,
}

impl<'a, S> Connection<'a, S> {
    pub fn new(
        (stream, peer): Accepted<S>,
        _place: SemaphorePermit<'a>,
        handler: &'a Handler<'a, S>,
    ) -> Self {
        Connection { stream: Mutex::new(Some(stream)), peer, handler, _place }
    }
}

impl<S: Send> Work for Connection<'_, S> {
    /// All the task's user code runs in here, so that no panic reaches the server's scope.
    fn run(self: Arc<Self>) {
        let take_stream = || lock(&self.stream).take().expect("a task runs once");
        report_end(self.peer, catch(|| (self.handler)(take_stream())));
    }
}

/// Drops the task's locals, and logs a handler's error or panic. It is never inlined, so that its frame does not take
/// up stack under every handler.
#[inline(never)]
pub(crate) fn report_end(peer: Option<SocketAddr>, outcome: Result<io::Result<()>, Payload>) {
    let name = ConnectionName(peer);
    let reported =
        outcome.and_then(|result| catch(|| result.unwrap_or_else(|it| report(name, it))));
    let dropped_locals = std::iter::from_fn(take_newest_local).map(|local| catch(|| drop(local)));
    for payload in [reported].into_iter().chain(dropped_locals).filter_map(Result::err) {
        let text = panics::message(&payload).unwrap_or_default();
        log_or_print(format_args!("the handler of {name} panicked: {text:?}"));
        ignore_panic(|| drop(payload));
    }
}

fn report(name: ConnectionName, error: io::Error) {
    match is_routine(&error) {
        true => write_log!(Info, "{name} ended: {:?}", error.to_string()),
        false => log_or_print(format_args!("{name} failed: {:?}", error.to_string())),
    }
}

#[derive(Clone, Copy)]
pub(crate) struct ConnectionName(pub Option<SocketAddr>);

impl fmt::Display for ConnectionName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(peer) => write!(f, "the connection from {peer}"),
            None => f.write_str("a connection"),
        }
    }
}

/// Whether the error is one that any server meets routinely, and is not the handler's fault.
fn is_routine(error: &io::Error) -> bool {
    use ErrorKind::*;
    let kinds =
        [BrokenPipe, ConnectionAborted, ConnectionReset, NotConnected, TimedOut, UnexpectedEof];
    kinds.contains(&error.kind()) || is_cancelled(error)
}
