//! Where the user's code runs for a request: a blocking handler, or a tower service.
//!
//! Each task is a child of its connection's scope, and catches its own panic. The futures are written by hand, because
//! hyper moves them about, and nested `async` blocks would each hold a copy of the request.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use hyper::{Request, Response, Version};
use tower_service::Service;

use super::exchange::{Activity, Failure, Outcome};
use crate::http::error::AnyError;
use crate::http::{Body, Upgraded};
use crate::net::report_end;
use crate::panics::catch;
use crate::task::join::Join;
use crate::{Scope, ScopedJoinHandle, task};

pub(super) trait Responder {
    type Body: hyper::body::Body<Error: Into<AnyError>> + 'static;

    fn respond<'scope>(
        &'scope self,
        request: Request<Incoming>,
        scope: &'scope Scope<'scope, '_>,
        activity: &'scope Activity,
    ) -> impl Future<Output = Outcome<Self::Body>>;
}

/// The handle of a task that makes a response. hyper drops it when the client has left, which cancels the task.
struct OwnTask<'scope, T>(Result<Join<'scope, io::Result<T>>, Option<Failure>>);

impl<'scope, T> OwnTask<'scope, T> {
    fn new(spawned: io::Result<ScopedJoinHandle<'scope, io::Result<T>>>) -> Self {
        OwnTask(spawned.map(IntoFuture::into_future).map_err(|error| Some(error.into())))
    }
}

impl<B> Future for OwnTask<'_, Outcome<B>> {
    type Output = Outcome<B>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Outcome<B>> {
        Poll::Ready(match &mut self.0 {
            Ok(task) => ready!(Pin::new(task).poll(context)).map_err(io::Error::from)??,
            Err(failure) => Err(failure.take().expect("a future is ready once")),
        })
    }
}

impl<T> Drop for OwnTask<'_, T> {
    fn drop(&mut self) {
        if let Ok(task) = &self.0 {
            task.cancel();
        }
    }
}

type Handler<'a> = dyn Fn(Request<Body>) -> io::Result<Response<Body>> + 'a;

pub(super) struct Blocking<'a> {
    pub handler: &'a Handler<'a>,
    /// How long a request's body may stall.
    pub patience: Duration,
}

impl Responder for Blocking<'_> {
    type Body = Body;

    fn respond<'scope>(
        &'scope self,
        request: Request<Incoming>,
        scope: &'scope Scope<'scope, '_>,
        activity: &'scope Activity,
    ) -> impl Future<Output = Outcome<Body>> {
        let handle = move || Ok(self.handle(request, scope, activity));
        OwnTask::new(task::Builder::new().spawn_scoped(scope, handle))
    }
}

impl Blocking<'_> {
    fn handle<'scope>(
        &self,
        mut request: Request<Incoming>,
        scope: &'scope Scope<'scope, '_>,
        activity: &'scope Activity,
    ) -> Outcome<Body> {
        let upgrade = request.extensions_mut().remove::<OnUpgrade>();
        let request = request.map(|body| Body::of_request(body, self.patience));
        let mut response = catch(|| (self.handler)(request)).map_err(Failure::Panic)??;
        if let Some(pump) = response.body_mut().take_pump() {
            task::Builder::new().spawn_scoped(scope, || pump.run())?;
        } else if let Some(work) = response.body_mut().take_upgrade() {
            let upgrade = upgrade.ok_or("it upgrades a request that has not asked for that")?;
            let work = || report_end(activity.peer, catch(|| work(Upgraded::wait_for(upgrade)?)));
            task::Builder::new().spawn_scoped(scope, work)?;
        }
        Ok(response)
    }
}

pub(super) struct Tower<S>(pub S);

pin_project_lite::pin_project! {
    #[project = PinnedCall]
    enum Call<'scope, F, B> {
        InPlace { #[pin] future: F },
        Elsewhere { task: OwnTask<'scope, Outcome<B>> },
    }
}

impl<S, B> Responder for Tower<S>
where
    S: Service<Request<Incoming>, Response = Response<B>, Error: Into<AnyError>> + Clone,
    B: hyper::body::Body<Error: Into<AnyError>> + 'static,
{
    type Body = B;

    #[inline]
    fn respond<'scope>(
        &'scope self,
        request: Request<Incoming>,
        scope: &'scope Scope<'scope, '_>,
        _: &'scope Activity,
    ) -> impl Future<Output = Outcome<B>> {
        // While the service makes a blocking call, the task that polls it can neither read the body nor notice a reset.
        let needs_task = request.version() == Version::HTTP_2
            || !hyper::body::Body::is_end_stream(request.body());
        let call = || {
            let mut service = self.0.clone();
            if !needs_task
                && service.poll_ready(&mut Context::from_waker(Waker::noop()))?.is_ready()
            {
                return Ok(Call::InPlace { future: service.call(request) });
            }
            let spawned =
                task::Builder::new().spawn_scoped_future(scope, call_when_ready(service, request));
            Ok::<_, S::Error>(Call::Elsewhere { task: OwnTask::new(spawned) })
        };
        let failure = match catch(call) {
            Ok(Ok(call)) => return call,
            Ok(Err(error)) => Failure::from(error),
            Err(payload) => Failure::Panic(payload),
        };
        Call::Elsewhere { task: OwnTask(Err(Some(failure))) }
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
        match self.project() {
            PinnedCall::InPlace { future } => caught(|| future.poll(context)),
            PinnedCall::Elsewhere { task } => Pin::new(task).poll(context),
        }
    }
}

async fn call_when_ready<S, B>(mut service: S, request: Request<Incoming>) -> Outcome<B>
where
    S: Service<Request<Incoming>, Response = Response<B>, Error: Into<AnyError>>,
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
