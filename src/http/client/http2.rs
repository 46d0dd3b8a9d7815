//! An HTTP/2 connection, on h2.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};
use std::{future, io, mem};

use bytes::Bytes;
use h2::client::{ResponseFuture, SendRequest};
use h2::{Ping, Reason, RecvStream, SendStream};
use hyper::Request;
use hyper::body::SizeHint;
use tokio::sync::mpsc;

use super::connection::{Answer, Cause, Driver, MOST_HEADER_BYTES, note_interim};
use super::upload::{Outgoing, Phase, Upload};
use super::wire::Wire;
use crate::http::body::{Body, Polled};
use crate::http::error::flatten;
use crate::http::headers::Missing;
use crate::http::http2::{Piece, poll_frame, send_body};
use crate::sync::shared::Latch;
use crate::{block_on, task, time};

/// The most requests for one connection, unless the server allows fewer.
const MOST_STREAMS: usize = 100;

/// What each stream may be sent ahead of its reader. The connection's window has room for them all, so unread bodies do
/// not hold up the others.
const STREAM_WINDOW: u32 = 2 << 20;
const CONNECTION_WINDOW: u32 = 1 << 30;

/// How much of an upload h2 may hold.
const SEND_BUFFER: usize = 256 << 10;

/// The memory that h2 may spend on unread tiny frames, at 256 bytes each. Past that it ends the connection.
const TINY_FRAME_BUDGET: usize = 64 << 20;

/// The limit on streams that h2 reports until the server's settings have come. No server can state this one.
const UNSETTLED: usize = usize::MAX - 1;

/// How long requests wait for a connection to show that it is alive, before they make another.
const PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Http2 {
    sender: SendRequest<Piece>,
    /// The driver ends when this has closed.
    pings: Pings,
}

/// A question to the server: for its settings, or a ping.
#[derive(Clone)]
pub(super) struct Doubt {
    /// It is also set if the connection ends.
    pub answered: Latch,
    pub until: Instant,
}

/// Its drop ends a [`Doubt`].
struct Asked(Latch);

impl Drop for Asked {
    fn drop(&mut self) {
        self.0.set();
    }
}

fn ask() -> (Asked, Doubt) {
    let answered = Latch::new();
    (Asked(answered.clone()), Doubt { answered, until: time::now() + PATIENCE })
}

#[derive(Clone)]
struct Pings(mpsc::UnboundedSender<Asked>);

impl Pings {
    fn send(&self) -> Doubt {
        let (asked, doubt) = ask();
        let _ = self.0.send(asked);
        doubt
    }
}

impl Http2 {
    pub fn begin(wire: Wire) -> io::Result<(Http2, Driver, Doubt)> {
        let handshake = h2::client::Builder::new()
            .initial_max_send_streams(UNSETTLED)
            .initial_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_header_list_size(MOST_HEADER_BYTES)
            .max_send_buffer_size(SEND_BUFFER)
            .data_frame_budget(TINY_FRAME_BUDGET)
            .enable_push(false)
            .handshake(wire);
        let (sender, mut connection) = block_on(handshake)?.map_err(|error| flatten(&error))?;
        let mut ping_pong = connection.ping_pong().expect("it is taken once");
        let ((pings, mut orders), (settings, doubt)) = (mpsc::unbounded_channel(), ask());
        // h2 has one ping out at a time. It answers only the questions that were asked before it was sent.
        let (mut settings, mut pinged, mut queued) = (Some(settings), Vec::new(), Vec::new());
        let driver = poll_fn(move |context| {
            let is_dropped = loop {
                match orders.poll_recv(context) {
                    Poll::Ready(Some(asked)) => queued.push(asked),
                    polled => break polled.is_ready(),
                }
            };
            if !pinged.is_empty() && ping_pong.poll_pong(context).is_ready() {
                pinged.clear();
            }
            if pinged.is_empty()
                && !queued.is_empty()
                && ping_pong.send_ping(Ping::opaque()).is_ok()
            {
                pinged = mem::take(&mut queued);
                context.waker().wake_by_ref();
            }
            let has_ended = Pin::new(&mut connection).poll(context).is_ready();
            settings.take_if(|_| connection.max_concurrent_send_streams() != UNSETTLED);
            if has_ended || is_dropped { Poll::Ready(()) } else { Poll::Pending }
        });
        Ok((Http2 { sender, pings: Pings(pings) }, Box::pin(driver), doubt))
    }

    pub fn max_streams(&self) -> usize {
        self.sender.current_max_send_streams().min(MOST_STREAMS)
    }

    pub fn ping(&self) -> Doubt {
        self.pings.send()
    }

    pub fn send(&self, request: Request<Outgoing>, upload: Option<Upload>) -> Answer {
        let ((head, body), mut sender) = (request.into_parts(), self.sender.clone());
        let fail = |cause, error| -> Answer { Box::pin(future::ready(Err((cause, error)))) };
        let is_head = head.method == hyper::Method::HEAD;
        if let Poll::Ready(Err(error)) =
            sender.poll_ready(&mut Context::from_waker(std::task::Waker::noop()))
        {
            let needs_http1 = error.reason() == Some(Reason::HTTP_1_1_REQUIRED);
            return fail(
                if needs_http1 { Cause::NeedsHttp1 } else { Cause::Unsent },
                flatten(&error),
            );
        }
        let (response, stream) =
            match sender.send_request(Request::from_parts(head, ()), upload.is_none()) {
                Ok(sent) => sent,
                Err(error) => return fail(Cause::Other, flatten(&error)),
            };
        let is_answered = Arc::new(AtomicBool::new(false));
        if let Some(upload) = upload.clone() {
            let send = send_upload(stream, body, upload, is_answered.clone(), self.pings.clone());
            if let Err(error) = task::Builder::new().daemon(true).spawn_future(send) {
                return fail(Cause::Other, error);
            }
        }
        Box::pin(async move {
            let response = wait_for_head(response, upload).await?;
            is_answered.store(true, Relaxed);
            let length = Missing::of(response.headers(), None).unwrap_or_default();
            let missing = if is_head { Missing(Some(0)) } else { length };
            Ok(response.map(|stream| Body::of_frames(Received { stream, missing })))
        })
    }
}

async fn wait_for_head(
    mut response: ResponseFuture,
    upload: Option<Upload>,
) -> Result<hyper::Response<RecvStream>, (Cause, io::Error)> {
    let mut count = 0;
    while let Some(interim) = poll_fn(|context| response.poll_informational(context)).await {
        let status = interim.map_err(diagnose)?.status();
        note_interim(status, count, upload.as_ref()).map_err(|error| (Cause::Other, error))?;
        count += 1;
    }
    response.await.map_err(diagnose)
}

fn diagnose(error: h2::Error) -> (Cause, io::Error) {
    let cause = match error.reason().filter(|_| error.is_remote()) {
        Some(Reason::HTTP_1_1_REQUIRED) => Cause::NeedsHttp1,
        Some(Reason::REFUSED_STREAM) => Cause::Refused,
        // h2 gives this only to the streams beyond the last that the server has taken.
        Some(_) if error.is_go_away() => Cause::GoneAway,
        _ if error.is_io() => Cause::Died,
        _ => Cause::Other,
    };
    (cause, flatten(&error))
}

/// Sends the body until that is done, or its owner stops it.
async fn send_upload(
    mut stream: SendStream<Piece>,
    body: Outgoing,
    upload: Upload,
    is_answered: Arc<AtomicBool>,
    pings: Pings,
) {
    let mut send = pin!(async {
        let (losses, mut lost) = mpsc::unbounded_channel();
        send_body(&mut stream, pin!(body), SEND_BUFFER, Some(losses), || {}).await?;
        if lost.recv().await.is_some() {
            let reset = poll_fn(|context| Poll::Ready(stream.poll_reset(context))).await?;
            return Err(
                if let Poll::Ready(reason) = reset { reason } else { Reason::CANCEL }.into()
            );
        }
        // A server that has answered early may still be reading. If we closed now, its next frame would make our kernel
        // discard what it has yet to send.
        if is_answered.load(Relaxed) {
            pings.send().answered.await;
        }
        Ok::<(), h2::Error>(())
    });
    poll_fn(|context| {
        if upload.watch_phase(context) < Phase::Sent {
            match ready!(send.as_mut().poll(context)) {
                // That is how a server says that it needs no more of the request (RFC 9113, section 8.1).
                Err(error) if error.reason() != Some(Reason::NO_ERROR) => {
                    upload.fail(Phase::ConnectionFailed, flatten(&error))
                }
                _ => upload.advance(Phase::Sent),
            }
        }
        Poll::Ready(())
    })
    .await
}

struct Received {
    stream: RecvStream,
    missing: Missing,
}

impl hyper::body::Body for Received {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Polled {
        poll_frame(&mut self.stream, context).map_ok(|frame| {
            let count = frame.data_ref().map_or(0, Bytes::len);
            // h2 itself holds the stream to its length, and the release fails only for a stream that is over.
            let _ = (
                self.missing.count(count, false),
                self.stream.flow_control().release_capacity(count),
            );
            frame
        })
    }

    fn is_end_stream(&self) -> bool {
        self.stream.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.missing.size_hint()
    }
}
