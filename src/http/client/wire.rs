//! A connection's stream, shared between the task that drives the connection and those who use it.
//!
//! A failed write is hidden from hyper and h2, which would give up at once. The server may have sent its answer before it
//! closed, and the reads that follow will find either that or the failure.

use std::io::{self, ErrorKind, IoSlice};
use std::mem::{self, MaybeUninit};
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::upgrade::{Parts, Upgraded};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::upload::{Phase, Upload};
use crate::http::carrier::Carrier;
use crate::http::stream::{Stream, writes_vectored};
use crate::sys::lock;

pub(super) struct Wire(pub Arc<Mutex<WireState>>);

pub(super) struct WireState {
    pub stream: Box<dyn Stream>,
    pub exchange: Http1Exchange,
    /// Only an upgrade uses the stream after that, and a failed write is then reported like any other.
    pub is_driver_done: bool,
    write_failure: Option<ErrorKind>,
}

/// What the stream must know of the present exchange in HTTP/1.
#[derive(Default)]
pub(super) struct Http1Exchange {
    /// Whether the next read must make sure that nothing has come while the connection was idle. hyper makes that read just
    /// before it takes the request.
    pub needs_check: bool,
    pub upload: Option<Upload>,
    /// The next read gives this.
    pub failure: Option<io::Error>,
    /// Whether any of the response has come.
    pub has_heard: bool,
    /// Whether its owner has left it unfinished.
    pub is_given_up: bool,
}

impl Wire {
    pub fn new(stream: Box<dyn Stream>) -> Wire {
        let exchange = Http1Exchange::default();
        let state = WireState { stream, exchange, is_driver_done: false, write_failure: None };
        Wire(Arc::new(Mutex::new(state)))
    }
}

/// Takes an upgraded connection out of its wrappers, unless another has it or has made it.
pub(in crate::http) fn carrier_of(upgraded: Upgraded) -> Carrier {
    let Parts { io, read_buf, .. } = match upgraded.downcast::<TokioIo<Wire>>() {
        Ok(parts) => parts,
        Err(foreign) => return Carrier::new(TokioIo::new(foreign), Bytes::new()),
    };
    match Arc::try_unwrap(io.into_inner().0) {
        Ok(state) => {
            let state = state.into_inner().unwrap_or_else(PoisonError::into_inner);
            Carrier::of_socket(state.stream, read_buf, drop)
        }
        Err(shared) => Carrier::new(Wire(shared), read_buf),
    }
}

impl WireState {
    /// Whether bytes, a close or a reset have come that nobody has read. The poller may not have told of them yet.
    pub fn has_input(&self) -> bool {
        let peeked = self.stream.socket().peek(&mut [MaybeUninit::uninit()]);
        !peeked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    fn phase(&self) -> Phase {
        self.exchange.upload.as_ref().map_or(Phase::Sent, Upload::phase)
    }

    /// Makes a write or a flush, unless nothing more should be sent. Then it gives `None`.
    fn send<T>(
        &mut self,
        context: &mut Context<'_>,
        call: impl FnOnce(Pin<&mut dyn Stream>, &mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<Option<T>>> {
        if self.write_failure.is_some() || self.phase() == Phase::Stopped {
            return Poll::Ready(Ok(None));
        }
        match ready!(call(Pin::new(&mut *self.stream), context)) {
            Err(error) if !self.is_driver_done => {
                self.write_failure = Some(error.kind());
                self.end_upload(context, |it| it.fail(Phase::ConnectionFailed, error));
                Poll::Ready(Ok(None))
            }
            result => Poll::Ready(result.map(Some)),
        }
    }

    fn end_upload(&self, context: &Context<'_>, end: impl FnOnce(&Upload)) {
        if let Some(upload) = &self.exchange.upload {
            end(upload);
            if self.exchange.has_heard {
                context.waker().wake_by_ref();
            }
        }
    }
}

impl AsyncRead for Wire {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (state, room) = (&mut *lock(&self.0), buffer.remaining());
        if let Some(error) = state.exchange.failure.take() {
            return Poll::Ready(Err(error));
        } else if mem::take(&mut state.exchange.needs_check) && state.has_input() {
            let cause = "the server has closed the idle connection, or sent something on it";
            return Poll::Ready(Err(io::Error::new(ErrorKind::ConnectionAborted, cause)));
        }
        ready!(Pin::new(&mut *state.stream).poll_read(context, buffer))?;
        if buffer.remaining() < room {
            state.exchange.has_heard = true;
        } else if state.write_failure == Some(ErrorKind::ConnectionReset) {
            // The system reports a reset only once, and then an end that could pass for the end of a body.
            return Poll::Ready(Err(ErrorKind::ConnectionReset.into()));
        } else if let Some(upload) =
            state.exchange.upload.as_ref().filter(|_| state.exchange.has_heard)
            && upload.watch_phase(context) < Phase::Sent
        {
            // A server that has half-closed may still be reading, but hyper would drop the upload. The end of the upload
            // wakes the task, to read this again.
            upload.note_end_of_input();
            return Poll::Pending;
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Wire {
    writes_vectored!();

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = lock(&self.0).send(context, |it, cx| it.poll_write_vectored(cx, slices));
        written.map_ok(|count| count.unwrap_or_else(|| slices.iter().map(|it| it.len()).sum()))
    }

    /// hyper flushes only when it has written all that it holds.
    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let state = &mut *lock(&self.0);
        ready!(state.send(context, |it, cx| it.poll_flush(cx)))?;
        match state.phase() {
            Phase::Taken => state.end_upload(context, |it| it.advance(Phase::Sent)),
            // This tells a server that waits for the rest that none will come (RFC 9112, section 9.5).
            Phase::Stopped => _ = Pin::new(&mut *state.stream).poll_shutdown(context),
            _ => {}
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        lock(&self.0).send(context, |it, cx| it.poll_shutdown(cx)).map_ok(drop)
    }
}
