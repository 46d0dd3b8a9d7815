//! The waits of HTTP that can be repeated. A request that is given up is over, and has its rules in `http/`.

use std::cell::RefCell;
use std::io::{self, Read, Write};

use turnwise::http::{Body, Client, Request, Response, Upgraded};
use turnwise::net::{TcpListener, TcpStream};
use turnwise::{scope, yield_now};

use super::{Style, Wait, keeps_the_contract};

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

/// The connection's daemon needs a turn to end.
fn then_settle(outcome: io::Result<()>) -> io::Result<()> {
    crate::support::settle();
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
