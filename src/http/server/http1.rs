//! The requests of an HTTP/1 connection, on hyper.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};

use hyper::body::{Body as _, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Request, Version};
use hyper_util::rt::TokioIo;

use super::account::Exchange;
use super::connection::{Connection, End};
use super::exchange::Site;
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
    let Connection { settings, account, link, must_close, .. } = connection;
    let begin = move |request: Request<Incoming>, context: &mut Context<'_>, place: Part| {
        connection.answer.set(place);
        if request.version() == Version::HTTP_10 {
            // Such a client could take a plain close for the end of a body that has failed.
            link.lock().resets = true;
        }
        if request.extensions().get::<OnUpgrade>().is_some() {
            // After an upgrade, nobody would send the rest of an answer that has got stuck.
            link.lock().set_queues_writes(false);
        }
        let (head, body) = request.into_parts();
        let mut body = Body::of_hyper(body);
        let has_all =
            body.is_end_stream() || !expects_continue(&head.headers) && body.take_in_whole(context);
        let (body, inflow) = if has_all { (body, None) } else { Inflow::watch(body) };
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
        site.answer(
            Request::from_parts(head, body),
            Exchange::begin(account, inflow),
            None,
            may_share_task,
        )
    };
    let service = service_fn(move |request| Deferred::Waiting { request: Some(request), begin });
    let mut hyper = http1::Builder::new()
        .half_close(true)
        .max_header_size(settings.max_header_size)
        .max_buf_size(settings.max_header_size.max(BUFFER))
        .header_read_timeout(None)
        .serve_connection(TokioIo::new(lent), service)
        .with_upgrades();
    poll_fn(move |context| {
        if must_close.take() {
            Pin::new(&mut hyper).graceful_shutdown();
        }
        Pin::new(&mut hyper).poll(context).map(|result| match result {
            Ok(()) => End::Done,
            Err(error) if error.is_parse() => End::Refused(flatten(&error)),
            Err(error) => End::Broken(flatten(&error)),
        })
    })
}

pin_project_lite::pin_project! {
    /// Begins the answer at its first poll. By then hyper has passed on a body that came with its head.
    #[project = PinnedDeferred]
    enum Deferred<B, F> {
        Waiting { request: Option<Request<Incoming>>, begin: B },
        Begun { #[pin] answer: F },
    }
}

impl<B: Fn(Request<Incoming>, &mut Context<'_>, Part) -> F, F: Future> Future for Deferred<B, F> {
    type Output = F::Output;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let place = Part::of(&*self);
        loop {
            match self.as_mut().project() {
                PinnedDeferred::Begun { answer } => return answer.poll(context),
                PinnedDeferred::Waiting { request, begin } => {
                    let answer = begin(request.take().expect("it begins once"), context, place);
                    self.set(Deferred::Begun { answer });
                }
            }
        }
    }
}
