//! The client against HTTP/2 servers that follow a script.

use std::cell::Cell;
use std::io::ErrorKind;

use turnwise::http::Method;
use turnwise::{sleep, time, try_map};

use super::frames::*;
use super::*;

const WINDOW: u32 = 65535;

/// Answers each request, on whatever connection, with what `reply` makes of its number and its stream. An empty reply
/// closes the connection. Returns the numbers of the connections that the requests came on.
fn answering(
    reply: impl Fn(usize, u32) -> Vec<u8>,
    test: impl FnOnce(&Client, &str) -> io::Result<()>,
) -> String {
    let seen = RefCell::new(String::new());
    let talk = |number: usize, stream| {
        let peer = Peer::server(stream, WINDOW)?;
        loop {
            let stream = peer.next_of(HEADERS)?.stream;
            let reply = reply(seen.borrow().len(), stream);
            *seen.borrow_mut() += &number.to_string();
            if reply.is_empty() {
                return Ok(());
            }
            peer.send(&reply)?;
        }
    };
    in_run(|| with_raw_server(talk, |site| test(&builder().only_http2().build(), &site.url("/"))));
    seen.take()
}

#[test]
fn a_connection_that_breaks_in_a_body_is_reported_as_broken() {
    let talk = |_, stream| {
        let peer = Peer::server(stream, WINDOW)?;
        peer.next_of(HEADERS)?;
        peer.send(&[response(1, false, "200"), frame(DATA, 0, 1, b"half")].concat())?;
        peer.0.shutdown(std::net::Shutdown::Write).and_then(|()| hang())
    };
    in_run(|| {
        with_raw_server(talk, |site| {
            let error = text(builder().only_http2().build().get(&site.url("/"))).unwrap_err();
            assert!(
                [ErrorKind::BrokenPipe, ErrorKind::ConnectionReset].contains(&error.kind()),
                "{error:?}"
            );
            Ok(())
        })
    });
}

#[test]
fn a_request_that_was_not_taken_is_sent_again_once_for_each_cause() {
    let reply = |number, stream| match number {
        0 => go_away(0),
        1 => reset_frame(stream, REFUSED_STREAM),
        _ => response(stream, true, "200"),
    };
    let succeeds = |client: &Client, url: &str| text(client.send(post(url, ""))).map(drop);
    assert_eq!(answering(reply, succeeds), "011");
    let fails = |client: &Client, url: &str| {
        assert_fails(client.get(url), Step::Response, "HTTP/2");
        Ok(())
    };
    assert_eq!(answering(|_, _| go_away(0), fails), "01");
    assert_eq!(answering(|_, stream| reset_frame(stream, REFUSED_STREAM), fails), "00");
}

#[test]
fn a_stream_that_is_reset_is_not_sent_again_and_its_connection_goes_on() {
    let reply = |number, stream| match number {
        1 => reset_frame(stream, INTERNAL_ERROR),
        _ => response(stream, true, "200"),
    };
    let seen = answering(reply, |client, url| {
        text(client.get(url))?;
        assert_fails(
            client.send(Client::request(Method::DELETE, url)?),
            Step::Response,
            "internal error",
        );
        text(client.get(url)).map(drop)
    });
    assert_eq!(seen, "000");
}

#[test]
fn only_an_idempotent_request_is_sent_again_when_a_kept_connection_dies() {
    let reply =
        |number, stream| if number % 2 == 0 { response(stream, true, "200") } else { Vec::new() };
    let seen = answering(reply, |client, url| {
        text(client.get(url)).and_then(|_| text(client.get(url)))?;
        assert_fails(client.send(post(url, "")), Step::Response, "no response");
        Ok(())
    });
    assert_eq!(seen, "0011");
}

#[test]
fn endless_interim_responses_are_cut_off() {
    let seen = answering(
        |_, stream| response(stream, false, "103").repeat(500),
        |client, url| {
            assert_fails(client.get(url), Step::Response, "more than 100 interim");
            Ok(())
        },
    );
    assert_eq!(seen, "0");
}

#[test]
fn files_get_through_a_server_that_takes_three_requests_on_each_connection() {
    let (taken, length) = (Cell::new(0), 100_000);
    let talk = |_, stream| {
        let (peer, mut counts) = (Peer::server(stream, 1 << 20)?, [0; 3]);
        loop {
            let next = peer.until(|frame| frame.kind <= HEADERS && frame.stream <= 5)?;
            let count = &mut counts[next.stream as usize / 2];
            if next.kind == DATA {
                *count += next.payload.len();
            } else if next.stream == 5 {
                peer.send(&go_away(5))?;
            }
            if next.ends_stream() {
                assert_eq!(*count, length);
                taken.update(|taken| taken + 1);
                peer.send(&response(next.stream, true, "201"))?;
            }
        }
    };
    in_run(|| {
        with_raw_server(talk, |site| {
            let client = builder().only_http2().build();
            try_map(0..60, 20, |_| text(client.send(post(&site.url("/"), file_of(length)?.0))))
        })
        .map(drop)
    });
    assert_eq!(taken.get(), 60);
}

#[test]
fn uploads_that_time_out_on_a_server_that_reads_nothing_leave_nothing_behind() {
    let talk = |_, stream| Peer::server(stream, 1 << 30).and_then(|_peer| hang());
    in_virtual_run(|| {
        with_raw_server(talk, |site| {
            let client = builder().only_http2().build();
            for _ in 0..20 {
                let dropped = Latch::new();
                let body = Body::from_reader(Endless(Arc::default(), dropped.clone()));
                assert_kind(
                    timeout(seconds(3), || client.send(post(&site.url("/"), body))),
                    ErrorKind::TimedOut,
                );
                timeout(SECOND, || dropped.wait())?;
            }
            sleep(seconds(2))?;
            // The test, the listener and the server's connections.
            assert_eq!((tasks(), turnwise::inspect::stats().descriptor_waits), (22, 1));
            Ok(())
        })
    });
}

#[test]
fn a_connection_that_answers_no_ping_after_a_timeout_is_replaced_within_a_second() {
    let talk = |number, stream| {
        let peer = Peer::server(stream, WINDOW)?;
        let stream = peer.next_of(HEADERS)?.stream;
        if number > 0 {
            peer.send(&response(stream, true, "200"))?;
        }
        hang()
    };
    in_virtual_run(|| {
        with_raw_server(talk, |site| {
            let (client, start) = (builder().only_http2().build(), time::now());
            assert_kind(timeout(SECOND, || client.get(&site.url("/"))), ErrorKind::TimedOut);
            text(client.get(&site.url("/"))).map(|_| assert_eq!(time::now() - start, seconds(2)))
        })
    });
}

#[test]
fn an_idle_connection_that_has_ended_while_the_thread_was_busy_is_not_used() {
    let first = RefCell::new(None);
    let talk = |_, stream| {
        let peer = Peer::server(stream, WINDOW)?;
        let stream = peer.until(Frame::ends_stream)?.stream;
        peer.send(&response(stream, true, "200"))?;
        first.replace(Some(peer));
        Ok(())
    };
    in_run(|| {
        with_raw_server(talk, |site| {
            let client = builder().only_http2().build();
            text(client.get(&site.url("/")))?;
            drop(first.take());
            std::thread::sleep(50 * MILLISECOND);
            text(client.send(post(&site.url("/"), Body::from_reader(&b"once"[..])))).map(drop)
        })
    });
}

#[test]
fn a_complete_response_stands_when_the_server_needs_no_more_of_the_upload() {
    for (reason, stands) in [(0, true), (CANCEL, false)] {
        let reply =
            |_, stream| [response(stream, true, "200"), reset_frame(stream, reason)].concat();
        answering(reply, |client, url| {
            assert_eq!(text(client.send(post(url, vec![0; 1 << 20]))).is_ok(), stands);
            Ok(())
        });
    }
}

#[test]
fn a_refusal_that_waits_for_the_rest_of_the_upload_does_not_hang() {
    for (length, expected) in
        [(("content-length", "2"), Ok("no")), (("x", "y"), Err(ErrorKind::TimedOut))]
    {
        let talk = |_, stream| {
            let peer = Peer::server(stream, WINDOW)?;
            peer.next_of(HEADERS)?;
            peer.send(
                &[head(1, false, &[(":status", "403"), length]), frame(DATA, 0, 1, b"no")].concat(),
            )?;
            peer.until(Frame::ends_stream).map(drop)
        };
        in_virtual_run(|| {
            with_raw_server(talk, |site| {
                let sent =
                    builder().only_http2().build().send(post(&site.url("/"), vec![0; 1 << 20]));
                assert_eq!(text(sent).as_deref().map_err(io::Error::kind), expected);
                Ok(())
            })
        });
    }
}

#[test]
fn a_tunnel_that_is_dropped_ends_although_its_server_takes_nothing() {
    let talk = |_, stream| {
        let peer = Peer::server(stream, 0)?;
        peer.next_of(HEADERS)?;
        peer.send(&response(1, false, "200")).and_then(|()| hang())
    };
    in_virtual_run(|| {
        with_raw_server(talk, |site| {
            let request = Client::request(Method::CONNECT, &site.url(""))?;
            let response = builder().only_http2().build().send(request)?;
            turnwise::http::Upgraded::from_response(response)?.write_all(b"stuck")?;
            sleep(seconds(61))?;
            // The test, the listener and the server's connection.
            assert_eq!(tasks(), 3);
            Ok(())
        })
    });
}
