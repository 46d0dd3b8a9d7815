//! An HTTP/1 connection, on hyper.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::Poll;

use hyper::Request;
use hyper::client::conn::{TrySendError, http1};
use hyper_util::rt::TokioIo;
use tokio::sync::oneshot;

use super::connection::{Answer, Cause, Connection, Driver, MOST_HEADER_BYTES, note_interim};
use super::upload::{Outgoing, Phase, Upload, connection_closed};
use super::wire::{Http1Exchange, Wire};
use crate::http::Body;
use crate::http::error::flatten;
use crate::sys::lock;
use crate::{block_on, yield_now};

const MOST_HEADERS: usize = 2000;

pub(super) struct Http1 {
    sender: Mutex<http1::SendRequest<Outgoing>>,
    /// Its drop ends the driver.
    _owner: oneshot::Sender<()>,
}

impl Http1 {
    pub fn begin(wire: Wire) -> io::Result<(Http1, Driver)> {
        let state = wire.0.clone();
        let handshake = http1::Builder::new()
            .title_case_headers(true)
            .allow_spaces_after_header_name_in_responses(true)
            .allow_obsolete_multiline_headers_in_responses(true)
            .ignore_invalid_headers_in_responses(true)
            .max_headers(MOST_HEADERS)
            .max_header_size(MOST_HEADER_BYTES as usize)
            .handshake(TokioIo::new(wire));
        let (sender, connection) = block_on(handshake)?.map_err(|error| flatten(&error))?;
        let (mut connection, (_owner, mut dropped)) =
            (connection.with_upgrades(), oneshot::channel());
        let driver = poll_fn(move |context| {
            let is_dropped = Pin::new(&mut dropped).poll(context).is_ready();
            // An exchange that is given up ends in a reset. That discards what is unsent, and tells the server at once.
            if is_dropped && lock(&state).exchange.is_given_up {
                let _ = lock(&state).stream.socket().set_linger(Some(Default::default()));
                return Poll::Ready(());
            } else if Pin::new(&mut connection).poll(context).is_pending() && !is_dropped {
                return Poll::Pending;
            }
            let mut state = lock(&state);
            state.is_driver_done = true;
            if let Some(upload) = state.exchange.upload.take() {
                upload.fail(Phase::ConnectionFailed, connection_closed());
            }
            Poll::Ready(())
        });
        Ok((Http1 { sender: Mutex::new(sender), _owner }, Box::pin(driver)))
    }

    pub fn send(
        &self,
        connection: &Connection,
        mut request: Request<Outgoing>,
        upload: Option<Upload>,
    ) -> io::Result<Answer> {
        // The driver may need one more turn to be done with the last exchange.
        if !lock(&self.sender).is_ready() {
            yield_now()?;
        }
        // On a new connection, hyper's own first read looks for input.
        let (wire, needs_check) = (&connection.wire, connection.has_served.load(Relaxed));
        if let Some(wire) = wire.upgrade() {
            lock(&wire).exchange = Http1Exchange { needs_check, upload, ..Default::default() };
        }
        let (wire, count) = (wire.clone(), AtomicUsize::new(0));
        hyper::ext::on_informational(&mut request, move |interim| {
            let Some(wire) = wire.upgrade() else { return };
            let Http1Exchange { upload, failure, .. } = &mut lock(&wire).exchange;
            *failure =
                note_interim(interim.status(), count.fetch_add(1, Relaxed), upload.as_ref()).err();
        });
        let response = lock(&self.sender).try_send_request(request);
        Ok(Box::pin(async {
            let response = response.await.map_err(diagnose)?;
            Ok(response.map(Body::of_hyper))
        }))
    }
}

fn diagnose(failure: TrySendError<Request<Outgoing>>) -> (Cause, io::Error) {
    let error = flatten(failure.error());
    let cause = match failure.error() {
        _ if failure.message().is_some() => Cause::Unsent,
        _ if error.kind() == ErrorKind::QuotaExceeded => Cause::Other,
        it if it.is_user() || it.is_parse_too_large() => Cause::Other,
        _ => Cause::Died,
    };
    (cause, error)
}
