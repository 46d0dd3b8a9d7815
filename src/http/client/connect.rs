//! What hyper-util's pool needs of us: connections, tasks for them, and a timer.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};
use std::{error, fmt, mem};

use hyper::Uri;
use hyper::rt::{Read, ReadBuf, ReadBufCursor, Write};
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::TokioIo;

use super::dialler::{Dialler, FirstAttempt};
use super::route::Opened;
use crate::future::{self, Sleep};
use crate::http::Stream;
use crate::scheduler::in_task;
use crate::sys::lock;
use crate::{task, time};

#[derive(Clone)]
pub(super) struct Connector(pub Arc<Dialler>);

impl tower_service::Service<Uri> for Connector {
    type Response = Wire;
    type Error = Unconnected;
    type Future = Pin<Box<dyn Future<Output = Result<Wire, Unconnected>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Unconnected>> {
        Poll::Ready(Ok(()))
    }

    /// Connecting parks the task that polls the request, so that task's timeouts apply. The pool holds no lock
    /// meanwhile.
    fn call(&mut self, _: Uri) -> Self::Future {
        let wire = connect(self.0.clone());
        Box::pin(async { wire.await.map_err(|error| Unconnected(Mutex::new(Some(error)))) })
    }
}

async fn connect(dialler: Arc<Dialler>) -> io::Result<Wire> {
    // When an HTTP/2 connection ends, the pool asks for a new one for each request that it had queued there, though one
    // is enough. So wait for the first attempt, and be pending once. If the pool then gives this request that
    // connection, it moves this future to another task, which shows that there is no need to dial.
    if dialler.is_replacing_http2() {
        let (caller, mut has_yielded) = (task::current(), false);
        let waited = dialler.wait_for_first_attempt()?;
        poll_fn(|context| match mem::replace(&mut has_yielded, true) {
            true => Poll::Ready(()),
            false => (context.waker().wake_by_ref(), Poll::Pending).1,
        })
        .await;
        if task::current() != caller {
            return Err(io::Error::other("nobody needs the connection"));
        }
        *lock(&dialler.waited) = waited;
    }
    let (Opened { stream, is_http2 }, first_attempt) = dialler.dial()?;
    Ok(Wire {
        stream: TokioIo::new(stream),
        is_http2,
        first_attempt,
        history: History::default(),
        dialler,
    })
}

/// Carries our error through hyper-util's, which gives only a reference to its source.
#[derive(Debug)]
pub(super) struct Unconnected(Mutex<Option<io::Error>>);

impl Unconnected {
    pub fn take(&self) -> io::Error {
        lock(&self.0).take().expect("an error is taken once")
    }
}

impl fmt::Display for Unconnected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        lock(&self.0).as_ref().map_or(Ok(()), |error| error.fmt(f))
    }
}

impl error::Error for Unconnected {}

/// Whether a connection has given a response. The pool attaches it to each response and each error.
#[derive(Clone, Default)]
pub(super) struct History(Arc<AtomicBool>);

impl History {
    pub fn note_response(&self) {
        self.0.store(true, Relaxed);
    }

    /// Whether the connection has given a response before. If so, it may have died or received stray bytes while it was
    /// idle.
    pub fn has_served(connection: &Connected) -> bool {
        let mut extras = hyper::http::Extensions::new();
        connection.get_extras(&mut extras);
        extras.get().is_some_and(|History(has_served)| has_served.load(Relaxed))
    }
}

pub(super) struct Wire {
    stream: TokioIo<Box<dyn Stream>>,
    is_http2: bool,
    /// In HTTP/2, this is held until the server's settings have come.
    first_attempt: Option<FirstAttempt>,
    history: History,
    dialler: Arc<Dialler>,
}

impl Connection for Wire {
    fn connected(&self) -> Connected {
        let is_forwarded = self.dialler.route.forwarder().is_some();
        let connected = Connected::new().proxy(is_forwarded).extra(self.history.clone());
        if self.is_http2 { connected.negotiated_h2() } else { connected }
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        self.dialler.open.fetch_sub(1, Relaxed);
    }
}

impl Read for Wire {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        mut room: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        if self.first_attempt.is_none() {
            return Pin::new(&mut self.stream).poll_read(context, room);
        }
        let mut bytes = vec![0; room.remaining().min(1 << 10)];
        let mut first = ReadBuf::new(&mut bytes);
        ready!(Pin::new(&mut self.stream).poll_read(context, first.unfilled()))?;
        room.put_slice(first.filled());
        if let Some(attempt) = self.first_attempt.take() {
            attempt.note_settings(first.filled());
        }
        Poll::Ready(Ok(()))
    }
}

impl Write for Wire {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

/// Runs the pool's futures as daemons of the caller's scheduler, and gives it that scheduler's time.
#[derive(Clone)]
pub(super) struct Daemons;

impl<F: Future + 'static> hyper::rt::Executor<F> for Daemons {
    /// A future that can get no task is dropped, which fails the requests that depend on it.
    fn execute(&self, future: F) {
        if in_task() {
            let _ = task::Builder::new().daemon(true).spawn_future(future);
        }
    }
}

impl hyper::rt::Timer for Daemons {
    fn sleep(&self, duration: Duration) -> Pin<Box<dyn hyper::rt::Sleep>> {
        Box::pin(Nap(future::sleep(duration)))
    }

    fn sleep_until(&self, deadline: Instant) -> Pin<Box<dyn hyper::rt::Sleep>> {
        Box::pin(Nap(future::sleep_until(deadline)))
    }

    fn now(&self) -> Instant {
        time::now()
    }
}

struct Nap(Sleep);

impl Future for Nap {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        Pin::new(&mut self.0).poll(context)
    }
}

impl hyper::rt::Sleep for Nap {}
