//! The server against HTTP/2 clients that follow a script.

use std::sync::atomic::AtomicUsize;

use turnwise::sync::shared::Semaphore;
use turnwise::{shield, sleep, time, try_map};

use super::frames::*;
use super::*;

const WINDOW: u32 = 65535;

fn handler(request: Request<Body>) -> io::Result<Response<Body>> {
    match request.uri().path() {
        "/endless" => ok(Body::from_reader(io::repeat(0))),
        "/large" => ok(Body::from_sized_reader(io::repeat(0), 16 << 20)),
        "/late" => sleep(SECOND)
            .and_then(|()| ok(io::read_to_string(request.into_body())?.len().to_string())),
        "/unread" => ok("no"),
        _ => ok(io::read_to_string(request.into_body())? + "!"),
    }
}

#[test]
fn a_preface_may_be_split_anywhere() {
    in_virtual_run(|| {
        with_handler(handler, |site| {
            for cut in 1..6 {
                let peer = Peer(site.say("")?);
                peer.send(&PREFACE[..cut])?;
                sleep(SECOND)?;
                peer.send(
                    &[&PREFACE[cut..], &frame(SETTINGS, 0, 0, &[]), &request(1, "GET", "/", &[])]
                        .concat(),
                )?;
                assert_eq!(peer.body_of(1)?, b"!");
            }
            let mut stream = BufReader::new(site.say("P")?);
            sleep(SECOND)?;
            say(stream.get_ref(), "UT / HTTP/1.1\nHost: h\n\n")?;
            assert_has(read_head(&mut stream), "200 OK");
            Ok(())
        })
    });
}

#[test]
fn a_response_that_may_have_no_body_is_its_head_alone() {
    let handler = |request: Request<Body>| {
        Ok(Response::builder().status(&request.uri().path()[1..]).body("body".into()).unwrap())
    };
    in_run(|| {
        with_handler(handler, |site| {
            let peer = Peer::client(site, WINDOW)?;
            for (stream, method, path) in
                [(1, "HEAD", "/200"), (3, "GET", "/204"), (5, "GET", "/205"), (7, "GET", "/304")]
            {
                peer.send(&request(stream, method, path, &[]))?;
                assert!(peer.next_of(HEADERS)?.ends_stream(), "{method} {path}");
            }
            Ok(())
        })
    });
}

#[test]
fn a_client_that_expects_it_is_told_to_continue_once_the_body_is_wanted() {
    in_run(|| {
        with_handler(handler, |site| {
            let (peer, expects) = (Peer::client(site, WINDOW)?, [("expect", "100-continue")]);
            peer.send(&request(1, "POST", "/", &expects))?;
            assert_ne!(peer.next_of(HEADERS)?.payload[0], OK);
            peer.send(&frame(DATA, END, 1, b"hi"))?;
            assert_eq!(peer.body_of(1)?, b"hi!");
            peer.send(&request(3, "POST", "/unread", &expects))?;
            assert_eq!(peer.next_of(HEADERS)?.payload[0], OK);
            Ok(())
        })
    });
}

#[test]
fn a_host_that_contradicts_the_authority_is_refused() {
    in_run(|| {
        with_handler(handler, |site| {
            let (peer, bad_request) = (Peer::client(site, WINDOW)?, 0x8c);
            for (stream, host, expected) in [(1, "H", OK), (3, "other", bad_request)] {
                peer.send(&request(stream, "GET", "/", &[("host", host)]))?;
                assert_eq!(peer.next_of(HEADERS)?.payload[0], expected);
            }
            Ok(())
        })
    });
}

#[test]
fn uploads_that_wait_for_a_permit_hold_up_no_other() {
    let permits = Semaphore::new(2);
    let handler = |request: Request<Body>| {
        let _permit = permits.acquire()?;
        ok(io::copy(&mut request.into_body(), &mut io::sink())?.to_string())
    };
    in_run(|| {
        with_handler(handler, |site| {
            let (client, body) =
                (builder().only_http2().build(), turnwise::http::Bytes::from(vec![0; 2 << 20]));
            let counts =
                try_map(0..40, 40, |_| text(client.send(post(&site.url("/"), body.clone()))))?;
            assert_eq!(counts, ["2097152"; 40]);
            Ok(())
        })
    });
}

#[test]
fn uploads_in_tiny_frames_wait_whole_for_handlers_that_start_late() {
    in_virtual_run(|| {
        with_handler(handler, |site| {
            let (peer, streams) = (Peer::client(site, WINDOW)?, [1, 3, 5, 7]);
            for stream in streams {
                let data = frame(DATA, 0, stream, b"x").repeat(16_000);
                peer.send(&[request(stream, "POST", "/late", &[]), data].concat())?;
            }
            for stream in streams {
                peer.send(&frame(DATA, END, stream, b""))?;
                assert_eq!(peer.body_of(stream)?, b"16000");
            }
            Ok(())
        })
    });
}

#[test]
fn many_cancelled_streams_harm_no_other_but_a_flood_ends_the_connection() {
    let burst = |opened: u32, cancelled: u32| {
        let open_and_reset = |number| {
            let reset =
                if number < cancelled { reset_frame(2 * number + 1, CANCEL) } else { Vec::new() };
            [frame(HEADERS, 5, 2 * number + 1, &[0x82, 0x86, 0x84]), reset].concat()
        };
        Vec::from_iter((0..opened).flat_map(open_and_reset))
    };
    in_run(|| {
        with_handler(handler, |site| {
            let (peer, mut answered) = (Peer::client(site, WINDOW)?, 0);
            peer.send(&burst(200, 30))?;
            while answered < 170 {
                let end = peer.until(|frame| frame.ends_stream() || frame.kind == GO_AWAY)?;
                assert_eq!(end.kind, DATA);
                answered += u32::from(end.stream > 60);
            }
            let peer = Peer::client(site, WINDOW)?;
            peer.send(&burst(2000, 2000))?;
            assert_eq!(peer.next_of(GO_AWAY)?.reason(), ENHANCE_YOUR_CALM);
            Ok(())
        })
    });
}

#[test]
fn handlers_that_outlast_their_streams_count_against_the_limit() {
    let (running, most) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let handler = |request: Request<Body>| {
        most.fetch_max(running.fetch_add(1, Relaxed) + 1, Relaxed);
        if request.uri() != "/last" {
            let _ = hang();
            shield(|| sleep(seconds(30)))?;
        }
        running.fetch_sub(1, Relaxed);
        ok("done")
    };
    in_virtual_run(|| {
        beside(
            |server| Server::new(server).max_streams(10).serve(handler),
            |site| {
                let peer = Peer::client(site, WINDOW)?;
                for stream in (1..400).step_by(2) {
                    peer.send(&request(stream, "GET", "/", &[]))?;
                    sleep(MILLISECOND)?;
                    peer.send(&reset_frame(stream, CANCEL))?;
                }
                peer.send(&request(401, "GET", "/last", &[]))?;
                assert_eq!(peer.body_of(401)?, b"done");
                Ok(())
            },
        )
    });
    assert_eq!(most.load(Relaxed), 10);
}

#[cfg(target_os = "linux")]
#[test]
fn two_hundred_streams_that_are_not_read_take_little_memory() {
    isolated(|| {
        in_virtual_run(|| {
            with_handler(handler, |site| {
                for window in [WINDOW, 1 << 30] {
                    let (peer, before) = (Peer::client(site, window)?, status("RssAnon"));
                    for stream in (1..400).step_by(2) {
                        peer.send(&request(stream, "GET", "/large", &[]))?;
                    }
                    sleep(SECOND)?;
                    assert!(tasks() > 400);
                    let growth = status("RssAnon").saturating_sub(before);
                    assert!(growth < 19_000, "{growth} KiB");
                    reset(peer.0)?;
                    sleep(SECOND)?;
                }
                Ok(())
            })
        })
    });
}

#[test]
fn a_stream_that_is_never_read_is_reset_beside_a_busy_one() {
    in_virtual_run(|| {
        with_handler(handler, |site| {
            let (peer, start) = (Peer::client(site, 1000)?, time::now());
            peer.send(
                &[request(1, "GET", "/endless", &[]), request(3, "GET", "/endless", &[])].concat(),
            )?;
            let mut resets = Vec::new();
            while time::now() - start < seconds(300) {
                let next = peer.until(|frame| {
                    frame.kind == RESET || (frame.kind, frame.stream) == (DATA, 3)
                })?;
                if next.kind == RESET {
                    resets.push((next.stream, (time::now() - start).as_secs()));
                } else {
                    sleep(SECOND)?;
                    peer.send(&window_update(3, 1000))?;
                }
            }
            assert!(matches!(resets[..], [(1, 75..=94)]), "{resets:?}");
            Ok(())
        })
    });
}

#[test]
fn pings_do_not_keep_a_connection_open() {
    in_virtual_run(|| {
        with_handler(handler, |site| {
            let (peer, start) = (Peer::client(site, WINDOW)?, time::now());
            peer.send(&request(1, "GET", "/", &[]))?;
            let ping = || -> io::Result<()> {
                for _ in 0..200 {
                    peer.send(&frame(PING, 0, 0, &[0; 8]).repeat(4))?;
                    (0..4).try_for_each(|_| {
                        peer.until(|it| (it.kind, it.flags) == (PING, END)).map(drop)
                    })?;
                    sleep(SECOND)?;
                }
                Ok(())
            };
            assert!(ping().is_err());
            assert!((75..=87).contains(&(time::now() - start).as_secs()));
            Ok(())
        })
    });
}

#[test]
fn an_idle_client_that_answers_no_ping_holds_a_stop_for_a_second() {
    for path in ["/", "/large"] {
        in_virtual_run(|| {
            let (_peer, stopped) = beside(
                |server| Server::new(server.grace(HOUR)).serve(handler),
                |site| {
                    let peer = Peer::client(site, 1 << 30)?;
                    peer.send(&request(1, "GET", path, &[]))?;
                    peer.body_of(1).map(|_| (peer, time::now()))
                },
            )?;
            assert_eq!(time::now() - stopped, SECOND);
            Ok(())
        });
    }
}

#[cfg(target_os = "linux")] // Not every system tells what waits in a socket.
#[test]
fn a_slow_download_ends_whole_even_across_a_stop_with_a_long_grace() {
    for (stops, bytes_a_second) in [(false, 8 << 10), (true, 512 << 10)] {
        in_virtual_run(|| {
            beside(
                |server| Server::new(server.grace(HOUR)).serve(handler),
                |site| {
                    let (peer, mut count) = (Peer::client(site, 1 << 30)?, 0);
                    // Minutes of reading are then left when the server has sent all.
                    socket2::SockRef::from(&peer.0).set_recv_buffer_size(2 << 20)?;
                    peer.send(&request(1, "GET", "/large", &[]))?;
                    while count < 16 << 20 {
                        let length = peer.next_of(DATA)?.payload.len() as u32;
                        if stops {
                            site.stop.set();
                        }
                        sleep(SECOND * length / bytes_a_second)?;
                        peer.send(&window_update(1, length))?;
                        count += length;
                    }
                    Ok(())
                },
            )
        });
    }
}

#[test]
fn a_client_that_half_closes_is_answered() {
    in_run(|| {
        with_handler(handler, |site| {
            let peer = Peer::client(site, WINDOW)?;
            peer.next_of(SETTINGS)?;
            peer.send(&request(1, "GET", "/", &[]))?;
            peer.0.shutdown(std::net::Shutdown::Write)?;
            assert_eq!(peer.body_of(1)?, b"!");
            Ok(())
        })
    });
}
