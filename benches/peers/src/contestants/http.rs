//! A whole HTTP server. turnwise's has its limits and timeouts on, and `axum::serve` has none.

use std::net::SocketAddr;
use std::{io, mem};

use axum::body::Bytes;
use axum::extract::ws::{self, WebSocketUpgrade};
use axum::routing::{get, post};
use axum::serve::{Listener, ListenerExt};
use axum::{Json, Router};
use tokio::io::AsyncReadExt;
use tokio_util::io::ReaderStream;
use turnwise::Builder;
use turnwise::http::{Body, Request, Response, Server, WebSocket, header};

use crate::certificate::server_config;
use crate::cores::{self, Core};
use crate::order::Order;
use crate::rows::Style;
use crate::workload::BLOCK;

fn router(style: Style) -> Router {
    let route = match style {
        Style::AxumJson(_) | Style::HandlerJson(_) => post(async |order: Json<Order>| order),
        // tungstenite clears its buffer before each read. With axum's default of 128 KiB, that is most of a small echo's cost.
        Style::WebSocket(size) => get(async move |upgrade: WebSocketUpgrade| {
            upgrade.read_buffer_size((2 * size).max(2048)).on_upgrade(echo_on_tokio)
        }),
        Style::Upload(_) => post(async |_: Bytes| "hello"),
        Style::Download(size) => get(async move || {
            let reader = tokio::io::repeat(b'x').take(size as u64);
            let body = axum::body::Body::from_stream(ReaderStream::with_capacity(reader, BLOCK));
            ([(header::CONTENT_LENGTH, size)], body)
        }),
        _ => get(async || "hello"),
    };
    Router::new().route("/", route)
}

async fn echo_on_tokio(mut socket: ws::WebSocket) {
    while let Some(Ok(message)) = socket.recv().await
        && socket.send(message).await.is_ok()
    {}
}

fn echo(socket: &WebSocket) -> io::Result<()> {
    while let Some(message) = socket.recv()? {
        socket.send(message)?;
    }
    Ok(())
}

fn hello(_: Request<Body>) -> io::Result<Response<Body>> {
    let text = const { header::HeaderValue::from_static("text/plain; charset=utf-8") };
    let mut response = Response::new(Body::from("hello"));
    response.headers_mut().insert(header::CONTENT_TYPE, text);
    Ok(response)
}

fn repeat_order(request: Request<Body>) -> io::Result<Response<Body>> {
    Body::json(&request.into_body().read_json::<Order>()?).map(Response::new)
}

pub fn run(builder: Builder, style: Style) {
    let server = Server::bind("127.0.0.1:0").unwrap();
    println!("{}", server.local_addr().unwrap().port());
    let serve = || match style {
        Style::Handler | Style::Http2 => server.serve(hello),
        Style::TwoThreads => {
            cores::pin(Core::Both);
            server.threads(2).serve(hello)
        }
        Style::Https => server.tls(server_config()).serve(hello),
        Style::Upload(_) => server.serve(|mut request| {
            mem::take(request.body_mut()).bytes().and_then(|_| hello(request))
        }),
        Style::Download(size) => server
            .serve(|_| Ok(Response::new(Body::from_sized_reader(io::repeat(b'x'), size as u64)))),
        Style::HandlerJson(_) => server.serve(repeat_order),
        Style::WebSocket(_) => server.serve(|request| WebSocket::accept(request, echo)),
        _ => server.serve_service(router(style)),
    };
    builder.run(serve).unwrap().unwrap()
}

pub fn axum_on_tokio(style: Style) {
    let serve = async move {
        let socket = tokio::net::TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let listener = socket.listen(4096)?;
        println!("{}", listener.local_addr()?.port());
        match style {
            Style::Https => {
                axum::serve(Encrypting(listener, server_config().into()), router(style)).await
            }
            // Without this, a response of several writes would wait for the client's delayed acknowledgement.
            Style::Http2 | Style::Download(_) => {
                let listener = listener.tap_io(|stream| stream.set_nodelay(true).unwrap());
                axum::serve(listener, router(style)).await
            }
            _ => axum::serve(listener, router(style)).await,
        }
    };
    if style != Style::TwoThreads {
        return super::tokio::block_on(serve).unwrap();
    }
    cores::pin(Core::Both);
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(2).enable_all().build().unwrap().block_on(serve).unwrap()
}

struct Encrypting(tokio::net::TcpListener, tokio_rustls::TlsAcceptor);

impl Listener for Encrypting {
    type Io = tokio_rustls::server::TlsStream<tokio::net::TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, peer) = Listener::accept(&mut self.0).await;
            if let Ok(stream) = self.1.accept(stream).await {
                return (stream, peer);
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}
