//! A request's body, which fails when its reader has waited too long for the client. The reader may be on any thread.

use std::io::{self, ErrorKind};
use std::mem;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::body::SizeHint;

use crate::http::body::{Body, Limit, Polled};
use crate::http::error::Step;
use crate::scheduler::{later, now};
use crate::sys::lock;

/// What the request's record knows of its body. The body holds the only other reference.
#[derive(Default)]
pub(super) struct Inflow(Mutex<State>);

#[derive(Default)]
struct State {
    wait: Wait,
    has_progress: bool,
}

#[derive(Default)]
enum Wait {
    #[default]
    None,
    Since(Instant, Waker),
    TooLong,
    Failed,
}

impl Inflow {
    /// The body for the handler, and what its record keeps unless it is empty.
    #[inline]
    pub fn watch(source: Body) -> (Body, Option<Arc<Inflow>>) {
        if hyper::body::Body::is_end_stream(&source) {
            return (source, None);
        }
        let inflow = Arc::<Inflow>::default();
        (Body::of_peer(Watched { source, inflow: inflow.clone() }, Limit::REQUEST), Some(inflow))
    }

    pub fn take_progress(&self) -> bool {
        mem::take(&mut lock(&self.0).has_progress)
    }

    pub fn has_timed_out(&self) -> bool {
        matches!(lock(&self.0).wait, Wait::Failed)
    }

    /// Ends a wait that has lasted for `limit`, or returns when it will have.
    pub fn review(&self, now: Instant, limit: Duration) -> Option<Instant> {
        let state = &mut *lock(&self.0);
        let Wait::Since(start, waker) = &state.wait else { return None };
        if now < later(*start, limit) {
            return Some(later(*start, limit));
        }
        waker.wake_by_ref();
        state.wait = Wait::TooLong;
        None
    }
}

struct Watched {
    source: Body,
    inflow: Arc<Inflow>,
}

impl hyper::body::Body for Watched {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Polled {
        let mut polled = Pin::new(&mut self.source).poll_frame(context);
        let state = &mut *lock(&self.inflow.0);
        state.has_progress |= polled.is_ready();
        state.wait = match state.wait {
            _ if polled.is_ready() => Wait::None,
            Wait::None => Wait::Since(now(), context.waker().clone()),
            Wait::Since(start, _) => Wait::Since(start, context.waker().clone()),
            Wait::TooLong | Wait::Failed => {
                polled = Poll::Ready(Some(Err(ErrorKind::TimedOut.into())));
                Wait::Failed
            }
        };
        polled.map_err(|cause| Step::RequestBody.body_failed(cause))
    }

    fn is_end_stream(&self) -> bool {
        self.source.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.source.size_hint()
    }
}
