//! A connection's stream after an upgrade that this crate carries out. It is taken out of hyper's wrappers and out of the link, which
//! together cost 7% on the benchmark row `websocket-small`. Dropping it puts it back, for the connection's task to close.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::lent_link::LentLink;
use crate::block_on;
use crate::http::Upgraded;
use crate::http::error::flatten;
use crate::http::stream::Stream;

pub(super) struct TakenStream {
    /// `Some` until the drop.
    stream: Option<Box<dyn Stream>>,
    /// What has been read with the request.
    ahead: Bytes,
    lent: LentLink,
}

impl TakenStream {
    /// Waits for hyper to give the connection up.
    #[track_caller]
    pub fn wait_for(upgrade: OnUpgrade) -> io::Result<Upgraded> {
        let upgraded = block_on(upgrade)?.map_err(|error| flatten(&error))?;
        let parts = upgraded.downcast::<TokioIo<LentLink>>().expect("hyper has been given one");
        let lent = parts.io.into_inner();
        let LentLink::Direct(link, _) = &lent else { unreachable!("hyper has run in a task") };
        let (stream, unread) = link.lock().take_stream();
        Ok(Upgraded::new(TakenStream { stream, ahead: [parts.read_buf, unread].concat().into(), lent }))
    }

    fn stream(self: Pin<&mut Self>) -> Pin<&mut dyn Stream> {
        Pin::new(self.get_mut().stream.as_deref_mut().expect("only the drop takes it"))
    }
}

impl Drop for TakenStream {
    fn drop(&mut self) {
        if let LentLink::Direct(link, _) = &self.lent {
            link.lock().stream = self.stream.take();
        }
    }
}

impl AsyncRead for TakenStream {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if self.ahead.is_empty() {
            return self.stream().poll_read(context, buffer);
        }
        let count = self.ahead.len().min(buffer.remaining());
        buffer.put_slice(&self.ahead.split_to(count));
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for TakenStream {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.stream().poll_write(context, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream().poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream().poll_shutdown(context)
    }
}
