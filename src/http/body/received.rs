//! Bodies that async code produces: a peer's, or a user's.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body as _, Frame, Incoming, SizeHint};

use super::Body;
use crate::future::{self, Sleep};
use crate::http::error::{AnyError, Step, flatten};
use crate::scheduler::in_run;

type Polled = Poll<Option<io::Result<Frame<Bytes>>>>;

/// How the reader of a response's body has left it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::http) enum Left {
    AtEnd,
    Early,
    Waiting,
}

impl Body {
    /// The body of a request. A read fails once the client has kept a task waiting for `patience`.
    pub(in crate::http) fn of_request(body: Incoming, patience: Duration) -> Body {
        let mut timer = None::<Sleep>;
        let watch = move |polled: Polled, _, context: &mut Context<'_>| {
            if polled.is_ready() || !in_run() {
                timer = None;
                return polled;
            }
            let timer = Pin::new(timer.get_or_insert_with(|| future::sleep(patience)));
            timer.poll(context).map(|()| Some(Err(ErrorKind::TimedOut.into())))
        };
        let failure = (Step::RequestBody, "cannot read the request's body");
        Body::of_frames(Received { body, failure, watch })
    }

    /// The body of a response. `then` is called when hyper's body is dropped, which also happens once it has been read
    /// to its end.
    pub(in crate::http) fn of_response(
        body: Incoming,
        then: impl FnOnce(Left) + Send + Unpin + 'static,
    ) -> Body {
        let mut report =
            Report(if body.is_end_stream() { Left::AtEnd } else { Left::Early }, Some(then));
        let watch = move |polled: Polled, is_end: bool, _: &mut Context<'_>| {
            report.note(match polled {
                Poll::Pending => Left::Waiting,
                Poll::Ready(None) => Left::AtEnd,
                Poll::Ready(Some(Ok(_))) if is_end => Left::AtEnd,
                Poll::Ready(Some(_)) => Left::Early,
            });
            polled
        };
        let failure = (Step::ResponseBody, "cannot read the response's body");
        Body::of_frames(Received { body, failure, watch })
    }
}

struct Report<F: FnOnce(Left)>(Left, Option<F>);

impl<F: FnOnce(Left)> Report<F> {
    fn note(&mut self, left: Left) {
        self.0 = left;
    }
}

impl<F: FnOnce(Left)> Drop for Report<F> {
    fn drop(&mut self) {
        if let Some(then) = self.1.take() {
            then(self.0);
        }
    }
}

struct Received<F> {
    body: Incoming,
    failure: (Step, &'static str),
    /// Is called with the result of each poll, and with whether the body has ended. It may change the result.
    watch: F,
}

impl<F: FnMut(Polled, bool, &mut Context<'_>) -> Polled + Unpin> hyper::body::Body for Received<F> {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Polled {
        let Received { body, failure: (step, what), watch } = self.get_mut();
        let polled = Pin::new(&mut *body).poll_frame(context).map_err(|error| flatten(&error));
        watch(polled, body.is_end_stream(), context).map_err(|cause| step.failed(what, cause))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// A user's body, with its errors made `io::Error`s.
pub(super) struct Foreign<B>(pub Pin<Box<B>>);

impl<B: hyper::body::Body<Data = Bytes, Error: Into<AnyError>>> hyper::body::Body for Foreign<B> {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Polled {
        self.0.as_mut().poll_frame(context).map_err(|error| match error.into().downcast() {
            Ok(error) => *error,
            Err(error) => flatten(&*error),
        })
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}
