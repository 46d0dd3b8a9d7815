//! A whole HTTP server. turnwise's has its limits and timeouts on, and `axum::serve` has none.

use std::io;

use axum::extract::ws::{self, WebSocketUpgrade};
use axum::routing::{get, post};
use axum::{Json, Router};
use turnwise::Builder;
use turnwise::http::{Body, Request, Response, Server, WebSocket, header};

use crate::order::Order;
use crate::rows::Style;

fn router(style: Style) -> Router {
    let route = match style {
        Style::AxumJson(_) | Style::HandlerJson(_) => post(async |order: Json<Order>| order),
        // tungstenite clears its buffer before each read. With axum's default of 128 KiB, that is most of a small echo's cost.
        Style::WebSocket(size) => get(async move |upgrade: WebSocketUpgrade| {
            upgrade.read_buffer_size((2 * size).max(2048)).on_upgrade(echo_on_tokio)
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
        Style::Handler => server.serve(hello),
        Style::HandlerJson(_) => server.serve(repeat_order),
        Style::WebSocket(_) => server.serve(|request| WebSocket::accept(request, echo)),
        _ => server.serve_service(router(style)),
    };
    builder.run(serve).unwrap().unwrap()
}

pub fn axum_on_tokio(style: Style) {
    super::tokio::block_on(async move {
        let socket = tokio::net::TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let listener = socket.listen(4096)?;
        println!("{}", listener.local_addr()?.port());
        axum::serve(listener, router(style)).await
    })
    .unwrap()
}
