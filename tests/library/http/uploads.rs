//! An exchange is over only when its upload is too.

use std::cell::Cell;
use std::io::ErrorKind;
use std::thread;

use turnwise::http::{Bytes, Version};
use turnwise::{inspect, sleep, time, unblock_scoped};

use super::frames::{self, DATA, HEADERS, Peer};
use super::*;

const REFUSAL: &str = "HTTP/1.1 413 No\nContent-Length: 2\n\nno";

#[test]
fn a_refusal_stops_the_upload_and_nothing_stays() {
    for (is_http2, drains) in [(false, false), (false, true), (true, false), (true, true)] {
        let talk = |_, stream: TcpStream| -> io::Result<()> {
            if !is_http2 {
                read_head(&mut BufReader::new(&stream));
                say(&stream, REFUSAL)?;
                return if drains {
                    io::copy(&mut &stream, &mut io::sink()).and_then(|_| hang())
                } else {
                    hang()
                };
            }
            let peer = Peer::server(stream, 1 << 30)?;
            loop {
                let stream = peer.next_of(HEADERS)?.stream;
                peer.send(
                    &[
                        frames::response(stream, false, "413"),
                        frames::frame(DATA, 1, stream, b"no"),
                    ]
                    .concat(),
                )?;
                if !drains {
                    hang()?;
                }
            }
        };
        in_run(|| {
            let before = tasks();
            let (client, count) =
                (clients()[usize::from(is_http2)].clone(), Arc::new(AtomicU64::new(0)));
            with_raw_server(talk, |site| {
                // A connection that is stuck in HTTP/2 costs the next request a second.
                for _ in 0..if is_http2 && !drains { 2 } else { 20 } {
                    let dropped = Latch::new();
                    let body = Body::from_reader(Endless(count.clone(), dropped.clone()));
                    let response = client.send(post(&site.url("/"), body))?;
                    dropped.wait()?;
                    assert!(count.swap(0, Relaxed) < 64 << 20);
                    assert_eq!((response.status().as_u16(), &*text(Ok(response))?), (413, "no"));
                }
                drop(client);
                eventually(|| !inspect::dump().to_string().contains("src/http/"));
                Ok(())
            })?;
            assert_eq!((tasks(), inspect::stats().descriptor_waits), (before, 0));
            Ok(())
        });
    }
}

#[cfg_attr(windows, ignore = "Windows discards what has come before a reset")]
#[test]
fn a_refusal_is_the_result_although_the_server_then_resets() {
    let talk = |_, stream: TcpStream| {
        read_head(&mut BufReader::new(&stream));
        say(&stream, "HTTP/1.1 403 No\nContent-Length: 0\n\n")
    };
    let body = Bytes::from(vec![0; 16 << 20]);
    in_run(|| {
        with_raw_server(talk, |site| {
            let (client, url) = (builder().build(), site.url("/"));
            let refused = || {
                (0..50).try_for_each(|_| {
                    assert_eq!(client.send(post(&url, body.clone()))?.status(), 403);
                    Ok(())
                })
            };
            refused().and_then(|()| unblock_scoped(refused)?)
        })
    });
}

#[test]
fn an_upload_is_finished_after_an_early_success_even_if_the_response_is_dropped_and_the_run_ends() {
    const LENGTH: u64 = 20 << 20;
    let counts = std::sync::Mutex::new(Vec::new());
    let (sender, receiver) = turnwise::channel::shared::unbounded();
    let handler = |request: Request<Body>| {
        let sender = sender.clone();
        turnwise::spawn(move || {
            sender.send(io::copy(&mut request.into_body(), &mut io::sink()).ok())
        });
        ok("")
    };
    in_run(|| {
        with_handler(handler, |site| {
            let url = site.url("/");
            for client in clients() {
                for body in
                    [vec![0; LENGTH as usize].into(), Body::from_reader(io::repeat(0).take(LENGTH))]
                {
                    unblock_scoped(|| turnwise::run(|| client.send(post(&url, body)).map(drop)))??;
                    counts.lock().unwrap().push(receiver.recv()?);
                }
            }
            Ok(())
        })
    });
    assert_eq!(*counts.lock().unwrap(), [Some(LENGTH); 4]);
}

#[test]
fn an_upload_that_cannot_be_finished_after_an_early_success_is_an_error() {
    for (closes, kind) in [(true, None), (false, Some(ErrorKind::TimedOut))] {
        let talk = |_, stream: TcpStream| {
            read_head(&mut BufReader::new(&stream));
            say(&stream, FINE)?;
            if closes { sleep(SECOND) } else { hang() }
        };
        in_virtual_run(|| {
            with_raw_server(talk, |site| {
                let (client, body) = (builder().build(), Body::from_reader(io::repeat(0)));
                let error = timeout(seconds(5), || text(client.send(post(&site.url("/"), body))))
                    .unwrap_err();
                assert!(
                    kind.map_or(Error::inside(&error).is_some(), |it| it == error.kind()),
                    "{error}"
                );
                Ok(())
            })
        });
    }
}

#[test]
fn a_large_upload_that_the_handler_ignores_gets_its_response() {
    in_run(|| {
        with_handler(
            |_| ok("fine"),
            |site| {
                for client in clients() {
                    for body in
                        [vec![0; 16 << 20].into(), Body::from_reader(io::repeat(0).take(16 << 20))]
                    {
                        assert_eq!(text(client.send(post(&site.url("/"), body)))?, "fine");
                    }
                }
                Ok(())
            },
        )
    });
}

#[test]
fn a_response_that_breaks_off_fails_although_the_uploads_reader_is_waiting() {
    for reply in ["HTTP/1.1 20", "HTTP/1.1 200 OK\nContent-Length: 9\n\nshort"] {
        let talk = |_, stream: TcpStream| {
            read_head(&mut BufReader::new(&stream));
            say(&stream, reply)
        };
        in_run(|| {
            with_raw_server(talk, |site| {
                let (reader, _writer) = turnwise::io::pipe()?;
                let sent = builder().build().send(post(&site.url("/"), Body::from_reader(reader)));
                assert!(Error::inside(&text(sent).unwrap_err()).is_some());
                Ok(())
            })
        });
    }
}

#[test]
fn a_body_of_unknown_length_is_an_error_in_http_1_0() {
    let request = Request::post("http://127.0.0.1:1/").version(Version::HTTP_10);
    let request = request.body(Body::from_reader(&b"text"[..])).unwrap();
    assert_fails(builder().build().send(request), Step::Request, "unknown length");
}

#[cfg(target_os = "linux")]
#[test]
fn the_kernels_files_are_sent_whole_whatever_size_they_state() {
    in_run(|| {
        with_handler(
            |request| ok(request.into_body()),
            |site| {
                for path in ["/sys/devices/system/cpu/online", "/proc/version"] {
                    let sent = builder()
                        .build()
                        .send(post(&site.url("/"), turnwise::fs::File::open(path)?));
                    assert_eq!(text(sent)?, std::fs::read_to_string(path)?);
                }
                Ok(())
            },
        )
    });
}

#[test]
fn a_body_that_expects_a_word_waits_for_it_or_for_a_second() {
    for is_http2 in [false, true] {
        for (says, wait) in [(true, 300 * MILLISECOND), (false, SECOND)] {
            let waited = Cell::new(None);
            let talk = |_, stream: TcpStream| {
                let (peer, start) = (Peer(stream), time::now());
                let peer = if is_http2 { Peer::server(peer.0, 65535)? } else { peer };
                let (word, answer) = match is_http2 {
                    true => (frames::response(1, false, "100"), frames::response(1, true, "200")),
                    false => (
                        b"HTTP/1.1 100 Continue\r\n\r\n".into(),
                        b"HTTP/1.1 204 Fine\r\n\r\n".into(),
                    ),
                };
                scope(|scope| {
                    scope.spawn(|| {
                        sleep(300 * MILLISECOND)
                            .and_then(|()| peer.send(if says { &word } else { &[] }))
                    });
                    match is_http2 {
                        true => peer.next_of(DATA).map(drop),
                        false => BufReader::new(&peer.0).skip_until(b'!').map(drop),
                    }
                    .map(|()| waited.set(Some(time::now() - start)))
                })?;
                peer.send(&answer).and_then(|()| hang())
            };
            in_virtual_run(|| {
                with_raw_server(talk, |site| {
                    let request = Request::post(site.url("/")).header("expect", "100-continue");
                    text(clients()[usize::from(is_http2)].send(request.body("!").unwrap()))
                        .map(drop)
                })
            });
            assert_eq!(waited.get(), Some(wait));
        }
    }
}

#[test]
fn a_plain_threads_reader_blocks_only_that_thread() {
    struct Gated(std::sync::mpsc::Receiver<()>, Latch, thread::ThreadId);
    impl Read for Gated {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            assert_eq!(thread::current().id(), self.2);
            self.1.set();
            self.0.recv().map(|()| 0).map_err(io::Error::other)
        }
    }
    let handler = |request: Request<Body>| ok(io::read_to_string(request.into_body())? + "done");
    in_run(|| {
        with_handler(handler, |site| {
            let (url, (opener, gate), is_reading) =
                (site.url("/"), std::sync::mpsc::channel(), Latch::new());
            let upload = || {
                let body =
                    Body::from_reader(Gated(gate, is_reading.clone(), thread::current().id()));
                text(builder().build().send(post(&url, body)))
            };
            scope(|scope| {
                let upload = scope.spawn(|| unblock_scoped(upload)?);
                is_reading.wait()?;
                assert_eq!(unblock_scoped(|| text(builder().build().get(&url)))??, "done");
                opener.send(()).unwrap();
                assert_eq!(upload.join()??, "done");
                Ok(())
            })
        })
    });
}

#[test]
fn a_plain_thread_can_read_the_response_to_an_upload_that_goes_on() {
    in_run(|| {
        with_handler(
            |request| ok(request.into_body()),
            |site| {
                let url = site.url("/");
                for client in clients() {
                    let body = Body::from_reader(io::repeat(b'x').take(30 << 20));
                    assert_eq!(
                        unblock_scoped(|| text(client.send(post(&url, body))))??.len(),
                        30 << 20
                    );
                }
                Ok(())
            },
        )
    });
}

#[cfg(target_os = "linux")] // Not every system tells what waits in a socket.
#[test]
fn an_upload_arrives_whole_if_a_response_that_has_only_begun_is_dropped() {
    const LENGTH: u64 = 8 << 20;
    let (count, is_over) = (Cell::new(0), Latch::new());
    let talk = |_, stream: TcpStream| {
        let _over = OnDrop(|| is_over.set());
        let mut reader = BufReader::new(&stream);
        read_head(&mut reader);
        say(&stream, "HTTP/1.1 200 OK\n\n")?;
        while count.get() < LENGTH {
            sleep(100 * MILLISECOND)?;
            reader.read_exact(&mut [0; 32 << 10])?;
            count.update(|count| count + (32 << 10));
            let _ = say(&stream, if count.get() % (1 << 20) == 0 { "." } else { "" });
        }
        Ok(())
    };
    in_virtual_run(|| {
        with_raw_server(talk, |site| {
            drop(builder().build().send(post(&site.url("/"), vec![0; LENGTH as usize]))?);
            is_over.wait()
        })
    });
    assert_eq!(count.get(), LENGTH);
}
