//! One request and its response: turning a failure into a status, and noting whether the server or the client is being
//! waited for.

use std::cell::Cell;
use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use hyper::body::{Body, Frame, SizeHint};
use hyper::header::{CONNECTION, HeaderValue};
use hyper::{Response, StatusCode};

use crate::http::error::{AnyError, Error, Step};
use crate::is_cancelled;
use crate::logging::{log_or_print, write_log};
use crate::net::ConnectionName;
use crate::panics::{self, Payload, catch, ignore_panic};
use crate::sync::shared::Latch;

/// What the exchanges of one connection are doing.
#[derive(Default)]
pub(super) struct Activity {
    pub peer: Option<SocketAddr>,
    /// How many exchanges are "at work": waiting for a handler, or for the next piece of a response's body.
    at_work: Cell<usize>,
    has_progress: Cell<bool>,
    has_begun: Cell<bool>,
}

impl Activity {
    pub fn new(peer: Option<SocketAddr>) -> Rc<Activity> {
        Rc::new(Activity { peer, ..Activity::default() })
    }

    /// Whether any exchange has been at work since the last call.
    pub fn take_progress(&self) -> bool {
        self.has_progress.take() || self.at_work.get() > 0
    }

    /// Whether a request has come.
    pub fn has_begun(&self) -> bool {
        self.has_begun.get()
    }

    /// Logs a failure. Its message may quote the client, so it is escaped.
    #[cold]
    pub fn report(&self, what: &str, failure: Failure) {
        let name = ConnectionName(self.peer);
        let is_routine =
            failure.status().is_client_error() || failure.io_error().is_some_and(is_cancelled);
        match failure {
            Failure::Error(error) if is_routine => {
                write_log!(Info, "{what} on {name} ended: {:?}", error.to_string())
            }
            Failure::Error(error) => {
                log_or_print(format_args!("{what} on {name} failed: {:?}", error.to_string()))
            }
            Failure::Panic(payload) => {
                let text = panics::message(&payload).unwrap_or_default();
                log_or_print(format_args!("{what} on {name} panicked: {text:?}"));
                ignore_panic(|| drop(payload));
            }
        }
    }
}

pub(super) type Outcome<B> = Result<Response<B>, Failure>;

pub(super) enum Failure {
    Error(AnyError),
    Panic(Payload),
}

impl Failure {
    fn io_error(&self) -> Option<&io::Error> {
        if let Failure::Error(error) = self { error.downcast_ref() } else { None }
    }

    /// A request's body that cannot be read is the client's fault.
    fn status(&self) -> StatusCode {
        let is_of_body = |error: &&io::Error| {
            Error::inside(error).is_some_and(|it| it.step() == Step::RequestBody)
        };
        match self.io_error().filter(is_of_body).map(io::Error::kind) {
            Some(io::ErrorKind::TimedOut) => StatusCode::REQUEST_TIMEOUT,
            Some(_) => StatusCode::BAD_REQUEST,
            None => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }
}

impl<E: Into<AnyError>> From<E> for Failure {
    fn from(error: E) -> Failure {
        Failure::Error(error.into())
    }
}

/// An exchange lasts from a request's head to the end of the response's body.
struct Exchange {
    activity: Rc<Activity>,
    is_at_work: bool,
}

impl Exchange {
    #[inline]
    fn begin(activity: &Rc<Activity>) -> Exchange {
        let mut exchange = Exchange { activity: activity.clone(), is_at_work: false };
        activity.has_begun.set(true);
        exchange.note(true);
        exchange
    }

    #[inline]
    fn note(&mut self, is_at_work: bool) {
        let Activity { at_work, has_progress, .. } = &*self.activity;
        at_work.set(at_work.get() + usize::from(is_at_work) - usize::from(self.is_at_work));
        has_progress.set(true);
        self.is_at_work = is_at_work;
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.note(false);
    }
}

pin_project_lite::pin_project! {
    /// A response that is being made.
    pub(super) struct Answering<'a, F> {
        #[pin]
        outcome: F,
        exchange: Option<Exchange>,
        // Once this is set, the response says that the connection will close.
        stop: Option<&'a Latch>,
    }
}

impl<'a, F> Answering<'a, F> {
    #[inline]
    pub fn new(outcome: F, activity: &Rc<Activity>, stop: Option<&'a Latch>) -> Self {
        Answering { outcome, exchange: Some(Exchange::begin(activity)), stop }
    }
}

impl<F: Future<Output = Outcome<B>>, B> Future for Answering<'_, F> {
    type Output = Result<Response<Sending<B>>, Infallible>;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let outcome = ready!(this.outcome.poll(context));
        let mut exchange = this.exchange.take().expect("a future is ready once");
        exchange.note(false);
        let mut response = match outcome {
            Ok(response) => response.map(|body| Sending { body: Some(body), exchange }),
            Err(failure) => {
                let status = failure.status();
                exchange.activity.report("a handler", failure);
                let mut response = Response::new(Sending { body: None, exchange });
                *response.status_mut() = status;
                response
            }
        };
        if this.stop.is_some_and(Latch::is_set)
            && response.status() != StatusCode::SWITCHING_PROTOCOLS
        {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        Poll::Ready(Ok(response))
    }
}

pin_project_lite::pin_project! {
    /// A response's body on its way out.
    pub(super) struct Sending<B> {
        #[pin]
        body: Option<B>,
        exchange: Exchange,
    }
}

impl<B: Body<Error: Into<AnyError>>> Body for Sending<B> {
    type Data = B::Data;
    type Error = &'static str;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, Self::Error>>> {
        let this = self.project();
        let Some(body) = this.body.as_pin_mut() else { return Poll::Ready(None) };
        let polled = match catch(|| body.poll_frame(context)) {
            Ok(polled) => polled.map_err(Failure::from),
            Err(payload) => Poll::Ready(Some(Err(Failure::Panic(payload)))),
        };
        this.exchange.note(polled.is_pending());
        polled.map_err(|failure| {
            this.exchange.activity.report("a response's body", failure);
            "the response's body failed"
        })
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(B::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.as_ref().map_or(SizeHint::with_exact(0), B::size_hint)
    }
}
