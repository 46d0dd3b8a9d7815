//! A wrapper that lends a connection's stream to hyper, or to whoever has taken an upgrade. It notes the traffic, and
//! when it is dropped it sends the stream back to the connection's task. So a connection counts against the server's
//! limit until then, and that task can close it in good order.

use std::any::Any;
use std::io::{self, IoSlice};
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, DuplexStream, ReadBuf};
use tokio::sync::oneshot;

use crate::future::Io;
use crate::http::Stream;
use crate::net::TcpStream;
use crate::scheduler::in_run;

/// A write up to this long does not count as progress, since it may be only HTTP/2's pings and acknowledgements.
const LONGEST_CONTROL_FRAMES: usize = 64;

/// Up to this length, copying the pieces together costs less than having the kernel gather them.
const SHORT_WRITE: usize = 1 << 10;

const RELAY_BUFFER: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Traffic {
    pub has_read: AtomicBool,
    pub has_written: AtomicBool,
    pub is_write_blocked: AtomicBool,
    /// Whether the client speaks HTTP/1.0, and so may take a plain close for the end of a body.
    pub is_close_an_end: AtomicBool,
}

pub(super) struct Returned {
    pub stream: Box<dyn Stream>,
    /// `Some` if the stream is still in use outside the run. The connection's task must then copy both ways between
    /// this and `stream`.
    pub relay: Option<DuplexStream>,
    /// Whether dropping this resets the connection.
    pub resets: bool,
}

impl Drop for Returned {
    fn drop(&mut self) {
        // TLS needs no reset: the lack of a closing alert tells the client that the body was cut short.
        if self.resets
            && let Some(stream) = (&*self.stream as &dyn Any).downcast_ref::<Io<TcpStream>>()
        {
            let _ = socket2::SockRef::from(stream.get_ref()).set_linger(Some(Duration::ZERO));
        }
    }
}

pub(super) struct LentStream {
    /// Only the drop takes it.
    stream: Option<Box<dyn Stream>>,
    traffic: Arc<Traffic>,
    lender: Option<oneshot::Sender<Returned>>,
    /// The buffer in which the pieces of a short write are joined.
    joined: Vec<u8>,
}

impl LentStream {
    pub fn new(
        stream: Box<dyn Stream>,
        traffic: Arc<Traffic>,
    ) -> (LentStream, oneshot::Receiver<Returned>) {
        let (lender, returned) = oneshot::channel();
        (
            LentStream { stream: Some(stream), traffic, lender: Some(lender), joined: Vec::new() },
            returned,
        )
    }

    #[inline]
    fn stream(&mut self) -> Pin<&mut dyn Stream> {
        if !in_run() && self.lender.is_some() {
            self.begin_relay();
        }
        Pin::new(self.stream.as_deref_mut().expect("it has not been dropped"))
    }

    /// Gives the stream back, and goes on through a pipe in memory. axum hands each WebSocket to `tokio::spawn`, on
    /// whose threads our streams cannot wait.
    #[cold]
    fn begin_relay(&mut self) {
        let (near, far) = tokio::io::duplex(RELAY_BUFFER);
        self.give_back(Some(far));
        self.stream = Some(Box::new(near));
    }

    fn give_back(&mut self, relay: Option<DuplexStream>) {
        if let Some((lender, stream)) = self.lender.take().zip(self.stream.take()) {
            let resets = self.traffic.is_close_an_end.load(Relaxed);
            let _ = lender.send(Returned { stream, relay, resets });
        }
    }

    fn note_write(&self, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        self.traffic.is_write_blocked.store(written.is_pending(), Relaxed);
        if matches!(written, Poll::Ready(Ok(count)) if count > LONGEST_CONTROL_FRAMES) {
            self.traffic.has_written.store(true, Relaxed);
        }
        written
    }
}

impl Drop for LentStream {
    fn drop(&mut self) {
        self.give_back(None);
    }
}

impl AsyncRead for LentStream {
    #[inline]
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(self.stream().poll_read(context, buffer))?;
        self.traffic.has_read.store(true, Relaxed);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for LentStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = self.stream().poll_write(context, bytes);
        self.note_write(written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if slices.iter().map(|slice| slice.len()).sum::<usize>() <= SHORT_WRITE {
            let mut joined = mem::take(&mut self.joined);
            joined.clear();
            slices.iter().for_each(|slice| joined.extend_from_slice(slice));
            let written = self.as_mut().poll_write(context, &joined);
            self.joined = joined;
            return written;
        }
        let written = self.stream().poll_write_vectored(context, slices);
        self.note_write(written)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    #[inline]
    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let flushed = self.stream().poll_flush(context);
        self.traffic.is_write_blocked.store(flushed.is_pending(), Relaxed);
        flushed
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream().poll_shutdown(context)
    }
}
