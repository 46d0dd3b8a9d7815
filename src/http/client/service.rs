//! The client as a tower service.

use std::any::Any;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::{Request, Response};

use super::{Client, keep_off_shared_thread, runtime_for_threads};
use crate::http::Body;
use crate::http::error::AnyError;
use crate::runtime::{Handle, Join};
use crate::scheduler::in_task;

/// Each call is a [`Client::send`] in a task of its own, which dropping the future cancels. Any executor can poll it.
///
/// gRPC with no TLS needs a client that has [`only_http2`](super::ClientBuilder::only_http2).
impl<B> tower_service::Service<Request<B>> for Client
where
    B: hyper::body::Body<Data = Bytes, Error: Into<AnyError>> + Send + 'static,
{
    type Response = Response<Body>;
    type Error = io::Error;
    type Future = Pin<Box<dyn Future<Output = io::Result<Response<Body>>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (client, mut request) = (self.clone(), request.map(to_body));
        Box::pin(async move {
            if !in_task()
                && let Some(pump) = keep_off_shared_thread(request.body_mut())
            {
                pump.spawn_thread()?;
            }
            let runtime = in_task()
                .then(Handle::try_current)
                .flatten()
                .map_or_else(runtime_for_threads, Ok)?;
            let mut task =
                CancelOnDrop(runtime.spawn(move || client.follow(request))?.into_future());
            (&mut task.0).await?
        })
    }
}

/// Our own body stays as it is, and so can still be sent twice.
fn to_body<B>(body: B) -> Body
where
    B: hyper::body::Body<Data = Bytes, Error: Into<AnyError>> + Send + 'static,
{
    let mut body = Some(body);
    let ours = (&mut body as &mut dyn Any).downcast_mut().and_then(Option::take);
    ours.or_else(|| body.map(Body::from_async)).expect("one of the two has it")
}

struct CancelOnDrop<T>(Join<T>);

impl<T> Drop for CancelOnDrop<T> {
    fn drop(&mut self) {
        self.0.cancel();
    }
}
