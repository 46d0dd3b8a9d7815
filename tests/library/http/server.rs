use std::collections::HashSet;
use std::sync::Mutex;

use turnwise::http::{StatusCode, Version};
#[cfg(unix)]
use turnwise::net::{UnixListener, UnixStream};
use turnwise::{sleep, time, try_map};

use super::*;

#[test]
fn a_handler_gets_the_request_its_version_and_its_peer() {
    let describe = |request: Request<Body>| {
        let start = format!(
            "{} {} {:?} {}",
            request.method(),
            request.uri().path(),
            request.version(),
            peer_of(&request)
        );
        ok(start + " " + &io::read_to_string(request.into_body())?)
    };
    in_run(|| {
        with_handler(describe, |site| {
            for (client, version) in clients().into_iter().zip([Version::HTTP_11, Version::HTTP_2])
            {
                let heard = text(client.send(post(&site.url("/a"), "text")))?;
                assert!(
                    heard.starts_with(&format!("POST /a {version:?} 127.0.0.1:"))
                        && heard.ends_with(" text"),
                    "{heard}"
                );
            }
            let stream =
                site.say("PUT /1 HTTP/1.1\nHost: h\nContent-Length: 1\n\nxGET /2 HTTP/1.0\n\n")?;
            let (own, heard) = (stream.local_addr()?, io::read_to_string(stream)?);
            assert_has(&heard, &format!("PUT /1 HTTP/1.1 {own} xHTTP/1.0 200"));
            assert!(heard.ends_with(&format!("GET /2 HTTP/1.0 {own} ")), "{heard}");
            Ok(())
        })
    });
}

#[test]
fn a_panic_or_an_error_is_a_logged_500_that_tells_nothing_and_the_connection_goes_on() {
    let errors = isolated(|| {
        let handler = |request: Request<Body>| match request.uri().path() {
            "/panic" => panic!("on purpose"),
            "/error" => Err(io::Error::new(io::ErrorKind::NotFound, "a secret\n")),
            _ => ok(peer_of(&request)),
        };
        in_run(|| {
            with_handler(handler, |site| {
                for client in clients() {
                    let peer = text(client.get(&site.url("/")))?;
                    for path in ["/panic", "/error"] {
                        let response = client.get(&site.url(path))?;
                        assert_eq!(
                            (response.status(), response.body().length()),
                            (StatusCode::INTERNAL_SERVER_ERROR, Some(0))
                        );
                    }
                    assert_eq!(text(client.get(&site.url("/")))?, peer);
                }
                Ok(())
            })
        });
    });
    let counts = ["panicked: \"on purpose\"", "failed: \"a secret\\n\""]
        .map(|it| errors.matches(it).count());
    assert_eq!(counts, [2, 2], "{errors}");
}

#[test]
fn a_handler_is_cancelled_when_its_client_leaves() {
    for client in clients() {
        let naps = Mutex::new(Vec::new());
        let handler = |_| {
            let (start, nap) = (time::now(), sleep(HOUR));
            naps.lock().unwrap().push(time::now() - start);
            nap.and_then(|()| ok(""))
        };
        in_virtual_run(|| {
            with_handler(handler, |site| {
                assert_kind(
                    timeout(SECOND, || client.get(&site.url("/"))),
                    io::ErrorKind::TimedOut,
                );
                sleep(seconds(3))
            })
        });
        let naps = naps.lock().unwrap();
        assert!(
            matches!(naps[..], [nap] if (SECOND..=SECOND + RESET_DELAY).contains(&nap)),
            "{naps:?}"
        );
    }
}

#[test]
fn an_answer_to_a_large_upload_that_was_not_read_reaches_the_client() {
    let refuse = |_| Ok(Response::builder().status(413).body("too much".into()).unwrap());
    in_run(|| {
        with_handler(refuse, |site| {
            let mut stream = site.say("POST / HTTP/1.1\nHost: h\nContent-Length: 10000000\n\n")?;
            stream.write_all(&vec![0; 10_000_000])?;
            assert!(io::read_to_string(stream)?.ends_with("too much"));
            Ok(())
        })
    });
}

#[test]
fn a_stop_answers_open_requests_closes_idle_connections_and_cancels_the_rest_after_the_grace() {
    let nap = |request: Request<Body>| {
        sleep(seconds(request.uri().path()[1..].parse().unwrap())).and_then(|()| ok("done"))
    };
    for (longest, end) in [(3, 3), (60, 6)] {
        in_virtual_run(|| {
            let (start, clients) = (time::now(), clients());
            beside(
                |server| Server::new(server).serve(nap),
                |site| {
                    scope(|scope| {
                        let (idle, silent) =
                            (site.say("GET /0 HTTP/1.1\nHost: h\n\n")?, site.say("")?);
                        let open = site.say("GET /2 HTTP/1.1\nHost: h\n\n")?;
                        let long = clients.each_ref().map(|client| {
                            scope.spawn(move || text(client.get(&site.url(&format!("/{longest}")))))
                        });
                        sleep(SECOND)?;
                        site.stop.set();
                        assert!(
                            io::read_to_string(idle)?.ends_with("done")
                                && io::read_to_string(silent)?.is_empty()
                        );
                        assert!(time::now() - start < seconds(2));
                        let last = io::read_to_string(open)?;
                        assert!(
                            last.contains("connection: close") && last.ends_with("done"),
                            "{last}"
                        );
                        assert_eq!(long.map(|it| it.join().unwrap().is_ok()), [longest == 3; 2]);
                        Ok(())
                    })
                },
            )?;
            assert_eq!((time::now() - start).as_secs(), end);
            Ok(())
        });
    }
}

#[test]
fn handlers_run_on_the_threads_and_within_the_limit_of_the_net_server() {
    let thread = |_| ok(std::thread::current().name().unwrap_or_default());
    in_run(|| {
        beside(
            |server| Server::new(server.threads(2)).serve(thread),
            |site| {
                let clients = Vec::from_iter((0..40).map(|_| builder().build()));
                let names = HashSet::from_iter(try_map(&clients, 40, |client| {
                    text(client.get(&site.url("/")))
                })?);
                assert!(
                    names
                        .is_subset(&HashSet::from(["turnwise-0".to_string(), "turnwise-1".into()])),
                    "{names:?}"
                );
                Ok(())
            },
        )
    });
    in_virtual_run(|| {
        beside(
            |server| Server::new(server.max_connections(1)).serve(thread),
            |site| {
                let (first, mut second) = (site.say("")?, site.say("GET / HTTP/1.1\nHost: h\n\n")?);
                assert_kind(timeout(SECOND, || second.read(&mut [0])), io::ErrorKind::TimedOut);
                drop(first);
                timeout(SECOND, || second.read_exact(&mut [0]))
            },
        )
    });
}

#[cfg(unix)] // Unix sockets are Unix-only.
#[test]
fn it_serves_a_unix_socket() {
    let folder = tempfile::tempdir().unwrap();
    let (path, stop) = (folder.path().join("socket"), Latch::new());
    let server = net::Server::new(UnixListener::bind(&path).unwrap()).stop_on(stop.clone());
    let mut stream = UnixStream::connect(&path).unwrap();
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
    Server::new(server).serve(|_| (stop.set(), ok("hello")).1).unwrap();
    assert!(io::read_to_string(stream).unwrap().ends_with("hello"));
}

#[test]
fn a_request_sees_no_task_local_of_the_one_before_it() {
    turnwise::task_local!(static COUNT: std::cell::Cell<u32> = std::cell::Cell::new(0));
    let count = || COUNT.with(|count| count.replace(count.get() + 1)).to_string();
    let ask_twice = |site: &Site| {
        for client in clients() {
            assert_eq!(text(client.get(&site.url("/")))?, "0");
            assert_eq!(text(client.post(&site.url("/"), "small"))?, "0");
        }
        Ok(())
    };
    in_run(|| with_handler(|_| ok(count()), ask_twice));
    let router = axum::Router::new().fallback(async move || count());
    in_run(|| beside(|server| Server::new(server).serve_service(router), ask_twice));
}

#[test]
fn a_slow_handler_does_not_hold_back_the_rest_of_the_response_before_its_own() {
    let handler = |request: Request<Body>| match request.uri().path() {
        "/large" => ok(vec![0; 32 << 20]),
        _ => hang().and(ok("")),
    };
    in_virtual_run(|| {
        with_handler(handler, |site| {
            let stream = site.say("GET /large HTTP/1.1\nHost: a\n\nGET / HTTP/1.1\nHost: a\n\n")?;
            let read = || io::copy(&mut (&stream).take(32 << 20), &mut io::sink());
            assert_eq!(timeout(seconds(60), read)?, 32 << 20);
            Ok(())
        })
    });
}

/// Only Linux shows a close that lies behind unread input.
#[cfg(target_os = "linux")]
#[test]
fn a_handler_is_cancelled_when_its_client_leaves_behind_further_input() {
    let is_cancelled = Latch::new();
    let handler = |_| hang().inspect_err(|_| is_cancelled.set()).and(ok(""));
    in_virtual_run(|| {
        with_handler(handler, |site| {
            let stream = site.say("GET / HTTP/1.1\nHost: a\n\n")?;
            turnwise::sleep(SECOND)?;
            say(&stream, &"GET / HTTP/1.1\nHost: a\n\n".repeat(300))?;
            drop(stream);
            timeout(seconds(5), || is_cancelled.wait())
        })
    });
}
