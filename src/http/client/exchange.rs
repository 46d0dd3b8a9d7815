//! One request to one target. It is sent again only where that can do no harm, and at most once for each cause.

use std::future::poll_fn;
use std::io::{self, BufRead, ErrorKind};
use std::pin::{Pin, pin};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use hyper::http::request::Parts;
use hyper::{Method, Response, Version, header};

use super::builder::Versions;
use super::connection::Cause;
use super::download::Download;
use super::own_upload::OwnUpload;
use super::pool::{Fate, Lease};
use super::redirect::Chain;
use super::route::Destination;
use super::upload::{Phase, Upload};
use super::{Shared, dial, request};
use crate::future::{self, Sleep};
use crate::http::body::{Body, Limit};
use crate::http::error::Step;
use crate::http::headers::{Missing, expects_continue};
use crate::http::tunnel::Entrance;
use crate::http::upgrade::AcceptedTunnel;
use crate::scheduler::labelled;
use crate::{block_on, task};

/// How long a body waits for `100 Continue`. Some servers never send it.
const CONTINUE_PATIENCE: Duration = Duration::from_secs(1);

/// Sends a request to the chain's present target.
pub(super) fn send(
    client: &Shared,
    head: &Parts,
    chain: &Chain,
    mut body: Body,
) -> io::Result<Response<Body>> {
    let bad_body = |cause| Step::Request.failed("the request's body does not fit its head", cause);
    let mut missing = request::stated_length(head, body.length()).map_err(bad_body)?;
    // A request of length zero is sent with no look at its body, so that is checked here.
    if missing.0 == Some(0) {
        missing.count(body.fill_buf()?.len(), true).map_err(bad_body)?;
    }
    let upgrade = head.headers.get(header::UPGRADE);
    let is_for_websocket =
        upgrade.is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(b"websocket"));
    let mut versions = if upgrade.is_some() { Versions::Http1 } else { client.settings.versions };
    let (target, mut past_causes) = (chain.target(), Vec::new());
    loop {
        let destination =
            Arc::new(Destination { origin: target.origin.clone(), versions, is_for_websocket });
        // If one kept connection has died, the others are suspect too.
        let lease = dial::lease(client, target, destination, !past_causes.contains(&Cause::Died))?;
        let (copy, limit) = (body.copy(), client.settings.response_timeout);
        let attempt = Attempt { head, chain, missing, is_independent: copy.is_some(), limit };
        let Unanswered { cause, error, mut lease, unread } = match attempt.make(lease, body)? {
            Ok(response) => return Ok(response),
            Err(unanswered) => unanswered,
        };
        let connection = &lease.connection;
        let may_retry = match cause {
            Cause::Unsent | Cause::GoneAway | Cause::Refused => true,
            Cause::NeedsHttp1 => versions == Versions::Either,
            Cause::Died => connection.has_served.load(Relaxed) && head.method.is_idempotent(),
            Cause::Other => false,
        };
        // A server may end each connection after a few requests, and turn the rest away again and again. That uses up a
        // request's one retry only if the server has taken none at all.
        let has_ended = matches!(cause, Cause::Unsent | Cause::GoneAway);
        connection.has_taken_none.fetch_or(has_ended && lease.is_first, Relaxed);
        let uses_retry = !has_ended || connection.has_taken_none.load(Relaxed);
        let is_stream_alone =
            matches!(cause, Cause::Refused | Cause::Other) && connection.http2().is_some();
        lease.fate = if is_stream_alone { Fate::Kept } else { Fate::Retired };
        match copy.or(unread).filter(|_| may_retry && !(uses_retry && past_causes.contains(&cause)))
        {
            Some(again) => body = again,
            None => return Err(no_response(chain, error)),
        }
        past_causes.extend(uses_retry.then_some(cause));
        if cause == Cause::NeedsHttp1 {
            versions = Versions::Http1;
        }
    }
}

fn no_response(chain: &Chain, cause: io::Error) -> io::Error {
    Step::Response.failed(format_args!("no response from {}", chain.target()), cause)
}

struct Attempt<'a> {
    head: &'a Parts,
    chain: &'a Chain,
    missing: Missing,
    /// Whether the body is in memory or in a file, and so can be sent whatever the caller does next.
    is_independent: bool,
    limit: Option<Duration>,
}

struct Unanswered {
    cause: Cause,
    error: io::Error,
    lease: Lease,
    /// The body, if none of it has been taken.
    unread: Option<Body>,
}

impl Attempt<'_> {
    fn make(&self, lease: Lease, mut body: Body) -> io::Result<Result<Response<Body>, Unanswered>> {
        let (connection, mut entrance) = (lease.connection.clone(), None);
        let mut missing = self.missing;
        if self.head.method == Method::CONNECT && connection.http2().is_some() {
            let (near_end, written) = Entrance::new();
            (entrance, body, missing) = (Some(near_end), written, Missing(None));
        }
        if let Some(pump) = body.take_pump() {
            pump.spawn()?;
        }
        let is_held = missing.0 != Some(0)
            && expects_continue(&self.head.headers)
            && self.head.version != Version::HTTP_10;
        let phase = if is_held { Phase::Held } else { Phase::Sending };
        let (upload, outgoing) = Upload::begin(body, missing, phase);
        let mut upload = OwnUpload(upload);
        let request = request::prepare(self.head, self.chain, &connection, (outgoing, missing));
        let mut answer = connection.send(request, upload.0.clone())?;

        let mut timer = self.limit.map(future::sleep);
        let mut patience = is_held.then(|| future::sleep(CONTINUE_PATIENCE));
        let answer = poll_fn(|context| {
            if patience.take_if(|it| Pin::new(it).poll(context).is_ready()).is_some() {
                upload.advance(Phase::Sending);
            }
            let polled = answer.as_mut().poll(context);
            if polled.is_pending() && !self.is_independent {
                upload.fail_at_end_of_input(context);
            }
            polled
        });
        let (mut head, body) = match self.wait("an HTTP response", &mut timer, answer)? {
            Ok(response) => response.into_parts(),
            Err((cause, error)) => {
                if let Some(failure) = upload.0.as_ref().and_then(Upload::take_body_failure) {
                    return Err(failure);
                }
                return Ok(Err(Unanswered { cause, error, lease, unread: upload.stop() }));
            }
        };
        connection.has_served.store(true, Relaxed);

        if head.status.as_u16() >= 300 {
            upload.stop();
        } else if let Some(mut entrance) = entrance {
            upload.advance(Phase::Sending);
            let linger = OwnUpload(upload.0.take())
                .linger(entrance.dropped(), connection.route.settings.idle_timeout);
            task::Builder::new().daemon(true).spawn_future(linger)?;
            head.extensions.insert(AcceptedTunnel(Arc::new(Mutex::new(Some(entrance)))));
        }
        upload.advance(Phase::Sending);
        // hyper would send every later request on it as HTTP/1.0, which loses a body of unknown length.
        let fate = if head.version == Version::HTTP_10 { Fate::Retired } else { Fate::Kept };
        let is_early = !matches!(upload.phase(), Phase::Sent | Phase::Stopped);
        let mut download = Download::new(body, upload, self.is_independent, lease, fate)?;
        if is_early {
            let end = poll_fn(|context| download.poll_early_upload(context));
            self.wait("the end of an HTTP upload", &mut timer, end)??;
        }
        Ok(Ok(Response::from_parts(head, Body::of_peer(download, Limit::RESPONSE))))
    }

    /// Waits for `future`, unless the timer of the `response_timeout` fires first.
    fn wait<F: Future>(
        &self,
        label: &'static str,
        timer: &mut Option<Sleep>,
        future: F,
    ) -> io::Result<F::Output> {
        let mut future = pin!(labelled(label, future));
        let limited = poll_fn(|context| match (future.as_mut().poll(context), timer.as_mut()) {
            (Poll::Pending, Some(timer)) => Pin::new(timer).poll(context).map(|()| None),
            (polled, _) => polled.map(Some),
        });
        block_on(limited)?.ok_or_else(|| {
            let cause = format!("timed out: stalled for {:?}", self.limit.unwrap_or_default());
            no_response(self.chain, io::Error::new(ErrorKind::TimedOut, cause))
        })
    }
}
