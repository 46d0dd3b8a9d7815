//! The client's side of the handshake.

use std::io::{self, ErrorKind};

use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Method, StatusCode};
use tungstenite::handshake::client::generate_key;
use tungstenite::handshake::derive_accept_key;
use tungstenite::protocol::Role;

use super::WebSocket;
use crate::http::client::runtime_for_threads;
use crate::http::error::{BadStatus, Step};
use crate::http::{Client, Upgraded};
use crate::scheduler::in_task;
use crate::task;

impl Client {
    /// Opens a WebSocket. `url` begins with `ws:` or `wss:`, or is one that [`Client::get`] takes.
    ///
    /// The client's settings apply, such as its proxies and its roots. The socket keeps no run going, and fails when its run ends.
    /// One that a plain thread opens has no such end.
    ///
    /// # Errors
    ///
    /// Those of [`Client::send`]. If the server refuses, [`Error::status`](crate::http::Error::status) tells how.
    #[track_caller]
    pub fn websocket(&self, url: &str) -> io::Result<WebSocket> {
        self.websocket_with(url, HeaderMap::new()).map(|(socket, _)| socket)
    }

    /// As [`Client::websocket`], with more `headers`, such as a login or the subprotocols on offer. It also returns the server's.
    #[track_caller]
    pub fn websocket_with(
        &self,
        url: &str,
        headers: HeaderMap,
    ) -> io::Result<(WebSocket, HeaderMap)> {
        let url = match url.trim_start().split_at_checked(2) {
            Some((start, rest)) if start.eq_ignore_ascii_case("ws") => format!("http{rest}"),
            _ => url.into(),
        };
        if !in_task() {
            let client = self.clone();
            return runtime_for_threads()?
                .spawn(move || client.websocket_with(&url, headers))?
                .join()?;
        }
        let (mut request, key) = (Client::request(Method::GET, &url)?, generate_key());
        let expected = derive_accept_key(key.as_bytes());
        *request.headers_mut() = headers;
        request.headers_mut().extend([
            (header::CONNECTION, HeaderValue::from_static("Upgrade")),
            (header::UPGRADE, HeaderValue::from_static("websocket")),
            (header::SEC_WEBSOCKET_VERSION, HeaderValue::from_static("13")),
            (header::SEC_WEBSOCKET_KEY, key.try_into().expect("a key is ASCII")),
        ]);
        let response = self.send(request)?;
        let headers = response.headers().clone();
        let checked = check(response.status(), &headers, &expected);
        checked
            .map_err(|cause| Step::Response.failed("the server has opened no WebSocket", cause))?;
        let (socket, keeper) = WebSocket::new(Upgraded::from_response(response)?, Role::Client);
        task::Builder::new().daemon(true).spawn_future(keeper.run())?;
        Ok((socket, headers))
    }
}

/// RFC 6455, section 4.1.
fn check(status: StatusCode, headers: &HeaderMap, expected: &str) -> io::Result<()> {
    let value = |name| headers.get(name).map(HeaderValue::as_bytes).unwrap_or_default();
    let cause = if status != StatusCode::SWITCHING_PROTOCOLS {
        return Err(io::Error::other(BadStatus(status)));
    } else if !value(header::UPGRADE).eq_ignore_ascii_case(b"websocket") {
        "it has switched to another protocol"
    } else if value(header::SEC_WEBSOCKET_ACCEPT) != expected.as_bytes() {
        "its Sec-WebSocket-Accept is wrong"
    } else if !value(header::SEC_WEBSOCKET_EXTENSIONS).is_empty() {
        "it wants an extension"
    } else {
        return Ok(());
    };
    Err(io::Error::new(ErrorKind::InvalidData, cause))
}
