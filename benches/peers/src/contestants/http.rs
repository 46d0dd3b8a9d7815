//! A whole HTTP server. turnwise's has its limits and timeouts on, and `axum::serve` has none.

use axum::Router;
use axum::routing::get;
use turnwise::http::{Body, Response, Server, header};
use turnwise::{Builder, net};

use crate::rows::Workload;

fn router() -> Router {
    Router::new().route("/", get(async || "hello"))
}

fn server() -> Server {
    let listener = net::TcpListener::bind("127.0.0.1:0").unwrap();
    println!("{}", listener.local_addr().unwrap().port());
    Server::new(net::Server::new(listener))
}

pub fn axum_on_turnwise(builder: Builder, _: Workload) {
    builder.run(|| server().serve_service(router())).unwrap().unwrap()
}

pub fn blocking_handler(builder: Builder, _: Workload) {
    let text = header::HeaderValue::from_static("text/plain; charset=utf-8");
    let handler = |_| {
        let mut response = Response::new(Body::from("hello"));
        response.headers_mut().insert(header::CONTENT_TYPE, text.clone());
        Ok(response)
    };
    builder.run(|| server().serve(handler)).unwrap().unwrap()
}

pub fn axum_on_tokio() {
    super::tokio::block_on(async {
        let socket = tokio::net::TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let listener = socket.listen(4096)?;
        println!("{}", listener.local_addr()?.port());
        axum::serve(listener, router()).await
    })
    .unwrap()
}
