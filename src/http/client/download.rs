//! A response's body, which owns the rest of its exchange. The exchange is over only when its upload is too.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body as _, Frame, SizeHint};
use tokio::sync::mpsc;

use super::own_upload::OwnUpload;
use super::pool::{Fate, Lease};
use super::upload::{Phase, Upload};
use crate::future::{self, Sleep};
use crate::http::body::{Body, Polled};
use crate::http::error::Step;
use crate::{block_on, task, time};

/// How much of an early response is read ahead while its upload is finished: in bytes, and in frames.
const MOST_AHEAD: u64 = 64 << 10;
const MOST_FRAMES_AHEAD: usize = 256;

/// No event tells when the kernel has sent all, so it is asked this often.
const KERNEL_PAUSE: Duration = Duration::from_millis(10);

/// How long the body of a refusal may be silent once its upload has been stopped.
const REFUSAL_PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Download {
    ahead: VecDeque<Frame<Bytes>>,
    bytes_ahead: u64,
    rest: Body,
    upload: OwnUpload,
    /// It is dropped last, so that the stream has been reset by the time the connection has room for another.
    lease: Lease,
    /// The connection's fate, unless the exchange is given up.
    fate: Fate,
    is_waiting: bool,
    /// Whether the upload waits for nobody but the server.
    is_independent: bool,
    kernel_timer: Option<Sleep>,
    /// After a refusal in HTTP/2, it gets a tick for each half of `REFUSAL_PATIENCE`.
    ticks: Option<mpsc::Receiver<()>>,
    ticks_since_frame: u8,
}

impl Download {
    pub fn new(
        rest: Body,
        upload: OwnUpload,
        is_independent: bool,
        lease: Lease,
        fate: Fate,
    ) -> io::Result<Download> {
        let is_stopped = lease.connection.http2().is_some() && upload.phase() == Phase::Stopped;
        let ticks = (is_stopped && !rest.is_end_stream()).then(start_ticks).transpose()?;
        Ok(Download {
            ahead: VecDeque::new(),
            bytes_ahead: 0,
            rest,
            upload,
            lease,
            fate,
            is_waiting: false,
            ticks_since_frame: 0,
            is_independent,
            kernel_timer: None,
            ticks,
        })
    }

    /// Ready at the end of the upload, or once that may depend on the caller: to read the response, or to feed the body's
    /// reader.
    pub fn poll_early_upload(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.upload.poll_end(context)?.is_pending() || self.poll_kernel(context).is_pending()
        {
            if self.rest.is_end_stream() {
                return Poll::Pending;
            } else if self.bytes_ahead > MOST_AHEAD || self.ahead.len() > MOST_FRAMES_AHEAD {
                break;
            }
            match self.poll_rest(context)? {
                Poll::Ready(frame) => {
                    self.bytes_ahead += frame.as_ref().map_or(0, length_of);
                    self.ahead.extend(frame);
                }
                Poll::Pending if self.is_independent => return Poll::Pending,
                Poll::Pending => break,
            }
        }
        (self.is_waiting, self.kernel_timer) = (false, None);
        Poll::Ready(Ok(()))
    }

    /// Pending while our kernel holds some of an HTTP/1 upload, and more of the response is to come. If the caller dropped the
    /// response now, its next byte would make the kernel discard that.
    fn poll_kernel(&mut self, context: &mut Context<'_>) -> Poll<()> {
        let connection = &self.lease.connection;
        if connection.http2().is_some() || self.rest.is_end_stream() || !connection.has_unsent() {
            return Poll::Ready(());
        }
        let _ = Pin::new(self.kernel_timer.insert(future::sleep(KERNEL_PAUSE))).poll(context);
        Poll::Pending
    }

    /// HTTP/2 cannot tell a server that an upload has stopped and still hear from it. One that waits for the rest before it
    /// ends its refusal would do so for ever.
    fn poll_stalemate(&mut self, context: &mut Context<'_>) -> Polled {
        let Some(ticks) = &mut self.ticks else { return Poll::Pending };
        if self.rest.length() == Some(0) {
            return Poll::Ready(None);
        }
        while self.ticks_since_frame < 2 {
            ready!(ticks.poll_recv(context));
            self.ticks_since_frame += 1;
        }
        let cause = io::Error::new(
            ErrorKind::TimedOut,
            "the server waits for an upload that it has refused",
        );
        Poll::Ready(Some(Err(Step::ResponseBody.body_failed(cause))))
    }

    fn poll_rest(&mut self, context: &mut Context<'_>) -> Polled {
        let polled = Pin::new(&mut self.rest).poll_frame(context);
        self.is_waiting = polled.is_pending();
        if self.is_waiting && !self.is_independent {
            self.upload.fail_at_end_of_input(context);
        }
        polled.map_err(|cause| {
            let failure = self.upload.0.as_ref().and_then(Upload::take_body_failure);
            failure.unwrap_or_else(|| Step::ResponseBody.body_failed(cause))
        })
    }
}

/// The body may be read on a thread that has no timers, so a daemon keeps the time.
fn start_ticks() -> io::Result<mpsc::Receiver<()>> {
    let (sender, ticks) = mpsc::channel(2);
    task::Builder::new().daemon(true).spawn(move || {
        while time::within(REFUSAL_PATIENCE / 2, || block_on(sender.closed())).is_err() {
            let _ = sender.try_send(());
        }
    })?;
    Ok(ticks)
}

fn length_of(frame: &Frame<Bytes>) -> u64 {
    frame.data_ref().map_or(0, |data| data.len() as u64)
}

impl hyper::body::Body for Download {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Polled {
        if let Some(frame) = self.ahead.pop_front() {
            self.bytes_ahead -= length_of(&frame);
            return Poll::Ready(Some(Ok(frame)));
        }
        let Poll::Ready(frame) = self.poll_rest(context) else {
            return self.poll_stalemate(context);
        };
        while self.ticks.as_mut().is_some_and(|ticks| ticks.try_recv().is_ok()) {}
        self.ticks_since_frame = 0;
        match frame {
            None => self.upload.poll_end(context).map(|end| end.err().map(Err)),
            frame => Poll::Ready(frame),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.ahead.is_empty()
            && self.rest.is_end_stream()
            && matches!(self.upload.phase(), Phase::Sent | Phase::Stopped)
    }

    fn size_hint(&self) -> SizeHint {
        let length = self.rest.length().and_then(|rest| rest.checked_add(self.bytes_ahead));
        length.map_or_else(SizeHint::new, SizeHint::with_exact)
    }
}

impl Drop for Download {
    /// If an HTTP/1 body is left unread, hyper itself skips the rest or closes.
    fn drop(&mut self) {
        if !self.is_waiting && self.upload.phase() == Phase::Sent {
            self.lease.fate = self.fate;
        }
    }
}
