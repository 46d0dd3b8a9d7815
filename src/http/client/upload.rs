//! A request's body on its way out. Two parties share it: the exchange that owns it, and the task that sends it.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker, ready};

use bytes::Bytes;
use hyper::body::{Body as _, Frame};

use crate::http::Body;
use crate::http::body::Polled;
use crate::http::error::Step;
use crate::http::headers::Missing;
use crate::sys::lock;

#[derive(Clone)]
pub(super) struct Upload(Arc<Mutex<State>>);

struct State {
    /// It is taken out for each poll, which may run the user's code.
    body: Option<Body>,
    phase: Phase,
    /// Whether any of the body has been taken.
    has_begun: bool,
    /// In HTTP/1, whether the server has half-closed.
    has_input_ended: bool,
    failure: Option<io::Error>,
    sender: Option<Waker>,
    owner: Option<Waker>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    /// It waits for `100 Continue`.
    Held,
    Sending,
    /// The sender has all of it.
    Taken,
    // The rest are final.
    Sent,
    /// The owner no longer wants it sent.
    Stopped,
    BodyFailed,
    ConnectionFailed,
}

impl Upload {
    /// Also returns the body for the sender. An empty body needs no upload.
    pub fn begin(body: Body, missing: Missing, phase: Phase) -> (Option<Upload>, Outgoing) {
        if missing.0 == Some(0) {
            return (None, Outgoing::default());
        }
        let (body, failure, sender, owner) = (Some(body), None, None, None);
        let state =
            State { body, phase, has_begun: false, has_input_ended: false, failure, sender, owner };
        let upload = Some(Upload(Arc::new(Mutex::new(state))));
        (upload.clone(), Outgoing { upload, missing, held: None })
    }

    pub fn phase(&self) -> Phase {
        lock(&self.0).phase
    }

    /// Moves it on to `phase`, unless it is further already or has ended.
    pub fn advance(&self, phase: Phase) {
        self.change(phase, None);
    }

    pub fn fail(&self, phase: Phase, cause: io::Error) {
        let what = if phase == Phase::BodyFailed { "failed" } else { "was cut short" };
        let error = Step::Response.failed(format_args!("the request's body {what}"), cause);
        self.change(phase, Some(error));
    }

    fn change(&self, phase: Phase, failure: Option<io::Error>) {
        let state = &mut *lock(&self.0);
        if state.phase < phase.min(Phase::Sent) {
            (state.phase, state.failure) = (phase, failure);
            // The sender needs no wake-up for these two, as it makes them itself.
            let sender = state.sender.take_if(|_| !matches!(phase, Phase::Taken | Phase::Sent));
            sender.into_iter().chain(state.owner.take()).for_each(Waker::wake);
        }
    }

    /// Stops it, and gives the body back if none of it has been taken.
    pub fn stop(&self) -> Option<Body> {
        self.advance(Phase::Stopped);
        let mut state = lock(&self.0);
        // After a refusal, it no longer matters that the server has also closed.
        if state.phase > Phase::Stopped {
            (state.phase, state.failure) = (Phase::Stopped, None);
        }
        let (body, has_begun) = (state.body.take(), state.has_begun);
        drop(state);
        body.filter(|_| !has_begun)
    }

    /// A body that has failed breaks off the response too, and is then the better explanation.
    pub fn take_body_failure(&self) -> Option<io::Error> {
        let state = &mut *lock(&self.0);
        state.failure.take_if(|_| state.phase == Phase::BodyFailed)
    }

    /// For the owner.
    pub fn poll_end(&self, context: &Context<'_>) -> Poll<io::Result<()>> {
        let state = &mut *lock(&self.0);
        if state.phase < Phase::Sent {
            state.owner = Some(context.waker().clone());
            return Poll::Pending;
        }
        Poll::Ready(state.failure.take().map_or(Ok(()), Err))
    }

    pub fn note_end_of_input(&self) {
        let state = &mut *lock(&self.0);
        if !std::mem::replace(&mut state.has_input_ended, true)
            && let Some(waker) = state.owner.take()
        {
            waker.wake();
        }
    }

    /// For an owner that waits for more of the response. If the input has ended there is none, and only the upload keeps the
    /// connection going. This fails the upload then, since its reader might wait for ever.
    pub fn fail_at_end_of_input(&self, context: &Context<'_>) {
        let mut state = lock(&self.0);
        state.owner = Some(context.waker().clone());
        if state.has_input_ended {
            drop(state);
            self.fail(Phase::ConnectionFailed, connection_closed());
        }
    }

    /// For the sender, which is woken when the owner lets it begin or stops it.
    pub fn watch_phase(&self, context: &Context<'_>) -> Phase {
        let state = &mut *lock(&self.0);
        state.sender = Some(context.waker().clone());
        state.phase
    }

    /// The next frame, and whether it is the last. A stopped upload stays pending, so that the response can still be read.
    fn poll_body(&self, context: &mut Context<'_>) -> Poll<io::Result<(Frame<Bytes>, bool)>> {
        let is_sending = self.watch_phase(context) == Phase::Sending;
        let body = lock(&self.0).body.take_if(|_| is_sending);
        let Some(mut body) = body else { return Poll::Pending };
        let polled = Pin::new(&mut body).poll_frame(context).map(|frame| match frame {
            Some(frame) => frame.map(|it| (it.is_trailers() || body.is_end_stream(), it)),
            None => Ok((true, Frame::data(Bytes::new()))),
        });
        let state = &mut *lock(&self.0);
        state.has_begun |= polled.is_ready();
        state.body = Some(body);
        polled.map_ok(|(is_last, frame)| (frame, is_last))
    }
}

pub(super) fn connection_closed() -> io::Error {
    io::Error::new(io::ErrorKind::BrokenPipe, "the connection has closed")
}

/// An upload as its sender sees it. The default is an empty body.
#[derive(Default)]
pub(super) struct Outgoing {
    /// `None` once all of the body has been taken from it.
    upload: Option<Upload>,
    missing: Missing,
    /// The chunk that completes the stated length is held until the body has ended. So a server never gets a whole
    /// request from a body that is too long.
    held: Option<Frame<Bytes>>,
}

impl Outgoing {
    fn poll_checked(&mut self, context: &mut Context<'_>) -> Polled {
        let Some(upload) = &self.upload else { return Poll::Ready(self.held.take().map(Ok)) };
        loop {
            let (frame, is_last) = ready!(upload.poll_body(context))?;
            let count = frame.data_ref().map_or(0, Bytes::len);
            self.missing.count(count, is_last)?;
            if is_last {
                upload.advance(Phase::Taken);
                self.upload = None;
                let Some(held) = self.held.take() else { return Poll::Ready(Some(Ok(frame))) };
                self.held = frame.is_trailers().then_some(frame);
                return Poll::Ready(Some(Ok(held)));
            } else if self.missing.0 != Some(0) {
                return Poll::Ready(Some(Ok(frame)));
            }
            self.held.get_or_insert(frame);
        }
    }
}

impl hyper::body::Body for Outgoing {
    type Data = Bytes;
    type Error = &'static str;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        self.poll_checked(context).map_err(|error| {
            if let Some(upload) = &self.upload {
                upload.fail(Phase::BodyFailed, error);
            }
            "the request's body failed"
        })
    }

    fn is_end_stream(&self) -> bool {
        self.upload.is_none() && self.held.is_none()
    }
}
