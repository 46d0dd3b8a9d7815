use tungstenite::handshake::client::generate_key;
use tungstenite::handshake::server::create_response_with_body;
use tungstenite::protocol::{Role, WebSocket};
use turnwise::http::Upgraded;
use turnwise::{sleep, time};

use super::*;

fn echo(request: Request<Body>) -> io::Result<Response<Body>> {
    let talk = |stream| {
        let mut socket = WebSocket::from_raw_socket(stream, Role::Server, None);
        while let Ok(message) = socket.read() {
            socket.send(message).map_err(io::Error::other)?;
        }
        Ok(())
    };
    create_response_with_body(&request, || Body::upgrade(talk)).map_err(io::Error::other)
}

fn open(site: &Site) -> io::Result<WebSocket<Upgraded>> {
    let request =
        Request::get(site.url("/")).header("connection", "upgrade").header("upgrade", "websocket");
    let request =
        request.header("sec-websocket-version", "13").header("sec-websocket-key", generate_key());
    // An upgrade needs HTTP/1, whatever the client prefers.
    let response = builder().only_http2().build().send(request.body(()).unwrap())?;
    Ok(WebSocket::from_raw_socket(Upgraded::from_response(response)?, Role::Client, None))
}

fn assert_echoes(socket: &mut WebSocket<impl Read + Write>, text: &str) {
    socket.send(text.into()).unwrap();
    assert!(socket.read().unwrap().to_text().unwrap() == text);
}

#[test]
fn a_websocket_has_no_idle_timeout_but_keeps_its_place_and_ends_with_the_grace() {
    in_virtual_run(|| {
        let (mut socket, stopped) = beside(
            |server| Server::new(server.max_connections(1)).serve(echo),
            |site| {
                let mut socket = open(site)?;
                assert_kind(timeout(HOUR, || open(site)), io::ErrorKind::TimedOut);
                site.stop.set();
                let stopped = time::now();
                sleep(seconds(4))?;
                assert_echoes(&mut socket, "hello");
                Ok((socket, stopped))
            },
        )?;
        assert_eq!((time::now() - stopped, socket.read().is_err()), (seconds(5), true));
        Ok(())
    });
}

#[test]
fn an_upgrade_that_one_side_has_not_agreed_to_fails() {
    let eager = |_| ok(Body::upgrade(|_| Ok(())));
    in_run(|| {
        with_handler(eager, |site| {
            let response = builder().build().get(&site.url("/"))?;
            assert_eq!(response.status(), 500);
            assert_has(Upgraded::from_response(response).unwrap_err(), "no upgrade");
            Ok(())
        })
    });
}

#[cfg(feature = "tokio")]
#[test]
fn axums_own_websockets_run_on_the_tokio_runtime_that_is_entered() {
    let talk = async |upgrade: axum::extract::WebSocketUpgrade| {
        upgrade.on_upgrade(async |mut socket| {
            while let Some(Ok(message)) = socket.recv().await {
                socket.send(message).await.unwrap();
            }
        })
    };
    let (router, tokio) = (
        axum::Router::new().route("/", axum::routing::get(talk)),
        tokio::runtime::Runtime::new().unwrap(),
    );
    let test = || {
        beside(
            |server| Server::new(server.threads(2)).serve_service(router),
            |site| {
                let mut socket =
                    tungstenite::client(format!("ws://{}/", site.address), site.say("")?)
                        .unwrap()
                        .0;
                assert_echoes(&mut socket, "hello");
                assert_echoes(&mut socket, &"x".repeat(1 << 20));
                Ok(())
            },
        )
    };
    Builder::new().tokio(tokio.handle().clone()).run(test).unwrap().unwrap();
}
