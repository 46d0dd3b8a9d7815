use turnwise::http::StatusCode;
use turnwise::{sleep, time};

use super::*;

const GET: &str = "GET / HTTP/1.1\nHost: h\n\n";
const HTTP2_PREFACE: &str = "PRI * HTTP/2.0\n\nSM\n\n\0\0\0\x04\0\0\0\0\0";

fn count(request: Request<Body>) -> io::Result<Response<Body>> {
    ok(io::copy(&mut request.into_body(), &mut io::sink())?.to_string())
}

/// All that comes, and after how many whole seconds it ends.
fn rest_of(mut stream: &TcpStream) -> io::Result<(String, u64)> {
    let (start, mut bytes) = (time::now(), Vec::new());
    stream.read_to_end(&mut bytes)?;
    Ok((String::from_utf8_lossy(&bytes).into(), (time::now() - start).as_secs()))
}

#[test]
fn a_head_past_the_limit_or_out_of_form_is_refused() {
    in_run(|| {
        beside(
            |server| Server::new(server).max_header_size(2000).serve(count),
            |site| {
                for client in clients() {
                    let status = |size| {
                        client
                            .send(
                                Request::get(site.url("/"))
                                    .header("x", "x".repeat(size))
                                    .body(())
                                    .unwrap(),
                            )
                            .map(|it| it.status())
                    };
                    assert_eq!(
                        [status(1500)?, status(2100)?],
                        [StatusCode::OK, StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE]
                    );
                }
                let endless = format!("GET / HTTP/1.1\nX: {}", "x".repeat(5 << 20));
                assert_has(rest_of(&site.say(&endless)?)?.0, "HTTP/1.1 431");
                for odd in ["Spaced : x", "Folded: a\n b", "Content-Length: 1\nContent-Length: 2"] {
                    assert_has(
                        rest_of(&site.say(&format!("POST / HTTP/1.1\nHost: h\n{odd}\n\n"))?)?.0,
                        "HTTP/1.1 400",
                    );
                }
                Ok(())
            },
        )
    });
}

#[test]
fn a_head_gets_ten_seconds_however_it_trickles() {
    in_virtual_run(|| {
        with_handler(count, |site| {
            assert_eq!(rest_of(&site.say("")?)?, (String::new(), 10));
            assert_eq!(rest_of(&site.say(HTTP2_PREFACE)?)?.1, 11);
            for (earlier, pause) in [("", 0), (GET, 1), (GET, 30)] {
                let stream = site.say(earlier)?;
                sleep(seconds(pause))?;
                let (heard, after) = scope(|scope| {
                    scope.spawn(|| {
                        b"GET /sloooooooooooow".iter().try_for_each(|&byte| {
                            (&stream).write_all(&[byte]).and_then(|()| sleep(SECOND))
                        })
                    });
                    (rest_of(&stream), scope.cancel()).0
                })?;
                assert!(heard.contains("HTTP/1.1 408") && after == 10, "{heard} after {after}");
            }
            Ok(())
        })
    });
}

#[test]
fn a_close_waits_only_for_a_client_that_may_send_more() {
    let last = "GET / HTTP/1.1\nHost: h\nConnection: close\n\n";
    let cases = [
        (last, 0),
        ("GET / HTTP/1.0\n\n", 0),
        (&format!("{GET}{last}"), 0),
        (&format!("{last}{GET}"), 1),
        ("GET /close HTTP/1.1\nHost: h\n\n", 1),
        ("GET / HTTP/1.1\nHost: h\nConnection: close\nContent-Length: 1\n\nx", 1),
        ("POST / HTTP/1.1\nHost: h\nConnection: close\nContent-Length: 0\n\n", 1),
    ];
    for size in [0, 1, 8000, 20_000] {
        let handler = |request: Request<Body>| {
            let mut response = Response::builder();
            if request.uri() == "/close" {
                response = response.header("connection", "close");
            }
            Ok(response.body(Body::from(vec![b'x'; size])).unwrap())
        };
        let test = |site: &Site| {
            for (request, wait) in cases {
                // The next client is served once the server has let go of this one.
                let first = site.say(request)?;
                let (heard, _) = rest_of(&first)?;
                assert!(heard.ends_with(&format!("\r\n{}", "x".repeat(size))), "{request}");
                assert_eq!(rest_of(&site.say(last)?)?.1, wait, "{request}");
            }
            Ok(())
        };
        in_virtual_run(|| beside(|it| Server::new(it.max_connections(1)).serve(handler), test));
    }
}

#[test]
fn a_connection_is_closed_when_only_its_client_is_awaited() {
    let handler = |request: Request<Body>| match request.uri().path() {
        "/slow" => sleep(HOUR).and_then(|()| ok("done")),
        _ => count(request),
    };
    in_virtual_run(|| {
        beside(
            |server| Server::new(server).idle_timeout(seconds(80)).serve(handler),
            |site| {
                assert!((80..=90).contains(&rest_of(&site.say(GET)?)?.1));
                let (heard, after) =
                    rest_of(&site.say("POST / HTTP/1.1\nHost: h\nContent-Length: 9\n\nshort")?)?;
                assert!(heard.contains("HTTP/1.1 408") && after == 80, "{heard} after {after}");

                let mut busy = BufReader::new(site.say("")?);
                for _ in 0..100 {
                    busy.get_mut().write_all(b"HEAD / HTTP/1.1\r\nHost: h\r\n\r\n")?;
                    assert_has(read_head(&mut busy), "200 OK");
                    sleep(seconds(3))?;
                }
                assert!((77..=87).contains(&rest_of(busy.get_ref())?.1));

                for client in
                    [builder(), builder().only_http2()].map(|it| it.idle_timeout(10 * HOUR).build())
                {
                    assert_eq!(text(client.get(&site.url("/slow")))?, "done");
                    sleep(seconds(91))?;
                    // Only the listener is left.
                    assert_eq!(turnwise::inspect::stats().descriptor_waits, 1);
                }
                Ok(())
            },
        )
    });
}

#[test]
fn a_client_that_reads_nothing_loses_its_connection() {
    for client in clients() {
        let dropped = Latch::new();
        let handler = |_| ok(Body::from_reader(Endless(Arc::default(), dropped.clone())));
        in_run(|| {
            beside(
                |server| Server::new(server).idle_timeout(100 * MILLISECOND).serve(handler),
                |site| {
                    let response = client.get(&site.url("/"));
                    dropped.wait()?;
                    assert_fails(text(response), Step::ResponseBody, "cannot read");
                    Ok(())
                },
            )
        });
    }
}

#[test]
fn a_stream_past_the_limit_is_refused() {
    let never = |_| sleep(HOUR).and_then(|()| ok(""));
    in_run(|| {
        beside(
            |server| Server::new(server).max_streams(2).serve(never),
            |site| {
                let mut stream = site.say(HTTP2_PREFACE)?;
                for id in [1, 3, 5] {
                    // HEADERS for `GET /`, from HPACK's static table.
                    stream.write_all(&[0, 0, 3, 1, 5, 0, 0, 0, id, 0x82, 0x86, 0x84])?;
                }
                loop {
                    let mut head = [0; 9];
                    stream.read_exact(&mut head)?;
                    let mut payload = vec![0; head[2].into()];
                    stream.read_exact(&mut payload)?;
                    let (reset, refused) = (3, [0, 0, 0, 7]);
                    if head[3] == reset {
                        assert_eq!((head[8], &*payload), (5, &refused[..]));
                        return Ok(());
                    }
                }
            },
        )
    });
}

#[test]
fn a_limit_of_zero_is_an_error() {
    let server = Server::new(net::Server::new(TcpListener::bind("127.0.0.1:0").unwrap()));
    assert_kind(server.max_streams(0).serve(count), io::ErrorKind::InvalidInput);
}

#[test]
fn a_body_that_is_passed_on_may_stall_no_longer_than_one_that_is_read() {
    in_virtual_run(|| {
        with_handler(
            |request| ok(request.into_body()),
            |site| {
                assert_eq!(
                    rest_of(&site.say("POST / HTTP/1.1\nHost: h\nContent-Length: 9\n\nshort")?)?.1,
                    75
                );
                Ok(())
            },
        )
    });
}

#[test]
fn a_request_needs_one_valid_host_and_a_known_coding() {
    let host = |request: Request<Body>| ok(format!("<{:?}>", request.headers().get("host")));
    in_run(|| {
        with_handler(host, |site| {
            for (head, answer) in [
                ("GET / HTTP/1.1", "400"),
                ("GET / HTTP/1.1\nHost: a\nHost: b", "400"),
                ("GET / HTTP/1.1\nHost: a/b", "400"),
                ("GET / HTTP/1.1\nHost: me@a", "400"),
                ("GET / HTTP/1.0", "<None>"),
                ("GET / HTTP/1.1\nHost: [::1]:8", "<Some(\"[::1]:8\")>"),
                ("GET http://a/ HTTP/1.1\nHost: b", "<Some(\"a\")>"),
                ("POST / HTTP/1.1\nHost: h\nTransfer-Encoding: gzip, chunked", "501"),
            ] {
                assert_has(
                    rest_of(&site.say(&format!("{head}\nConnection: close\n\n"))?)?.0,
                    answer,
                );
            }
            Ok(())
        })
    });
}
