use std::io::{ErrorKind, Seek};

use turnwise::{fs, sleep};

use super::*;

fn echo(request: Request<Body>) -> io::Result<Response<Body>> {
    ok(Body::from_reader(request.into_body()))
}

#[test]
fn every_kind_of_body_arrives_whole_with_the_length_that_is_known() {
    let (folder, content) = (tempfile::tempdir().unwrap(), noise(1, 700_000));
    let path = folder.path().join("file");
    std::fs::write(&path, [b"skip", &content[..]].concat()).unwrap();
    let passed_on = |request: Request<Body>| ok(request.into_body());
    in_run(|| {
        with_handler(passed_on, |site| {
            for client in clients() {
                let (mut file, reader) =
                    (fs::File::open(&path)?, || io::Cursor::new(content.clone()));
                file.seek_relative(4)?;
                for (body, length) in [
                    (Body::from(content.clone()), Some(700_000)),
                    (Body::from(file), Some(700_000)),
                    (
                        Body::from_sized_reader(reader().chain(io::repeat(0)), 700_000),
                        Some(700_000),
                    ),
                    (Body::from_reader(reader()), None),
                ] {
                    let (mut body, mut echoed) = (
                        client.send(Request::get(site.url("/")).body(body).unwrap())?.into_body(),
                        Vec::new(),
                    );
                    assert_eq!(body.length(), length);
                    body.read_to_end(&mut echoed)?;
                    assert!(echoed == content);
                }
            }
            Ok(())
        })
    });
}

#[test]
fn each_piece_goes_out_at_once_both_ways_and_a_timeout_between_them_loses_nothing() {
    in_run(|| {
        with_handler(echo, |site| {
            for client in clients() {
                let (reader, mut writer) = turnwise::io::pipe()?;
                let mut lines = client
                    .send(post(&site.url("/"), Body::from_reader(reader)))?
                    .into_body()
                    .lines();
                for word in ["one", "two"] {
                    assert_kind(
                        timeout(MILLISECOND, || lines.next().unwrap()),
                        ErrorKind::TimedOut,
                    );
                    writeln!(writer, "{word}")?;
                    assert_eq!(lines.next().unwrap()?, word);
                }
                drop(writer);
                assert!(lines.next().is_none());
            }
            Ok(())
        })
    });
}

#[test]
fn a_reader_is_held_back_by_its_peer_and_dropped_when_that_leaves() {
    in_run(|| {
        beside(
            |server| Server::new(server).idle_timeout(HOUR).serve(echo),
            |site| {
                for client in clients() {
                    let (count, dropped) = (Arc::new(AtomicU64::new(0)), Latch::new());
                    let response = client.send(post(
                        &site.url("/"),
                        Body::from_reader(Endless(count.clone(), dropped.clone())),
                    ))?;
                    let mut before = 0;
                    while std::mem::replace(&mut before, count.load(Relaxed)) != count.load(Relaxed)
                    {
                        // Four sockets' buffers can hold much of it.
                        assert!(before < 100 << 20);
                        sleep(100 * MILLISECOND)?;
                    }
                    drop(response);
                    dropped.wait()?;
                }
                Ok(())
            },
        )
    });
}

#[test]
fn a_reader_that_waits_is_cancelled_when_the_client_leaves() {
    for client in clients() {
        let (reader, mut writer) = turnwise::io::pipe().unwrap();
        let reader = std::sync::Mutex::new(Some(reader));
        let handler = |_| ok(Body::from_reader(reader.lock().unwrap().take().unwrap()));
        in_run(|| {
            with_handler(handler, |site| {
                drop(client.get(&site.url("/"))?);
                eventually(|| !turnwise::inspect::dump().to_string().contains("pipe"));
                eventually(|| writer.write(b"x").is_err());
                Ok(())
            })
        });
    }
}

#[test]
fn a_body_that_is_cut_short_is_an_error_on_every_read() {
    struct Panics;
    impl Read for Panics {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            panic!("on purpose")
        }
    }
    for client in clients() {
        for path in ["/short", "/panic"] {
            let (gate, opener) = turnwise::io::pipe().unwrap();
            let gate = std::sync::Mutex::new(Some(gate));
            let handler = |_| {
                let start = b"abc".chain(gate.lock().unwrap().take().unwrap());
                ok(if path == "/short" {
                    Body::from_sized_reader(start, 9)
                } else {
                    Body::from_reader(start.chain(Panics))
                })
            };
            in_run(|| {
                with_handler(handler, |site| {
                    let mut body = client.get(&site.url(path))?.into_body();
                    body.read_exact(&mut [0; 3])?;
                    drop(opener);
                    assert_eq!(
                        Error::inside(&body.read(&mut [0]).unwrap_err()).unwrap().step(),
                        Step::ResponseBody
                    );
                    assert_kind(body.read(&mut [0]), ErrorKind::UnexpectedEof);
                    Ok(())
                })
            });
        }
    }
}

#[test]
fn a_body_that_outlives_its_run_is_cut_short() {
    let endless = |_| ok(Body::from_reader(io::repeat(b'x')));
    in_run(|| {
        with_handler(endless, |site| {
            let url = site.url("/");
            for client in clients() {
                let read = turnwise::unblock_scoped(|| text(turnwise::run(|| client.get(&url))))?;
                assert_fails(read, Step::ResponseBody, "cannot read");
            }
            Ok(())
        })
    });
}

#[test]
fn an_upload_that_fails_is_an_error_at_both_ends() {
    for client in clients() {
        let (seen, has_begun) = (std::sync::Mutex::new(None), Latch::new());
        let handler = |request: Request<Body>| {
            has_begun.set();
            let read = io::read_to_string(request.into_body());
            *seen.lock().unwrap() = Some(read.is_err());
            ok("")
        };
        in_run(|| {
            with_handler(handler, |site| {
                scope(|scope| {
                    let (reader, writer) = turnwise::io::pipe()?;
                    scope.spawn(|| has_begun.wait().map(|()| drop(writer)));
                    assert_fails(
                        client.send(post(&site.url("/"), Body::from_sized_reader(reader, 9))),
                        Step::Response,
                        "9 bytes early",
                    );
                    Ok(())
                })
            })
        });
        assert_eq!(*seen.lock().unwrap(), Some(true));
    }
}

#[test]
fn an_upload_that_is_given_up_ends_although_the_server_reads_nothing() {
    in_run(|| {
        let (silent, dropped) = (TcpListener::bind("127.0.0.1:0")?, Latch::new());
        let (client, url) = (builder().build(), format!("http://{}/", silent.local_addr()?));
        for body in
            [Body::from_reader(Endless(Arc::default(), dropped.clone())), vec![0; 32 << 20].into()]
        {
            assert_kind(
                timeout(200 * MILLISECOND, || client.send(post(&url, body))),
                ErrorKind::TimedOut,
            );
            eventually(|| turnwise::inspect::stats().descriptor_waits == 0);
        }
        dropped.wait()
    });
}

#[cfg_attr(
    windows,
    ignore = "under Wine 8, a read gives 0 for a connection that was reset, with std too"
)]
#[test]
fn a_body_that_fails_resets_an_http_1_0_client_and_one_that_ends_does_not() {
    let handler = |request: Request<Body>| {
        let length = if request.uri() == "/whole" { 4 } else { 9 };
        ok(Body::from_reader(Body::from_sized_reader(&b"half"[..], length)))
    };
    in_run(|| {
        with_handler(handler, |site| {
            assert!(io::read_to_string(site.say("GET /whole HTTP/1.0\n\n")?)?.ends_with("half"));
            assert_kind(
                io::read_to_string(site.say("GET / HTTP/1.0\n\n")?),
                ErrorKind::ConnectionReset,
            );
            Ok(())
        })
    });
}

#[test]
fn hundreds_of_small_events_that_are_read_late_all_arrive_over_http2() {
    struct Events(Arc<AtomicU64>);
    impl Read for Events {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            turnwise::sleep(MILLISECOND)?;
            if self.0.fetch_add(1, Relaxed) < 400 {
                b"event\n".as_slice().read(buffer)
            } else {
                Ok(0)
            }
        }
    }
    let sent = Arc::new(AtomicU64::new(0));
    in_virtual_run(|| {
        with_handler(
            |_| ok(Body::from_reader(Events(sent.clone()))),
            |site| {
                let response = builder().only_http2().build().get(&site.url("/"));
                turnwise::sleep(SECOND)?;
                assert!(sent.load(Relaxed) >= 400);
                text(response).map(|text| assert_eq!(text, "event\n".repeat(400)))
            },
        )
    });
}
