//! Asking a proxy for a stream to a server. hyper and hyper-util speak the protocols.

use std::future::{Ready, poll_fn, ready};
use std::io::{self, ErrorKind};
use std::pin::{Pin, pin};
use std::task::{Context, Poll};

use hyper::client::conn::http1;
use hyper::{Method, Request, Uri, header};
use hyper_util::client::legacy::connect::proxy::{SocksV4, SocksV5};
use hyper_util::rt::TokioIo;
use tower_service::Service;

use super::proxy::{Kind, Proxy};
use crate::block_on;
use crate::future::{Io, Readable, Writable};
use crate::http::Body;
use crate::http::error::{Refusal, flatten, invalid};
use crate::net::TcpStream;

/// Opens a tunnel with CONNECT. hyper-util has a connector for this, but that does not tell the status of a refusal.
pub(super) fn by_connect<S: Readable + Writable>(
    stream: S,
    proxy: &Proxy,
    address: &str,
) -> io::Result<S> {
    let mut request =
        Request::builder().method(Method::CONNECT).uri(address).header(header::HOST, address);
    if let Some(login) = &proxy.http_login {
        request = request.header(header::PROXY_AUTHORIZATION, login);
    }
    let request = request.body(Body::empty()).map_err(invalid)?;
    let stream = TokioIo::new(Io::new(stream));
    let (mut sender, mut connection) =
        block_on(http1::Builder::new().title_case_headers(true).handshake(stream))?
            .map_err(|error| flatten(&error))?;
    let (mut response, mut is_open) = (pin!(sender.send_request(request)), true);
    let response = block_on(poll_fn(|context| {
        is_open = is_open && connection.poll_without_shutdown(context)?.is_pending();
        response.as_mut().poll(context)
    }))?;
    match response.map_err(|error| flatten(&error))?.status() {
        status if status.is_success() => Ok(connection.into_parts().io.into_inner().into_inner()),
        status => Err(io::Error::other(Refusal(status))),
    }
}

pub(super) fn by_socks(stream: TcpStream, proxy: &Proxy, address: &str) -> io::Result<TcpStream> {
    let (connected, unused) = (Connected(Some(stream)), Uri::default());
    let server = Uri::try_from(format!("http://{address}")).map_err(invalid)?;
    let shaken: Pin<Box<dyn Future<Output = _>>> = match (proxy.kind, proxy.socks_login.clone()) {
        (Kind::Socks4 { .. }, _) => Box::pin(SocksV4::new(unused, connected).call(server)),
        (_, None) => Box::pin(SocksV5::new(unused, connected).call(server)),
        (_, Some((user, password))) => {
            Box::pin(SocksV5::new(unused, connected).with_auth(user, password).call(server))
        }
    };
    // hyper-util does not export the type of this error, so every failure counts as a refusal.
    let refused = |error| io::Error::new(ErrorKind::ConnectionRefused, format!("{error}"));
    Ok(block_on(shaken)?.map_err(refused)?.into_inner().into_inner())
}

/// A connector that has its one stream already.
struct Connected(Option<TcpStream>);

impl Service<Uri> for Connected {
    type Response = TokioIo<Io<TcpStream>>;
    type Error = &'static str;
    type Future = Ready<Result<Self::Response, Self::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        ready(
            self.0.take().map(|stream| TokioIo::new(Io::new(stream))).ok_or("it is used only once"),
        )
    }
}
