//! An unmodified axum `Router`.

use axum::extract::{Path, State};
use axum::routing::{get, post as on_post};
use axum::{Extension, Json, Router};
use serde_json::Value;
use turnwise::http::StatusCode;
use turnwise::{sleep, time, try_map};

use super::*;

fn with_router(router: Router, test: impl FnOnce(&Site) -> io::Result<()>) -> io::Result<()> {
    beside(|server| Server::new(server).serve_service(router), test)
}

#[test]
fn handlers_block_side_by_side() {
    let nap = async |Path(count): Path<u64>, Extension(peer): Extension<SocketAddr>| {
        sleep(seconds(count)).unwrap();
        format!("{count} {}", peer.ip())
    };
    let router = Router::new()
        .route("/nap/{count}", get(nap))
        .route("/json", on_post(async |json: Json<Value>| json));
    in_virtual_run(|| {
        with_router(router, |site| {
            for client in clients() {
                let start = time::now();
                let answers = try_map(1..=3, 3, |count| {
                    text(client.get(&site.url(&format!("/nap/{count}"))))
                })?;
                assert_eq!(
                    (answers.join(","), time::now() - start),
                    ("1 127.0.0.1,2 127.0.0.1,3 127.0.0.1".into(), seconds(3))
                );
                let request =
                    Request::post(site.url("/json")).header("content-type", "application/json");
                assert_eq!(text(client.send(request.body("[ 1 ]").unwrap()))?, "[1]");
                assert_eq!(client.get(&site.url("/missing"))?.status(), StatusCode::NOT_FOUND);
            }
            Ok(())
        })
    });
}

#[test]
fn a_handler_may_block_on_its_own_body_and_stream_its_answer() {
    let count = async |body: axum::body::Body| {
        let count = io::copy(&mut Body::from_async(body), &mut io::sink()).unwrap();
        axum::body::Body::new(Body::from_reader(io::repeat(b'x').take(count)))
    };
    in_run(|| {
        with_router(Router::new().route("/", on_post(count)), |site| {
            for client in clients() {
                assert_eq!(
                    text(client.send(post(&site.url("/"), vec![0; 3 << 20])))?.len(),
                    3 << 20
                );
            }
            Ok(())
        })
    });
}

#[test]
fn a_panic_is_a_500() {
    async fn fail() {
        panic!("on purpose")
    }
    in_run(|| {
        with_router(Router::new().route("/", on_post(fail)), |site| {
            for client in clients() {
                for body in ["", "some"] {
                    assert_eq!(
                        client.send(post(&site.url("/"), body))?.status(),
                        StatusCode::INTERNAL_SERVER_ERROR
                    );
                }
            }
            Ok(())
        })
    });
}

#[test]
fn a_handler_ends_when_its_client_leaves() {
    let awaits = async |State(ended): State<Latch>| {
        let _guard = OnDrop(move || ended.set());
        std::future::pending::<()>().await
    };
    let blocks = async |State(ended): State<Latch>| sleep(HOUR).unwrap_or_else(|_| ended.set());
    let [http1, http2] = clients();
    for (client, path, body) in [
        (&http1, "/awaits", ""),
        (&http1, "/blocks", ""),
        (&http1, "/blocks", "x"),
        (&http2, "/blocks", ""),
    ] {
        let ended = Latch::new();
        let router =
            Router::new().route("/awaits", on_post(awaits)).route("/blocks", on_post(blocks));
        in_virtual_run(|| {
            with_router(router.with_state(ended.clone()), |site| {
                assert_kind(
                    timeout(SECOND, || client.send(post(&site.url(path), body))),
                    io::ErrorKind::TimedOut,
                );
                timeout(SECOND + RESET_DELAY, || ended.wait())
            })
        });
    }
}

#[test]
fn an_extractor_waits_no_longer_for_a_body_than_a_handler_does() {
    in_virtual_run(|| {
        with_router(Router::new().route("/", on_post(async |text: String| text)), |site| {
            let start = time::now();
            let stream = site.say("POST / HTTP/1.1\nHost: h\nContent-Length: 9\n\nshort")?;
            assert_has(io::read_to_string(stream)?, "HTTP/1.1 408");
            assert_eq!(time::now() - start, seconds(75));
            Ok(())
        })
    });
}
