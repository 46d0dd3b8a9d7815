//! The waits of HTTP that can be repeated. A request that is given up is over, and has its rules in `http/`.

use std::cell::RefCell;
use std::io::{self, Read, Write};

use turnwise::http::{Body, Client, Request, Response, Upgraded, WebSocket};
use turnwise::net::{TcpListener, TcpStream};
use turnwise::sync::shared::Latch;
use turnwise::{channel, scope, timeout, yield_now};

use super::{Style, Wait, Winner, keeps_the_contract};
use crate::support::MILLISECOND;

/// The response to a request that has been answered with `head`, and the server's end.
fn answered_with(head: &str) -> io::Result<(Response<Body>, TcpStream)> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let request =
        Request::get(format!("http://{}/", listener.local_addr()?)).header("upgrade", "other");
    scope(|scope| {
        let response =
            scope.spawn(|| Client::builder().no_proxy().build().send(request.body(()).unwrap()));
        let (mut stream, _) = listener.accept()?;
        assert_ne!(stream.read(&mut [0; 1000])?, 0);
        stream.set_nodelay(true)?;
        stream.write_all(head.as_bytes())?;
        Ok((response.join()??, stream))
    })
}

/// The connection's daemon needs a turn to end, and a WebSocket's must first hear of its peer's end.
fn then_settle(outcome: io::Result<()>) -> io::Result<()> {
    crate::support::eventually(|| turnwise::inspect::stats().tasks == 1);
    outcome
}

#[test]
fn read_a_body() {
    keeps_the_contract(|case| {
        then_settle(answered_with("HTTP/1.1 200 OK\r\n\r\n").and_then(|(response, stream)| {
            let body = RefCell::new(response.into_body());
            let wait = || body.borrow_mut().read(&mut [0; 8]).map(|count| assert_ne!(count, 0));
            let fire = || assert_eq!(stream.try_write(b"x").unwrap(), 1);
            case(&Wait { other: Some(&yield_now), ..Wait::new(Style::Hints, &wait, &fire) })
        }))
    });
}

#[test]
fn read_after_an_upgrade() {
    keeps_the_contract(|case| {
        then_settle(answered_with("HTTP/1.1 101 Other\r\n\r\n").and_then(|(response, stream)| {
            let upgraded = Upgraded::from_response(response)?;
            let wait = || (&upgraded).read(&mut [0; 8]).map(|count| assert_ne!(count, 0));
            case(&Wait::new(Style::Hints, &wait, &|| {
                assert_eq!(stream.try_write(b"x").unwrap(), 1)
            }))
        }))
    });
}

/// A client's socket, and the server's end.
fn websocket() -> io::Result<(WebSocket, TcpStream)> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("ws://{}/", listener.local_addr()?);
    scope(|scope| {
        let socket = scope.spawn(|| Client::builder().no_proxy().build().websocket(&url));
        let stream = tungstenite::accept(listener.accept()?.0).unwrap().into_inner();
        stream.set_nodelay(true)?;
        Ok((socket.join()??, stream))
    })
}

/// Runs `work` beside a peer that answers pings, as the cases wait for hours.
fn with_pongs(stream: &TcpStream, work: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let role = tungstenite::protocol::Role::Server;
    scope(|scope| {
        let mut peer = tungstenite::WebSocket::from_raw_socket(stream, role, None);
        scope.spawn(move || while peer.read().is_ok() {});
        let outcome = work();
        scope.cancel();
        outcome
    })
}

#[test]
fn receive_from_a_websocket() {
    keeps_the_contract(|case| {
        then_settle(websocket().and_then(|(socket, stream)| {
            let wait = || socket.recv().map(|message| assert_eq!(message, Some("x".into())));
            let fire = || assert_eq!(stream.try_write(b"\x81\x01x").unwrap(), 3);
            with_pongs(&stream, || {
                case(&Wait { race: race!(recv(socket)), ..Wait::new(Style::Hints, &wait, &fire) })
            })
        }))
    });
}

/// Fills the socket with a message whose sender has given up. The peer takes it once `fire` has been called.
#[test]
fn send_on_a_websocket() {
    keeps_the_contract(|case| {
        then_settle(websocket().and_then(|(socket, stream)| {
            socket2::SockRef::from(&stream).set_recv_buffer_size(64 << 10)?;
            timeout(MILLISECOND, || socket.send(vec![0; 8 << 20]))?;
            let may_read = Latch::new();
            scope(|scope| {
                scope.spawn(|| {
                    may_read.wait().and_then(|()| with_pongs(&stream, || Latch::new().wait()))
                });
                let outcome =
                    case(&Wait::new(Style::Lasts, &|| socket.send("x"), &|| may_read.set()));
                scope.cancel();
                outcome
            })
        }))
    });
}

#[test]
fn read_a_written_body() {
    keeps_the_contract(|case| {
        let (sender, receiver) = channel::shared::unbounded();
        let write =
            move |out: &mut dyn Write| receiver.iter().try_for_each(|it| out.write_all(&[it?]));
        let body = RefCell::new(Body::from_writer(write));
        let wait = || body.borrow_mut().read(&mut [0; 8]).map(|count| assert_ne!(count, 0));
        let fire = || sender.try_send(0).unwrap();
        let outcome =
            case(&Wait { other: Some(&yield_now), ..Wait::new(Style::Hints, &wait, &fire) });
        drop(body);
        then_settle(outcome)
    });
}
