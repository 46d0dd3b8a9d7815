//! The link as hyper has it in HTTP/1, and after it whoever has taken an upgrade. The connection's task hears when this is
//! dropped. So a connection counts against the server's limit until then, and that task can close it in good order.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream, ReadBuf};
use tokio::sync::oneshot;

use super::link::Link;
use crate::block_on;
use crate::http::Upgraded;
use crate::http::carrier::Carrier;
use crate::http::error::flatten;
use crate::http::stream::writes_vectored;
use crate::scheduler::in_run;

const RELAY_BUFFER: usize = 64 << 10;

/// It fails once the link is no longer used. It gives a stream if the link is needed outside the run, and the connection's
/// task must then copy both ways between the two.
pub(super) type Return = oneshot::Receiver<DuplexStream>;

pub(super) enum LentLink {
    Direct(Link, Option<oneshot::Sender<DuplexStream>>),
    /// axum hands each WebSocket to `tokio::spawn`, on whose threads our streams cannot wait.
    Relayed(DuplexStream),
}

impl LentLink {
    pub fn new(link: Link) -> (LentLink, Return) {
        let (lender, returned) = oneshot::channel();
        (LentLink::Direct(link, Some(lender)), returned)
    }

    /// Waits for hyper to give the connection up. The stream is taken out of hyper's wrappers and out of the link, which together
    /// cost 5% on the benchmark row `websocket-small`.
    #[track_caller]
    pub fn take_back(upgrade: OnUpgrade) -> io::Result<Upgraded> {
        let upgraded = block_on(upgrade)?.map_err(|error| flatten(&error))?;
        let parts = upgraded.downcast::<TokioIo<LentLink>>().expect("hyper has been given one");
        let LentLink::Direct(link, lender) = parts.io.into_inner() else {
            unreachable!("hyper has run in a task")
        };
        let (stream, unread) = link.lock().take_stream();
        let ahead = [parts.read_buf, unread].concat().into();
        let give_back = move |stream| {
            link.lock().stream = Some(stream);
            drop(lender);
        };
        Ok(Upgraded::new(Carrier::of_socket(stream, ahead, give_back)))
    }

    #[cold]
    fn begin_relay(&mut self) {
        if let LentLink::Direct(_, lender) = self
            && let Some(lender) = lender.take()
        {
            let (near, far) = tokio::io::duplex(RELAY_BUFFER);
            *self = LentLink::Relayed(near);
            let _ = lender.send(far);
        }
    }
}

/// Passes a poll on to the stream that suits the calling thread.
macro_rules! forward {
    ($this:ident.$poll:ident($($argument:expr),+)) => {{
        let this = $this.get_mut();
        if !in_run() {
            this.begin_relay();
        }
        match this {
            LentLink::Direct(link, _) => Pin::new(link).$poll($($argument),+),
            LentLink::Relayed(pipe) => Pin::new(pipe).$poll($($argument),+),
        }
    }};
}

impl AsyncRead for LentLink {
    #[inline]
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        forward!(self.poll_read(context, buffer))
    }
}

impl AsyncWrite for LentLink {
    writes_vectored!();

    #[inline]
    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        forward!(self.poll_write_vectored(context, slices))
    }

    #[inline]
    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        forward!(self.poll_flush(context))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        forward!(self.poll_shutdown(context))
    }
}
