//! A small service: an unmodified axum `Router` whose handlers block, on every core, with a graceful stop.
//!
//! `cargo run --example service -- 127.0.0.1:8080 REDIS_ADDRESS UPSTREAM_URL FILE`

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, Request, State};
use axum::middleware::{self, Next};
use axum::routing::{get, post};
use axum::{Extension, Json, Router, body::Body, response::Response};
use serde_json::{Value, json};
use turnwise::http::{self, Client, StatusCode};
use turnwise::net::{self, TcpListener, TcpStream};
use turnwise::sync::shared::Pool;
use turnwise::{fs, signal, timeout};

const DEADLINE: Duration = Duration::from_secs(2);

struct App {
    redis: Pool<BufReader<TcpStream>>,
    client: Client,
    upstream: String,
    file: String,
}

fn main() -> io::Result<()> {
    tracing_subscriber::fmt().with_writer(io::stderr).init();
    let Ok([address, redis, upstream, file]) =
        <[_; 4]>::try_from(Vec::from_iter(std::env::args().skip(1)))
    else {
        return Err(io::Error::other("usage: service ADDRESS REDIS_ADDRESS UPSTREAM_URL FILE"));
    };
    let redis = Pool::new(8, move || TcpStream::connect(&redis).map(BufReader::new));
    let router = Router::new()
        .route("/", get(page))
        .route("/echo", post(async |Json(value): Json<Value>| Json(json!({ "heard": value }))))
        .route("/visits/{id}", post(count_visit))
        .route("/upstream", get(ask_upstream))
        .layer(middleware::from_fn(in_span))
        .with_state(Arc::new(App { redis, client: Client::new(), upstream, file }));

    let (listener, stop) = (TcpListener::bind(address)?, signal::shutdown()?);
    println!("listening on {}", listener.local_addr()?);
    let cores = std::thread::available_parallelism()?.get();
    http::Server::new(net::Server::new(listener).threads(cores).stop_on(stop)).serve_service(router)
}

/// The span stays with its request, also while a handler is parked in a blocking call.
async fn in_span(
    Extension(peer): Extension<std::net::SocketAddr>,
    request: Request,
    next: Next,
) -> Response {
    let span = tracing::info_span!("request", %peer, path = ?request.uri().path());
    let response = tracing::Instrument::instrument(next.run(request), span.clone()).await;
    span.in_scope(|| tracing::info!(status = response.status().as_u16()));
    response
}

async fn page(State(app): State<Arc<App>>) -> Result<Body, StatusCode> {
    Ok(Body::new(http::Body::from(fs::File::open(&app.file).map_err(unavailable)?)))
}

/// A connection whose call has timed out is dropped, so nobody reads its late reply.
async fn count_visit(
    State(app): State<Arc<App>>,
    Path(id): Path<u64>,
) -> Result<Json<Value>, StatusCode> {
    let count = |redis: &mut BufReader<TcpStream>| {
        let mut reply = String::new();
        redis.get_mut().write_all(format!("INCR visits:{id}\r\n").as_bytes())?;
        redis.read_line(&mut reply)?;
        let visits = reply.strip_prefix(':').and_then(|it| it.trim().parse::<u64>().ok());
        visits.ok_or_else(|| io::Error::other(format!("Redis says {reply:?}")))
    };
    let visits = timeout(DEADLINE, || app.redis.with(count)).map_err(unavailable)?;
    Ok(Json(json!({ "id": id, "visits": visits })))
}

async fn ask_upstream(State(app): State<Arc<App>>) -> Result<Json<Value>, StatusCode> {
    let ask = || {
        let (head, body) = app.client.get(&app.upstream)?.into_parts();
        let mut body = body.take(1 << 20);
        let text = io::read_to_string(&mut body)?;
        if body.limit() == 0 {
            return Err(io::Error::other("the upstream's answer is too long"));
        }
        Ok(Json(json!({ "status": head.status.as_u16(), "text": text })))
    };
    timeout(DEADLINE, ask).map_err(unavailable)
}

fn unavailable(error: io::Error) -> StatusCode {
    tracing::warn!(%error);
    match error.kind() {
        io::ErrorKind::TimedOut => StatusCode::GATEWAY_TIMEOUT,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    }
}
