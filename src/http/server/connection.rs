//! One connection, from its first bytes to its close.
//!
//! hyper is polled in a future of its own, so all connections are polled on one stack, which stays in the CPU's cache.
//! The connection's task owns the scope of that future and of the handlers, and closes the stream at the end.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::{Duration, Instant};

use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper::{Request, Version};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::Settings;
use super::deadlines::{Deadlines, Due};
use super::exchange::{Activity, Answering};
use super::greeting::{Greeted, greet};
use super::handlers::Responder;
use super::lent_stream::{LentStream, Returned, Traffic};
use crate::http::Stream;
use crate::logging::{log_or_print, write_log};
use crate::net::{AnyStream, ConnectionName};
use crate::scheduler::{labelled, later, now};
use crate::{Scope, block_on, scope, task, timeout};

/// What an HTTP/2 client may send ahead of the handlers' reads: on one stream, and on all. A few handlers that do not
/// read must leave room for the others.
const STREAM_WINDOW: u32 = 512 << 10;
const CONNECTION_WINDOW: u32 = 8 << 20;

/// Before a close, input is discarded for `LINGER` at most, or until none has come for `LINGER_IN_SILENCE`.
const LINGER: Duration = Duration::from_secs(10);
const LINGER_IN_SILENCE: Duration = Duration::from_secs(1);

const TOO_SLOW: &[u8] =
    b"HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

/// How hyper's part has ended.
enum End {
    Done(hyper::Result<()>),
    Late(Due),
}

pub(super) fn serve(
    stream: AnyStream,
    settings: &Settings,
    responder: &impl Responder,
) -> io::Result<()> {
    let head_deadline = later(now(), settings.header_timeout);
    // Port scanners and clients that distrust the certificate often fail here, so the error gets a kind that is logged
    // as routine.
    let Greeted { stream, peer, is_http2 } = greet(stream, settings, head_deadline)
        .map_err(|error| io::Error::new(io::ErrorKind::ConnectionAborted, error))?;
    let (activity, traffic) = (Activity::new(peer), Arc::<Traffic>::default());
    let (lent, returned) = LentStream::new(stream, traffic.clone());
    let connection = Connection { settings, activity, traffic, is_http2, head_deadline };
    scope(|scope| {
        let talk = connection.talk(lent, responder, scope);
        let end = task::Builder::new().spawn_scoped_future(scope, Box::pin(talk))?.join()??;
        // An HTTP/1 connection that ended well may have been upgraded, and the task that has its stream must go on.
        if is_http2 || !matches!(end, End::Done(Ok(()))) {
            scope.cancel();
        }
        if let End::Done(Err(error)) = &end {
            write_log!(Info, "{} ended: {:?}", ConnectionName(peer), error.to_string());
        }
        let mut returned = block_on(labelled("an upgraded connection to end", returned))?;
        let Ok(Returned { stream, relay, resets }) = &mut returned else { return Ok(()) };
        match (relay, end) {
            (Some(relay), _) => block_on(tokio::io::copy_bidirectional(stream, relay))?.map(drop),
            // A close in good order could pass for the end of a body that has failed.
            (_, End::Done(Err(error))) if !error.is_parse() => Ok(()),
            (_, End::Late(Due::Abort)) => Ok(()),
            (_, end) => {
                *resets = false;
                close(&mut **stream, if let End::Late(_) = end { TOO_SLOW } else { b"" })
            }
        }
    })
}

/// Closing a socket with unread input resets it, which can destroy the answer before the client has read it.
fn close(stream: &mut dyn Stream, last_words: &[u8]) -> io::Result<()> {
    timeout(LINGER, || {
        block_on(stream.write_all(last_words))??;
        block_on(stream.shutdown())??;
        let mut unwanted = Vec::with_capacity(16 << 10);
        while timeout(LINGER_IN_SILENCE, || block_on(stream.read_buf(&mut unwanted))?)
            .is_ok_and(|count| count > 0)
        {
            unwanted.clear();
        }
        Ok(())
    })
}

struct Connection<'a> {
    settings: &'a Settings,
    activity: Rc<Activity>,
    traffic: Arc<Traffic>,
    is_http2: bool,
    head_deadline: Instant,
}

impl Connection<'_> {
    async fn talk<'scope>(
        &'scope self,
        lent: LentStream,
        responder: &'scope impl Responder,
        scope: &'scope Scope<'scope, '_>,
    ) -> End {
        let Connection { settings, activity, .. } = self;
        let stop = Some(&settings.stop).filter(|_| !self.is_http2);
        let service = service_fn(move |mut request: Request<Incoming>| {
            self.traffic.is_close_an_end.store(request.version() == Version::HTTP_10, Relaxed);
            activity.peer.map(|peer| request.extensions_mut().insert(peer));
            Answering::new(responder.respond(request, scope, activity), activity, stop)
        });
        let stream = TokioIo::new(lent);
        if self.is_http2 {
            let connection = http2::Builder::new(InScope(scope))
                .max_concurrent_streams(settings.max_streams)
                .max_header_list_size(settings.max_header_size.try_into().unwrap_or(u32::MAX))
                .initial_stream_window_size(STREAM_WINDOW)
                .initial_connection_window_size(CONNECTION_WINDOW)
                .serve_connection(stream, service);
            return self.drive(Box::pin(connection), |it| it.graceful_shutdown()).await;
        }
        let connection = http1::Builder::new()
            .max_header_size(settings.max_header_size)
            .max_buf_size(settings.max_header_size.max(400 << 10))
            .header_read_timeout(None)
            .serve_connection(stream, service)
            .with_upgrades();
        self.drive(Box::pin(connection), |it| it.graceful_shutdown()).await
    }

    async fn drive<C: Future<Output = hyper::Result<()>>>(
        &self,
        mut connection: Pin<Box<C>>,
        close: impl Fn(Pin<&mut C>),
    ) -> End {
        let watched = (&*self.activity, &*self.traffic);
        let mut deadlines =
            Deadlines::new(self.settings, watched, self.is_http2, self.head_deadline);
        poll_fn(|context| {
            loop {
                if let Poll::Ready(result) = connection.as_mut().poll(context) {
                    return Poll::Ready(End::Done(result));
                }
                match deadlines.check(context) {
                    None => return Poll::Pending,
                    Some(Due::Close) => close(connection.as_mut()),
                    Some(due) => return Poll::Ready(End::Late(due)),
                }
            }
        })
        .await
    }
}

/// Runs the streams of an HTTP/2 connection.
#[derive(Clone, Copy)]
struct InScope<'scope, 'env>(&'scope Scope<'scope, 'env>);

impl<'scope, F: Future + 'scope> hyper::rt::Executor<F> for InScope<'scope, '_> {
    fn execute(&self, future: F) {
        if let Err(error) = task::Builder::new().spawn_scoped_future(self.0, future) {
            log_or_print(format_args!("a request was reset: {error}"));
        }
    }
}
