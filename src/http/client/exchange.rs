//! One request to one target, with the retries that a dead connection calls for.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::mem;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use h2::Reason;
use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Request, Response, Version};
use hyper_util::client::legacy;

use super::Shared;
use super::builder::Versions;
use super::connect::{History, Unconnected};
use super::pools::Lease;
use super::redirect::Chain;
use super::upload::{Upload, UploadWatch};
use crate::http::body::{Body, Left};
use crate::http::error::{Step, find, flatten};
use crate::scheduler::labelled;
use crate::{block_on, future};

/// The most times that a request is sent again because its connection turned out to be dead.
const MOST_RETRIES: usize = 8;

/// Sends a request to the chain's present target.
pub(super) fn send(
    client: &Shared,
    head: &Parts,
    chain: &Chain,
    mut body: Body,
) -> io::Result<Response<Body>> {
    let (Shared { settings, pools }, target) = (client, chain.target());
    let no_response =
        |cause| Step::Response.failed(format_args!("no response from {target}"), cause);
    let is_upgrade = head.headers.contains_key(header::UPGRADE);
    let mut versions = if is_upgrade { Versions::Http1 } else { settings.versions };
    let (mut retries, mut responses) = (0, 0);
    loop {
        let (lease, copy) = (pools.lease(settings, target, versions)?, body.copy());
        let (request, upload) = Upload::watch(prepare(head, chain, &lease, body));
        let waited = wait_for(lease.send(request), settings.response_timeout);
        let error = match waited.inspect_err(|_| lease.give_up_waiting()).map_err(no_response)? {
            Ok(response) => return Ok(accept(response, lease, upload)),
            Err(error) => error,
        };
        if let Some(cause) = find::<Unconnected>(&error) {
            return Err(cause.take());
        } else if let Some(cause) = upload.and_then(|it| it.take_failure()) {
            return Err(Step::Response.failed("the request's body failed", cause));
        }
        let is_stale = error.connect_info().is_some_and(History::has_served);
        let is_worth_retrying = match reason_of(&error) {
            Some(Reason::HTTP_1_1_REQUIRED) => {
                mem::replace(&mut versions, Versions::Http1) == Versions::Either
            }
            // The server has not acted on the request (RFC 9113, section 8.7). If it has answered others since the last
            // refusal, the count of retries starts again.
            Some(Reason::REFUSED_STREAM) => {
                if mem::replace(&mut responses, lease.responses()) < responses {
                    retries = 0;
                }
                true
            }
            // hyper-util's pool lost a race of its own while it got a connection, so nothing has been sent.
            _ if error.connect_info().is_none() && error.is_connect() => true,
            _ => is_stale && head.method.is_idempotent(),
        };
        let copy = copy.filter(|_| is_worth_retrying && retries < MOST_RETRIES);
        (body, retries) = (copy.ok_or_else(|| no_response(flatten(&error)))?, retries + 1);
        // Two dead connections in a row make it likely that the other idle ones are dead too.
        if retries == 2 && !lease.is_http2() {
            lease.retire_pool();
        }
    }
}

fn wait_for<F: Future>(response: F, limit: Option<Duration>) -> io::Result<F::Output> {
    let (mut response, mut timer) = (pin!(labelled("an HTTP response", response)), None);
    block_on(poll_fn(|context| match (response.as_mut().poll(context), limit) {
        (Poll::Pending, Some(limit)) => {
            let timer = Pin::new(timer.get_or_insert_with(|| future::sleep(limit)));
            let cause = || format!("timed out: stalled for {limit:?}");
            timer.poll(context).map(|()| Err(io::Error::new(ErrorKind::TimedOut, cause())))
        }
        (polled, _) => polled.map(Ok),
    }))?
}

fn accept(
    mut response: Response<Incoming>,
    lease: Lease,
    mut upload: Option<UploadWatch>,
) -> Response<Body> {
    if let Some(history) = response.extensions_mut().remove::<History>() {
        history.note_response();
    }
    upload.iter_mut().for_each(|it| it.has_response = true);
    let then = move |left| match left {
        Left::AtEnd => {
            if let Some(upload) = upload {
                upload.let_finish();
            }
        }
        Left::Early => {}
        Left::Waiting => lease.give_up_waiting(),
    };
    response.map(|body| Body::of_response(body, then))
}

/// The request as it goes to the chain's present target.
fn prepare(head: &Parts, chain: &Chain, lease: &Lease, body: Body) -> Request<Body> {
    let (target, mut headers) = (chain.target(), chain.headers(&head.headers));
    let mut uri = target.uri.clone();
    if let Some(login) = lease.forwarders_login() {
        headers.entry(header::PROXY_AUTHORIZATION).or_insert(login);
    } else if !lease.is_forwarded()
        && let Some(renamed) = headers.get(header::HOST).and_then(|host| target.with_host(host))
    {
        // HTTP/2 has no `Host`, and takes the name from the URI.
        headers.remove(header::HOST);
        uri = renamed;
    }
    // Without this, hyper would not send a body of unknown length with a method such as GET.
    if head.method.is_safe()
        && body.length().is_none()
        && !headers.contains_key(header::CONTENT_LENGTH)
    {
        headers.insert(header::TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
    // Some servers insist on a length for these, and hyper gives none for an empty body.
    if [Method::POST, Method::PUT, Method::PATCH].contains(&head.method) && body.length() == Some(0)
    {
        headers.insert(header::CONTENT_LENGTH, HeaderValue::from_static("0"));
    }
    let mut request = Request::new(body);
    (*request.method_mut(), *request.uri_mut()) = (head.method.clone(), uri);
    (*request.headers_mut(), *request.extensions_mut()) = (headers, head.extensions.clone());
    if head.version == Version::HTTP_10 {
        *request.version_mut() = head.version;
    }
    request
}

/// Why an HTTP/2 server has ended the request. An orderly end of the connection counts as a refusal of the requests
/// that the server has not taken.
fn reason_of(error: &legacy::Error) -> Option<Reason> {
    let error = find::<h2::Error>(error).filter(|it| it.is_remote())?;
    error.reason().map(|it| {
        if it == Reason::NO_ERROR && error.is_go_away() { Reason::REFUSED_STREAM } else { it }
    })
}
