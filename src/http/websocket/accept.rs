//! The server's side: the handshake, and the life of the handler's work.

use std::cell::RefCell;
use std::io::{self, ErrorKind};
use std::panic;
use std::time::Duration;

use hyper::{Request, Response, StatusCode};
use tungstenite::handshake::server::create_response_with_body;
use tungstenite::protocol::Role;
use tungstenite::protocol::frame::coding::CloseCode;

use super::WebSocket;
use super::session::Session;
use crate::http::body::UpgradeWork;
use crate::http::status::Rejection;
use crate::http::{Body, Upgraded};
use crate::panics::catch;
use crate::scheduler::{Region, is_caller_cancelled};
use crate::sync::shared::Latch;
use crate::{future, scope, task, time};

/// How long work may ignore a socket whose peer has gone. It may be waiting for something to send, and would never find out.
const WORK_PATIENCE: Duration = Duration::from_secs(30);

/// How long the peer has to answer our close.
const ANSWER_PATIENCE: Duration = Duration::from_secs(1);

impl WebSocket {
    /// The response that accepts `request`. Once a [`Server`](crate::http::Server) has sent it, `work` gets the socket, in a task of its
    /// own. It serves a handler of either kind, blocking or axum's.
    ///
    /// When `work` returns, the socket is closed with the code 1000, or 1011 after an error or a panic. When the server is told to
    /// stop, `work` is [cancelled](crate#cancellation) at once, and the code is 1001. If the peer has gone, `work` finds that
    /// out by a `recv` or a `send`. It is cancelled if it makes neither for 30 s.
    ///
    /// Any site can have a browser open a WebSocket with your cookies, so check `Origin` first if you rely on those. To choose a
    /// subprotocol, add its header to the response.
    ///
    /// # Errors
    ///
    /// If `request` is no handshake. A handler that returns that error answers 400.
    pub fn accept<B>(
        request: Request<B>,
        work: impl FnOnce(&WebSocket) -> io::Result<()> + Send + 'static,
    ) -> io::Result<Response<Body>> {
        let body = || Body::of_upgrade(UpgradeWork::new(|stream, stop| serve(stream, stop, work)));
        create_response_with_body(&request, body).map_err(|cause| {
            let what = "this is only for WebSockets";
            io::Error::other(Rejection::because(StatusCode::BAD_REQUEST, what, cause))
        })
    }
}

fn serve(
    stream: Upgraded,
    stop: &Latch,
    work: impl FnOnce(&WebSocket) -> io::Result<()>,
) -> io::Result<()> {
    let (socket, mut keeper) = WebSocket::new(stream, Role::Server);
    // The part of the task that the work runs in, while it does.
    let working = RefCell::new(None::<Region>);
    let cancel_work = || {
        if let Some(region) = &*working.borrow() {
            region.cancel();
        }
    };
    let outcome = scope(|scope| {
        let daemon = || task::Builder::new().daemon(true);
        let give_up = async {
            let mut received = None;
            while received.replace(socket.session().received) != received {
                future::sleep(WORK_PATIENCE).await;
            }
            if !socket.session().has_told_end {
                cancel_work();
            }
        };
        daemon().spawn_scoped_future(scope, async move {
            keeper.run_until(Session::has_lost_peer).await;
            daemon().spawn_scoped_future(scope, give_up)?;
            keeper.run().await;
            io::Result::Ok(())
        })?;
        daemon().spawn_scoped_future(scope, async {
            stop.await;
            cancel_work();
        })?;
        working.replace(Some(Region::witness()));
        let outcome = catch(|| work(&socket));
        let is_stopped = working.take().is_some_and(|region| region.is_blamed());
        let code = match &outcome {
            Ok(_) if is_stopped || is_caller_cancelled() => CloseCode::Away,
            Ok(Ok(())) => CloseCode::Normal,
            _ => CloseCode::Error,
        };
        socket.session().close(code, "");
        // The keeper drops a peer that does not read.
        if socket.wait_until("a WebSocket's close to be written", |it| it.has_written_all()).is_ok()
        {
            let _ = time::within(ANSWER_PATIENCE, || socket.wait_for_end());
        }
        io::Result::Ok(outcome)
    })?;
    let outcome = outcome.unwrap_or_else(|payload| panic::resume_unwind(payload));
    // What the peer has done wrong is routine.
    let peers_fault = socket.session().failure().map(|failure| failure.kind());
    outcome.map_err(|error| match peers_fault == Some(error.kind()) {
        true => io::Error::new(ErrorKind::ConnectionAborted, error),
        false => error,
    })
}
