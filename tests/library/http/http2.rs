//! The client against an HTTP/2 server that follows a script.

use std::io::ErrorKind;

use super::*;

const HEADERS: u8 = 1;

fn frame(kind: u8, flags: u8, stream: u8, payload: &[u8]) -> Vec<u8> {
    [&[0, 0, payload.len() as u8, kind, flags, 0, 0, 0, stream], payload].concat()
}

/// The head of a 200, from HPACK's static table.
fn success(stream: u8, ends: bool) -> Vec<u8> {
    frame(HEADERS, 4 | u8::from(ends), stream, &[0x88])
}

fn go_away() -> Vec<u8> {
    frame(7, 0, 0, &[0; 8])
}

/// Answers the first request of each connection with the next of `replies`, and closes its side.
fn scripted2(
    replies: Vec<Vec<u8>>,
    test: impl FnOnce(&Client, &str) -> io::Result<()>,
) -> io::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}/", listener.local_addr()?);
    let serve = || {
        let mut streams = Vec::new();
        for reply in replies {
            let (mut stream, mut head) = (listener.accept()?.0, [0; 9]);
            stream.write_all(&frame(4, 0, 0, &[]))?;
            stream.read_exact(&mut [0; 24])?;
            while head[3] != HEADERS {
                stream.read_exact(&mut head)?;
                stream.read_exact(&mut vec![0; head[2].into()])?;
            }
            stream.write_all(&reply)?;
            stream.shutdown(std::net::Shutdown::Write)?;
            streams.push(stream);
        }
        io::Result::Ok(streams)
    };
    scope(|scope| {
        let server = scope.spawn(serve);
        test(&builder().only_http2().build(), &url).inspect_err(|_| scope.cancel())?;
        server.join()?.map(drop)
    })
}

#[test]
fn a_connection_that_breaks_in_a_body_is_reported_as_broken() {
    let half = [success(1, false), frame(0, 0, 1, b"half")].concat();
    in_run(|| {
        scripted2(vec![half], |client, url| {
            let error = text(client.get(url)).unwrap_err();
            assert!(
                [ErrorKind::BrokenPipe, ErrorKind::ConnectionReset].contains(&error.kind()),
                "{error:?}"
            );
            Ok(())
        })
    });
}

#[test]
fn a_request_that_was_not_taken_is_sent_again_but_not_for_ever() {
    let refusal = [frame(3, 0, 1, &[0, 0, 0, 7]), go_away()].concat();
    in_run(|| {
        scripted2(vec![go_away(), refusal, success(1, true)], |client, url| {
            client.send(post(url, "")).map(|response| assert_eq!(response.status(), 200))
        })
    });
    in_run(|| {
        scripted2(vec![go_away(); 9], |client, url| {
            assert_fails(client.get(url), Step::Response, "HTTP/2");
            Ok(())
        })
    });
}
