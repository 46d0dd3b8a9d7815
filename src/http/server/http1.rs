//! The requests of an HTTP/1 connection, on hyper.

use std::future::poll_fn;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use hyper::body::{Body as _, Incoming};
use hyper::header::CONNECTION;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Version};
use hyper_util::rt::TokioIo;

use super::account::Exchange;
use super::connection::{Connection, End};
use super::exchange::{Answering, Site};
use super::handlers::Responder;
use super::hot_parts::Part;
use super::inflow::Inflow;
use super::lent_link::LentLink;
use super::link::Client;
use crate::http::Body;
use crate::http::error::flatten;
use crate::http::headers::expects_continue;

/// hyper's buffer for each direction holds up to this much, or one whole head if that may be longer.
const BUFFER: usize = 400 << 10;

pub(super) fn talk<'scope, R: Responder>(
    connection: &'scope Connection<'_>,
    lent: LentLink,
    site: Site<'scope, '_, R>,
) -> impl Future<Output = End> {
    let Connection { settings, must_close, .. } = connection;
    let service =
        service_fn(move |request| Deferred::Waiting { request: Some(request), connection, site });
    let hyper = http1::Builder::new()
        .half_close(true)
        .max_header_size(settings.max_header_size)
        .max_buf_size(settings.max_header_size.max(BUFFER))
        .header_read_timeout(None)
        .serve_connection(TokioIo::new(lent), service)
        .with_upgrades();
    let mut hyper = Some(hyper);
    poll_fn(move |context| {
        let mut pinned = Pin::new(hyper.as_mut().expect("a future is ready once"));
        if must_close.take() {
            pinned.as_mut().graceful_shutdown();
        }
        Poll::Ready(match ready!(pinned.poll(context)) {
            Ok(()) => {
                let parts = hyper.take().and_then(|hyper| hyper.into_parts());
                let has_read_all = parts.is_some_and(|parts| parts.read_buf.is_empty());
                connection.has_last_request.update(|has_it| has_it && has_read_all);
                End::Done
            }
            Err(error) if error.is_parse() => End::Refused(flatten(&error)),
            Err(error) => End::Broken(flatten(&error)),
        })
    })
}

/// Whether its client may send nothing after its head (RFC 9112, sections 9.3 and 9.6). Some follow a body with a stray line end.
#[inline]
fn is_last(request: &Request<Incoming>) -> bool {
    let closes = match request.headers().get(CONNECTION) {
        Some(option) => option.as_bytes().eq_ignore_ascii_case(b"close"),
        None => request.version() == Version::HTTP_10,
    };
    closes && request.method() == Method::GET && request.body().is_end_stream()
}

pin_project_lite::pin_project! {
    /// Begins the answer at its first poll. By then hyper has passed on a body that came with its head.
    #[project = PinnedDeferred]
    enum Deferred<'scope, 'env, R: Responder> {
        Waiting {
            request: Option<Request<Incoming>>,
            connection: &'scope Connection<'scope>,
            site: Site<'scope, 'env, R>,
        },
        Begun { #[pin] answer: Answering<'scope, 'env, R> },
    }
}

impl<'scope, 'env, R: Responder> Future for Deferred<'scope, 'env, R> {
    type Output = <Answering<'scope, 'env, R> as Future>::Output;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        if let PinnedDeferred::Waiting { request, connection, site } = self.as_mut().project() {
            let (request, connection, site) =
                (request.take().expect("it begins once"), *connection, *site);
            connection.answer.set(Part::of(&*self));
            self.set(Deferred::Begun { answer: Answering::new(site) });
            begin(self.as_mut().answer(), request, connection, context);
        }
        self.answer().poll(context)
    }
}

impl<'scope, 'env, R: Responder> Deferred<'scope, 'env, R> {
    #[inline]
    fn answer(self: Pin<&mut Self>) -> Pin<&mut Answering<'scope, 'env, R>> {
        let PinnedDeferred::Begun { answer } = self.project() else { unreachable!("it has begun") };
        answer
    }
}

#[inline(always)]
fn begin<R: Responder>(
    answer: Pin<&mut Answering<'_, '_, R>>,
    request: Request<Incoming>,
    Connection { account, link, has_last_request, .. }: &Connection<'_>,
    context: &mut Context<'_>,
) {
    has_last_request.set(is_last(&request));
    if request.version() == Version::HTTP_10 {
        // Such a client could take a plain close for the end of a body that has failed.
        link.lock().resets = true;
    }
    if request.extensions().get::<OnUpgrade>().is_some() {
        // After an upgrade, nobody would send the rest of an answer that has got stuck.
        link.lock().set_queues_writes(false);
    }
    let mut request = request.map(Body::of_hyper);
    let has_all = request.body().is_end_stream()
        || !expects_continue(request.headers()) && request.body_mut().take_in_whole(context);
    let mut inflow = None;
    if !has_all {
        (*request.body_mut(), inflow) = Inflow::watch(mem::take(request.body_mut()));
    }
    // While the handler blocks this task, nothing reads the body or writes the last response. But a client that leaves must be
    // noticed all the same.
    let may_share_task = || {
        has_all && {
            let mut link = link.lock();
            link.watch_client();
            link.send_queued(context);
            link.client == Client::Present && !link.traffic.is_write_blocked
        }
    };
    answer.begin(request, Exchange::begin(account, inflow), None, may_share_task);
}
