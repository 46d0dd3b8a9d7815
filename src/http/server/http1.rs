//! The requests of an HTTP/1 connection, on hyper.

use std::future::poll_fn;
use std::pin::Pin;

use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Version};
use hyper_util::rt::TokioIo;

use super::account::Exchange;
use super::connection::{Connection, End};
use super::exchange::Site;
use super::handlers::Responder;
use super::inflow::Inflow;
use super::lent_link::LentLink;
use super::link::Client;
use crate::http::Body;
use crate::http::error::flatten;

/// hyper's buffer for each direction holds up to this much, or one whole head if that may be longer.
const BUFFER: usize = 400 << 10;

pub(super) fn talk<'scope, R: Responder>(
    connection: &'scope Connection<'_>,
    lent: LentLink,
    site: Site<'scope, '_, R>,
) -> impl Future<Output = End> {
    let Connection { settings, account, link, must_close, .. } = connection;
    let service = service_fn(move |request: Request<Incoming>| {
        if request.version() == Version::HTTP_10 {
            // Such a client could take a plain close for the end of a body that has failed.
            link.lock().resets = true;
        }
        let mut inflow = None;
        let request = request.map(|body| {
            let watched = Inflow::watch(Body::of_hyper(body));
            inflow = watched.1;
            watched.0
        });
        // If the handler blocks this task, a client that leaves must be noticed all the same.
        let may_share_task = || {
            let mut link = link.lock();
            link.watch_client();
            link.client == Client::Present
        };
        site.answer(request, Exchange::begin(account, inflow), None, may_share_task)
    });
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
