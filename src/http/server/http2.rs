//! The streams of an HTTP/2 connection, on h2. Each has a task, beside that of its handler.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::SystemTime;

use h2::server::SendResponse;
use h2::{Reason, RecvStream, SendStream};
use httpdate::HttpDate;
use hyper::body::Body as _;
use hyper::header::{self, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};
use tokio::sync::Semaphore;

use super::account::{Entry, Exchange};
use super::connection::{Connection, End};
use super::exchange::{Answering, Site};
use super::handlers::Responder;
use super::inbox::Inbox;
use super::inflow::Inflow;
use super::link::Client;
use crate::http::error::flatten;
use crate::http::headers::{Missing, expects_continue};
use crate::http::http2::{Piece, remove_connection_headers, send_body};
use crate::logging::log_or_print;
use crate::scheduler::labelled;
use crate::task;

/// What a client may send on one stream ahead of its handler's reads.
const STREAM_WINDOW: u32 = 128 << 10;

/// The largest window that HTTP/2 allows. The streams' own windows bound the memory, so no stream waits for another.
const CONNECTION_WINDOW: u32 = u32::MAX / 2;

/// How much of a response h2 may hold for one stream.
const SEND_BUFFER: usize = 32 << 10;

/// How much is read before the streams' tasks have a turn to take their frames.
const READ_PER_TURN: usize = 64 << 10;

/// The memory that h2 may spend on tiny frames, at 256 bytes each. It is enough for two such turns.
const TINY_FRAME_BUDGET: usize = 4 << 20;

pub(super) async fn talk<'scope, R: Responder>(
    connection: &'scope Connection<'_>,
    site: Site<'scope, '_, R>,
) -> End {
    let Connection { settings, account, link, must_close, .. } = connection;
    let streams = settings.max_streams;
    let handshake = h2::server::Builder::new()
        .max_concurrent_streams(streams)
        .max_header_list_size(settings.max_header_size.try_into().unwrap_or(u32::MAX))
        .initial_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_send_buffer_size(SEND_BUFFER)
        .data_frame_budget(TINY_FRAME_BUDGET)
        // An honest client may cancel all its streams twice while our thread is busy. More than that is a flood.
        .max_pending_accept_reset_streams((2 * streams as usize).max(20))
        .handshake::<_, Piece>(link.clone());
    let failed = |error: h2::Error| {
        if error.is_io() { End::Broken(flatten(&error)) } else { End::Refused(flatten(&error)) }
    };
    let mut h2 = match handshake.await {
        Ok(h2) => h2,
        Err(error) => return failed(error),
    };
    // h2 would end every stream at a half-close.
    link.lock().hides_end = true;
    let places = Arc::new(Semaphore::new(streams as usize));
    poll_fn(|context| {
        if must_close.take() {
            h2.graceful_shutdown();
        }
        link.lock().read_allowance = Some(READ_PER_TURN);
        while let Poll::Ready(accepted) = h2.poll_accept(context) {
            let (request, reply) = match accepted {
                Some(Ok(stream)) => stream,
                ended => return Poll::Ready(ended.and_then(Result::err).map_or(End::Done, failed)),
            };
            if !account.has_open_requests() {
                link.lock().written = 0;
                connection.pace.take();
            }
            let stream = serve_stream(request, reply, connection, site, places.clone());
            if let Err(error) = task::Builder::new().spawn_scoped_future(site.scope, stream) {
                log_or_print(format_args!("a request was reset: {error}"));
            }
        }
        let mut link = link.lock();
        if link.client == Client::HalfClosed {
            link.send_queued(context);
        }
        let is_over = link.client == Client::HalfClosed && !link.traffic.is_write_blocked;
        if is_over && !account.has_open_requests() { Poll::Ready(End::Done) } else { Poll::Pending }
    })
    .await
}

/// The future is moved into its task, so it is kept small: as an `async fn` it would hold the request several times.
fn serve_stream<'scope, R: Responder>(
    request: Request<RecvStream>,
    mut reply: SendResponse<Piece>,
    connection: &Connection<'_>,
    site: Site<'scope, '_, R>,
    places: Arc<Semaphore>,
) -> impl Future<Output = ()> {
    let (head, stream) = request.into_parts();
    let is_connect = head.method == Method::CONNECT;
    let mut expects = expects_continue(&head.headers);
    let (inbox, body) = Inbox::new(stream, Missing::of(&head.headers, None).unwrap_or_default());
    // A tunnel may be quiet for as long as it likes.
    let (body, inflow) = if is_connect { (body, None) } else { Inflow::watch(body) };
    let exchange = Exchange::begin(&connection.account, inflow);
    let entry = exchange.0.clone();
    let mut waiting = Some((Request::from_parts(head, body), exchange));
    async move {
        entry.wake_when_cut(poll_fn(|context| Poll::Ready(context.waker().clone())).await);
        let mut place = None;
        let head_sent = {
            // The handlers of streams that have been reset may still hold every place.
            let mut room = pin!(labelled("room for an HTTP/2 handler", places.acquire_owned()));
            let mut answer = pin!(Answering::new(site));
            poll_fn(|context| {
                let _ = inbox.poll_fill(context);
                if reply.poll_reset(context).is_ready() {
                    return Poll::Ready(None);
                } else if expects && inbox.is_wanted() {
                    let mut interim = Response::new(());
                    (*interim.status_mut(), expects) = (StatusCode::CONTINUE, false);
                    let _ = reply.send_informational(interim);
                }
                if waiting.is_some() {
                    place = ready!(room.as_mut().poll(context)).ok().map(Rc::new);
                }
                if let Some((request, exchange)) = waiting.take() {
                    answer.as_mut().begin(request, exchange, place.clone(), || false);
                }
                let Ok(response) = ready!(answer.as_mut().poll(context));
                let is_tunnel = is_connect && response.status().is_success();
                Poll::Ready(send_head(&mut reply, response).zip(Some(is_tunnel)))
            })
            .await
        };
        let Some(((mut stream, body), is_tunnel)) = head_sent else { return };
        {
            let mut body = pin!(body);
            if !body.is_end_stream()
                && !send(&mut stream, body.as_mut(), &inbox, &entry, is_tunnel).await
            {
                body.note_broken();
                return stream.send_reset(Reason::CANCEL);
            }
        }
        // A tunnel stays open while its client sends. For any other request, the account keeps the record while its
        // body is being read.
        let _open = is_tunnel.then(|| Exchange::begin(&entry.account, None));
        poll_fn(|context| inbox.poll_fill(context)).await;
    }
}

/// Gives the body, and the stream for it. If the head cannot be sent, it resets the stream.
fn send_head<B: hyper::body::Body>(
    reply: &mut SendResponse<Piece>,
    response: Response<B>,
) -> Option<(SendStream<Piece>, B)> {
    let (mut head, body) = response.into_parts();
    remove_connection_headers(&mut head.headers);
    head.headers.remove(header::TE);
    head.headers.entry(header::DATE).or_insert_with(date);
    let sent = reply.send_response(Response::from_parts(head, ()), body.is_end_stream());
    if sent.is_err() {
        reply.send_reset(Reason::INTERNAL_ERROR);
    }
    Some((sent.ok()?, body))
}

/// Sends a response's body, while the request's may still be coming. Returns whether all of it was sent.
async fn send(
    stream: &mut SendStream<Piece>,
    body: Pin<&mut impl hyper::body::Body>,
    inbox: &Inbox,
    entry: &Entry,
    is_tunnel: bool,
) -> bool {
    let mut send = pin!(send_body(stream, body, SEND_BUFFER, None, || entry.note_room()));
    poll_fn(|context| {
        let _ = inbox.poll_fill(context);
        match send.as_mut().poll(context) {
            Poll::Pending if entry.is_cut() => Poll::Ready(false),
            Poll::Pending if is_tunnel => {
                entry.note_working();
                Poll::Pending
            }
            polled => polled.map(|sent| sent.is_ok()),
        }
    })
    .await
}

/// The value for `Date`. It is made once in each second.
fn date() -> HeaderValue {
    thread_local! {
        static LAST: RefCell<Option<(HttpDate, HeaderValue)>> = const { RefCell::new(None) };
    }
    let now = HttpDate::from(SystemTime::now());
    let text = || HeaderValue::try_from(now.to_string()).expect("a date is ASCII");
    let kept = LAST.try_with(|last| {
        let last = &mut *last.borrow_mut();
        last.take_if(|(then, _)| *then != now);
        last.get_or_insert_with(|| (now, text())).1.clone()
    });
    kept.unwrap_or_else(|_thread_is_ending| text())
}
