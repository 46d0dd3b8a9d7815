//! What the client and the server both do on an HTTP/2 stream.
//!
//! Both drive h2 themselves. hyper's layer over it hides interim responses, pings, and whether a body has really been sent.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use h2::{Reason, RecvStream, SendStream};
use hyper::body::{Body, Frame};
use hyper::header::{self, HeaderMap, HeaderName};
use tokio::sync::mpsc;

use super::error::flatten;

/// Removes the headers that are about one HTTP/1 connection. HTTP/2 forbids them (RFC 9113, section 8.2.2).
pub(super) fn remove_connection_headers(headers: &mut HeaderMap) {
    static NAMES: [HeaderName; 5] = [
        header::CONNECTION,
        HeaderName::from_static("keep-alive"),
        HeaderName::from_static("proxy-connection"),
        header::TRANSFER_ENCODING,
        header::UPGRADE,
    ];
    let is_about_connection = |name: &HeaderName| NAMES.contains(name) || name == header::TE;
    if !headers.keys().any(is_about_connection) {
        return;
    }
    let lines = Vec::from_iter(headers.get_all(header::CONNECTION).iter().cloned());
    let listed = lines.iter().flat_map(|line| line.to_str().unwrap_or_default().split(','));
    for name in listed.map(str::trim).filter(|name| !name.eq_ignore_ascii_case("te")) {
        headers.remove(name);
    }
    for name in &NAMES {
        headers.remove(name);
    }
    if headers.get_all(header::TE).iter().any(|value| value != "trailers") {
        headers.remove(header::TE);
    }
}

/// The next frame that the peer has sent. The caller must release the capacity of its data.
pub(super) fn poll_frame(
    stream: &mut RecvStream,
    context: &mut Context<'_>,
) -> Poll<Option<io::Result<Frame<Bytes>>>> {
    let frame = match ready!(stream.poll_data(context)) {
        Some(data) => Some(data.map(Frame::data)),
        None => ready!(stream.poll_trailers(context)).transpose().map(|it| it.map(Frame::trailers)),
    };
    Poll::Ready(frame.map(|frame| frame.map_err(|error| flatten(&error))))
}

/// Gets a message for each piece of a body that h2 drops unsent. It closes once h2 holds no piece.
pub(super) type Losses = mpsc::UnboundedSender<()>;

/// A piece of a body, in h2's queue.
pub(super) struct Piece(Bytes, Option<Losses>);

impl Buf for Piece {
    fn remaining(&self) -> usize {
        self.0.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.0
    }

    fn advance(&mut self, count: usize) {
        self.0.advance(count)
    }
}

impl Drop for Piece {
    fn drop(&mut self) {
        if let Some(losses) = self.1.as_ref().filter(|_| self.has_remaining()) {
            let _ = losses.send(());
        }
    }
}

/// Queues `body` on `stream`, never more than the peer has room for, nor more than `most_queued` at a time. It calls
/// `note_room` for each piece.
///
/// If the body fails, it resets the stream.
pub(super) async fn send_body<B: Body>(
    stream: &mut SendStream<Piece>,
    mut body: Pin<&mut B>,
    most_queued: usize,
    losses: Option<Losses>,
    mut note_room: impl FnMut(),
) -> Result<(), h2::Error> {
    loop {
        let next = poll_fn(|context| {
            check_for_reset(stream, context)?;
            body.as_mut().poll_frame(context).map(Ok::<_, h2::Error>)
        });
        let mut bytes = match next.await?.map(|frame| frame.map(Frame::into_data)) {
            Some(Ok(Ok(mut data))) => data.copy_to_bytes(data.remaining()),
            Some(Ok(Err(trailers))) => {
                return stream.send_trailers(trailers.into_trailers().unwrap_or_default());
            }
            Some(Err(_)) => {
                stream.send_reset(Reason::INTERNAL_ERROR);
                return Err(Reason::INTERNAL_ERROR.into());
            }
            None => return stream.send_data(Piece(Bytes::new(), losses), true),
        };
        while !bytes.is_empty() {
            stream.reserve_capacity(bytes.len().min(most_queued));
            let room = poll_fn(|context| poll_room(stream, context)).await?;
            let piece = Piece(bytes.split_to(room.min(bytes.len())), losses.clone());
            let is_last = bytes.is_empty() && body.is_end_stream();
            stream.send_data(piece, is_last)?;
            note_room();
            if is_last {
                return Ok(());
            }
        }
    }
}

fn poll_room(
    stream: &mut SendStream<Piece>,
    context: &mut Context<'_>,
) -> Poll<Result<usize, h2::Error>> {
    loop {
        if let room @ 1.. = stream.capacity() {
            return Poll::Ready(Ok(room));
        }
        check_for_reset(stream, context)?;
        ready!(stream.poll_capacity(context)).ok_or(Reason::STREAM_CLOSED)??;
    }
}

/// It also has the task woken by a later reset.
fn check_for_reset(
    stream: &mut SendStream<Piece>,
    context: &mut Context<'_>,
) -> Result<(), h2::Error> {
    match stream.poll_reset(context)? {
        Poll::Ready(reason) => Err(reason.into()),
        Poll::Pending => Ok(()),
    }
}
