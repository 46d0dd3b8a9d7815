//! A request's body on its way out. For a long one or a stream, this works round two things that hyper does.
//!
//! An exchange that is given up would last for as long as the server reads nothing: in HTTP/1 hyper sends what it holds
//! before it closes, and in HTTP/2 it resets no stream once the response has come. So the task that sends is cancelled.
//! And in HTTP/2 hyper reports that it has reset a stream, but not why the body failed.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::Request;
use hyper::body::{Frame, SizeHint};
use hyper_util::client::legacy::connect::{CaptureConnection, capture_connection};

use crate::http::Body;
use crate::scheduler::RemoteTask;
use crate::sys::lock;
use crate::task::{self, Identity};

/// A body up to this long fits into any socket's buffer, so it needs no watching.
const SHORT: u64 = 4 << 10;

#[derive(Default)]
struct Outcome {
    has_ended: bool,
    failure: Option<io::Error>,
    /// The first task to poll the body. It serves the whole connection.
    connection_task: Option<(Option<Identity>, RemoteTask)>,
    /// In HTTP/2, the task that takes over from the connection's task, for this stream alone.
    stream_task: Option<RemoteTask>,
}

pub(super) struct Upload {
    body: Body,
    outcome: Option<Arc<Mutex<Outcome>>>,
}

/// The requester's hold on an upload. Dropping it gives the exchange up, and cancels the task that sends.
pub(super) struct UploadWatch {
    outcome: Arc<Mutex<Outcome>>,
    connection: Option<CaptureConnection>,
    pub has_response: bool,
}

impl Upload {
    pub fn watch(mut request: Request<Body>) -> (Request<Upload>, Option<UploadWatch>) {
        let is_short =
            request.body().copy().and_then(|it| it.length()).is_some_and(|it| it <= SHORT);
        let watch = (!is_short).then(|| UploadWatch {
            outcome: Arc::default(),
            connection: Some(capture_connection(&mut request)),
            has_response: false,
        });
        let outcome = watch.as_ref().map(|it| it.outcome.clone());
        (request.map(|body| Upload { body, outcome }), watch)
    }
}

impl UploadWatch {
    pub fn take_failure(&self) -> Option<io::Error> {
        lock(&self.outcome).failure.take()
    }

    /// Call this once the response has been read to its end. The upload goes on, as the server may still want the rest
    /// of it.
    pub fn let_finish(mut self) {
        self.connection = None;
    }
}

impl Drop for UploadWatch {
    fn drop(&mut self) {
        let Some(capture) = &self.connection else { return };
        let (Some(connection), mut outcome) =
            (&*capture.connection_metadata(), lock(&self.outcome))
        else {
            return;
        };
        let task = match connection.is_negotiated_h2() {
            true => outcome.stream_task.take(),
            // The connection may be serving another request.
            false if self.has_response && outcome.has_ended => None,
            false => outcome
                .connection_task
                .take()
                .map(|(_, task)| task)
                .inspect(|_| connection.poison()),
        };
        if let Some(task) = task {
            task.cancel();
        }
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(outcome) = &self.outcome {
            lock(outcome).has_ended = true;
        }
    }
}

impl Outcome {
    fn note_poll(&mut self) {
        match &self.connection_task {
            None => self.connection_task = Some((task::current(), RemoteTask::current())),
            Some((first, _)) if self.stream_task.is_none() && *first != task::current() => {
                self.stream_task = Some(RemoteTask::current());
            }
            Some(_) => {}
        }
    }
}

impl hyper::body::Body for Upload {
    type Data = Bytes;
    type Error = &'static str;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        if let Some(outcome) = &self.outcome {
            lock(outcome).note_poll();
        }
        Pin::new(&mut self.body).poll_frame(context).map_err(|error| {
            self.outcome.as_ref().map(|it| lock(it).failure.replace(error));
            "the request's body failed"
        })
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
