//! Where the user's code runs for a request: a blocking handler, or a tower service.
//!
//! In HTTP/1, a request that has come whole is usually answered in the task that polls hyper. Otherwise all the ready connections would
//! be read before any was answered, which costs 12 to 15% on the benchmark rows `handler-100` and `json-small`. Any other request gets a
//! task, which is a child of its connection's scope.
//!
//! Every panic is caught here. The futures are written by hand, because
//! hyper moves them about, and nested `async` blocks would each hold a copy of the request.

use std::future::{self, poll_fn};
use std::io;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};

use hyper::{Request, Response};
use tokio::sync::OwnedSemaphorePermit;
use tower_service::Service;

use super::failure::{Failure, Outcome};
use crate::http::Body;
use crate::http::error::AnyError;
use crate::panics::catch;
use crate::task::join::Join;
use crate::{Scope, ScopedJoinHandle, task};

/// A request's place under `max_streams`. Each task that works for the request holds it, even after a reset.
pub(super) type Place = Option<Rc<OwnedSemaphorePermit>>;

pub(super) trait Responder {
    type Body: hyper::body::Body<Error: Into<AnyError>> + 'static;
    type Error: Into<AnyError>;
    type Future: Future<Output = Result<Response<Self::Body>, Self::Error>>;

    /// Sets `call`, in place because it may be large. `may_share_task` says whether the caller's own task may do the work.
    fn respond<'scope>(
        &'scope self,
        request: Request<Body>,
        scope: &'scope Scope<'scope, '_>,
        place: &Place,
        may_share_task: impl FnOnce() -> bool,
        call: Pin<&mut Call<'scope, Self::Future, Self::Body>>,
    );
}

pin_project_lite::pin_project! {
    /// The making of a response. Dropping it cancels that.
    #[project = PinnedCall]
    pub(super) enum Call<'scope, F, B> {
        InPlace { #[pin] future: F },
        Elsewhere { task: OwnTask<'scope, Outcome<B>> },
        Done { outcome: Option<Box<Outcome<B>>> },
    }
}

pub(super) struct OwnTask<'scope, T>(Join<'scope, io::Result<T>>);

impl<T> Drop for OwnTask<'_, T> {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

impl<'scope, F, B> Call<'scope, F, B> {
    pub fn failed(failure: impl Into<Failure>) -> Self {
        Call::done(Err(failure.into()))
    }

    #[cold]
    pub fn done(outcome: Outcome<B>) -> Self {
        Call::Done { outcome: Some(Box::new(outcome)) }
    }

    fn of_task(spawned: io::Result<ScopedJoinHandle<'scope, io::Result<Outcome<B>>>>) -> Self {
        spawned
            .map_or_else(Call::failed, |task| Call::Elsewhere { task: OwnTask(task.into_future()) })
    }

    /// A task is cancelled, and what it then returns is the outcome.
    #[cold]
    pub fn cancel(mut self: Pin<&mut Self>) {
        match self.as_mut().project() {
            PinnedCall::InPlace { .. } => self.set(Call::failed(Failure::cancelled())),
            PinnedCall::Elsewhere { task } => task.0.cancel(),
            PinnedCall::Done { .. } => {}
        }
    }
}

impl<F, B, E> Future for Call<'_, F, B>
where
    F: Future<Output = Result<Response<B>, E>>,
    E: Into<AnyError>,
{
    type Output = Outcome<B>;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Outcome<B>> {
        Poll::Ready(match self.project() {
            PinnedCall::InPlace { future } => ready!(caught(|| future.poll(context))),
            PinnedCall::Elsewhere { task } => {
                ready!(Pin::new(&mut task.0).poll(context)).map_err(io::Error::from)??
            }
            PinnedCall::Done { outcome } => *outcome.take().expect("a future is ready once"),
        })
    }
}

pub(super) struct Blocking<'a>(pub &'a (dyn Fn(Request<Body>) -> io::Result<Response<Body>> + 'a));

impl Responder for Blocking<'_> {
    type Body = Body;
    type Error = io::Error;
    type Future = future::Ready<io::Result<Response<Body>>>;

    #[inline]
    fn respond<'scope>(
        &'scope self,
        request: Request<Body>,
        scope: &'scope Scope<'scope, '_>,
        place: &Place,
        may_share_task: impl FnOnce() -> bool,
        mut call: Pin<&mut Call<'scope, Self::Future, Body>>,
    ) {
        if may_share_task() {
            let handle = || call.set(Call::InPlace { future: future::ready((self.0)(request)) });
            if let Err(payload) = catch(handle) {
                call.set(Call::failed(Failure::Panic(payload)));
            }
            return;
        }
        let place = place.clone();
        let handle = move || {
            let _place = place;
            Ok(catch(|| (self.0)(request)).map_err(Failure::Panic).and_then(|it| Ok(it?)))
        };
        call.set(Call::of_task(task::Builder::new().spawn_scoped(scope, handle)));
    }
}

pub(super) struct Tower<S>(pub S);

impl<S, B> Responder for Tower<S>
where
    S: Service<Request<Body>, Response = Response<B>, Error: Into<AnyError>> + Clone,
    B: hyper::body::Body<Error: Into<AnyError>> + 'static,
{
    type Body = B;
    type Error = S::Error;
    type Future = S::Future;

    #[inline]
    fn respond<'scope>(
        &'scope self,
        request: Request<Body>,
        scope: &'scope Scope<'scope, '_>,
        place: &Place,
        may_share_task: impl FnOnce() -> bool,
        mut call: Pin<&mut Call<'scope, S::Future, B>>,
    ) {
        let begin = || {
            let mut service = self.0.clone();
            if may_share_task()
                && service.poll_ready(&mut Context::from_waker(Waker::noop()))?.is_ready()
            {
                call.set(Call::InPlace { future: service.call(request) });
            } else {
                let work = call_when_ready(service, request, place.clone());
                call.set(Call::of_task(task::Builder::new().spawn_scoped_future(scope, work)));
            }
            Ok::<_, S::Error>(())
        };
        match catch(begin) {
            Ok(Ok(())) => {}
            Ok(Err(error)) => call.set(Call::failed(error)),
            Err(payload) => call.set(Call::failed(Failure::Panic(payload))),
        }
    }
}

async fn call_when_ready<S, B>(mut service: S, request: Request<Body>, _place: Place) -> Outcome<B>
where
    S: Service<Request<Body>, Response = Response<B>, Error: Into<AnyError>>,
{
    poll_fn(|context| caught(|| service.poll_ready(context))).await?;
    let mut future = pin!(catch(|| service.call(request)).map_err(Failure::Panic)?);
    poll_fn(|context| caught(|| future.as_mut().poll(context))).await
}

#[inline]
fn caught<T, E: Into<AnyError>>(
    poll: impl FnOnce() -> Poll<Result<T, E>>,
) -> Poll<Result<T, Failure>> {
    catch(poll).map_err(Failure::Panic)?.map_err(Failure::from)
}
