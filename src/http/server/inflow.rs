//! A request's body, which fails when its reader has waited too long for the client. The reader may be on any thread.

use std::io::{self, ErrorKind};
use std::mem;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::body::{Body as _, SizeHint};

use crate::http::body::{Body, Limit, Polled};
use crate::http::error::Step;
use crate::scheduler::{later, now};
use crate::sys::lock;

/// What the request's record knows of its body. The body holds the only other reference.
pub(super) struct Inflow(Mutex<State>);

#[derive(Default)]
struct State {
    /// It is here so that the record can ask for it too.
    source: Body,
    is_asked_for: bool,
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
        if source.is_end_stream() {
            return (source, None);
        }
        let inflow = Arc::new(Inflow(Mutex::new(State { source, ..State::default() })));
        (Body::of_peer(Watched(inflow.clone()), Limit::REQUEST), Some(inflow))
    }

    /// Asks for the body on behalf of a reader that has yet to. Returns whether that was needed.
    pub fn ask(&self) -> bool {
        let state = &mut *lock(&self.0);
        let is_needed =
            !mem::replace(&mut state.is_asked_for, true) && !state.source.is_end_stream();
        if is_needed {
            let _ = state.source.poll_piece(&mut Context::from_waker(Waker::noop()), 0);
        }
        is_needed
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

struct Watched(Arc<Inflow>);

impl Drop for Watched {
    fn drop(&mut self) {
        lock(&self.0.0).source = Body::empty();
    }
}

impl hyper::body::Body for Watched {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Polled {
        let state = &mut *lock(&self.0.0);
        let mut polled = Pin::new(&mut state.source).poll_frame(context);
        state.is_asked_for = true;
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
        lock(&self.0.0).source.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        lock(&self.0.0).source.size_hint()
    }
}
