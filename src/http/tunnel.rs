//! A CONNECT over HTTP/2. The tunnel is the two bodies of that one exchange.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Bytes, BytesMut};
use hyper::body::Frame;
use tokio::io::{AsyncRead, AsyncReadExt, DuplexStream, ReadBuf};
use tokio::sync::oneshot;

use super::body::Polled;
use super::carrier::Carrier;
use super::{Body, Upgraded};

const BUFFER: usize = 32 << 10;

/// The near end of a tunnel, before it has the peer's body.
pub(super) struct Entrance(DuplexStream, Option<oneshot::Sender<()>>);

impl Entrance {
    /// Also returns the body that carries what is written.
    pub fn new() -> (Entrance, Body) {
        let (near, far) = tokio::io::duplex(BUFFER);
        (Entrance(near, None), Body::of_frames(Written(far, BytesMut::new())))
    }

    /// It is ready once this, or the stream that is made of it, has been dropped.
    pub fn dropped(&mut self) -> oneshot::Receiver<()> {
        let (sender, dropped) = oneshot::channel();
        self.1 = Some(sender);
        dropped
    }

    pub fn open(self, peers_body: Body) -> Upgraded {
        let received = Received { body: peers_body, _in_use: self.1 };
        Upgraded::new(Carrier::new(tokio::io::join(received, self.0), Bytes::new()))
    }
}

struct Written(DuplexStream, BytesMut);

impl hyper::body::Body for Written {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Polled {
        let Written(pipe, buffer) = self.get_mut();
        buffer.reserve(BUFFER / 2);
        let count = ready!(std::pin::pin!(pipe.read_buf(buffer)).poll(context))?;
        Poll::Ready((count > 0).then(|| Ok(Frame::data(buffer.split().freeze()))))
    }
}

struct Received {
    body: Body,
    _in_use: Option<oneshot::Sender<()>>,
}

impl AsyncRead for Received {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.body.poll_piece(context, buffer.remaining()).map_ok(|piece| buffer.put_slice(&piece))
    }
}
