//! Asking a proxy for a stream to a server. hyper and hyper-util speak the protocols.

use std::future::{Ready, poll_fn, ready};
use std::io::{self, ErrorKind};
use std::pin::{Pin, pin};
use std::task::{Context, Poll};

use hyper::client::conn::http1;
use hyper::{Method, Request, Uri, header};
use hyper_util::client::legacy::connect::proxy::{SocksV4, SocksV5};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tower_service::Service;

use super::proxy::{Kind, Proxy};
use crate::block_on;
use crate::future::{Io, Readable, Writable};
use crate::http::Body;
use crate::http::error::{BadStatus, flatten, invalid};
use crate::net::TcpStream;

const LONGEST_ANSWER: usize = 64 << 10;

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
    let stream = ByteByByte::wrap(stream);
    let (mut sender, mut connection) = block_on(
        http1::Builder::new()
            .title_case_headers(true)
            .max_header_size(LONGEST_ANSWER)
            .handshake(stream),
    )?
    .map_err(|error| flatten(&error))?;
    let (mut response, mut is_open) = (pin!(sender.send_request(request)), true);
    let response = block_on(poll_fn(|context| {
        is_open = is_open && connection.poll_without_shutdown(context)?.is_pending();
        response.as_mut().poll(context)
    }))?;
    match response.map_err(|error| flatten(&error))?.status() {
        status if status.is_success() => Ok(connection.into_parts().io.into_inner().0.into_inner()),
        status => Err(io::Error::other(BadStatus(status))),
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
    Ok(block_on(shaken)?.map_err(refused)?.into_inner().0.into_inner())
}

/// A connector that has its one stream already.
struct Connected(Option<TcpStream>);

impl Service<Uri> for Connected {
    type Response = TokioIo<ByteByByte<TcpStream>>;
    type Error = &'static str;
    type Future = Ready<Result<Self::Response, Self::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        ready(self.0.take().map(ByteByByte::wrap).ok_or("it is used only once"))
    }
}

/// The server's first bytes may come with the proxy's answer. Reading one byte at a time leaves them in the stream.
struct ByteByByte<S>(Io<S>);

impl<S> ByteByByte<S> {
    fn wrap(stream: S) -> TokioIo<ByteByByte<S>> {
        TokioIo::new(ByteByByte(Io::new(stream)))
    }
}

impl<S: Readable> AsyncRead for ByteByByte<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let byte = buffer.initialize_unfilled_to(buffer.remaining().min(1));
        self.0.poll_read(context, byte).map_ok(|count| buffer.advance(count))
    }
}

impl<S: Writable> AsyncWrite for ByteByByte<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.0.poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.poll_shutdown(context)
    }
}
