//! The reads and writes that the dispatcher makes for a server, on either driver.
//!
//! A connection's first request may not have waited, so each test begins with one that does not count.

use std::cell::Cell;
use std::sync::Mutex;

use turnwise::channel::shared;
use turnwise::yield_now;

use super::*;

const CONNECTIONS: usize = 3;

fn builders() -> Vec<Builder> {
    vec![
        Builder::new(),
        #[cfg(feature = "io-uring")]
        Builder::new().prefer_io_uring(),
    ]
}

#[track_caller]
fn on_both_drivers(test: impl Fn() -> io::Result<()>) {
    for builder in builders() {
        builder.run(|| timeout(300 * SECOND, &test)).unwrap().unwrap();
    }
}

fn get(path: impl std::fmt::Display) -> String {
    format!("GET /{path} HTTP/1.1\nHost: here\n\n")
}

fn read_body(stream: &mut impl BufRead) -> io::Result<String> {
    let head = read_head(stream);
    let length = head.split('|').find_map(|line| line.strip_prefix("content-length: "));
    let length = length.unwrap_or_else(|| panic!("no length in {head:?}")).parse().unwrap();
    io::read_to_string(stream.take(length))
}

/// Connections that each wait for their second request.
fn warm_connections(site: &Site) -> io::Result<[BufReader<TcpStream>; CONNECTIONS]> {
    let mut clients = [(); CONNECTIONS].map(|()| BufReader::new(site.say(&get("")).unwrap()));
    for client in &mut clients {
        read_body(client)?;
    }
    settle();
    Ok(clients)
}

/// Sends each its request with no switch between, so that one poll finds them all.
fn ask_all(clients: &[BufReader<TcpStream>], request: impl Fn(usize) -> String) {
    for (index, client) in clients.iter().enumerate() {
        let request = request(index).replace('\n', "\r\n");
        assert_eq!(client.get_ref().try_write(request.as_bytes()).unwrap(), request.len());
    }
}

fn echo_path(request: Request<Body>) -> io::Result<Response<Body>> {
    ok(request.uri().path().to_string())
}

#[test]
fn a_task_that_a_handler_wakes_runs_after_the_response_has_been_sent() {
    on_both_drivers(|| {
        let (sender, answered) = shared::unbounded();
        let handler = |request: Request<Body>| {
            if let Ok(index) = request.uri().path()[1..].parse::<usize>() {
                sender.send(index)?;
            }
            echo_path(request)
        };
        with_handler(handler, |site| {
            let clients = warm_connections(site)?;
            ask_all(&clients, get);
            for _ in 0..CONNECTIONS {
                assert_has_come(clients[answered.recv()?].get_ref());
            }
            Ok(())
        })
    });
}

/// It blocks the thread, so the server can send nothing more meanwhile.
#[track_caller]
fn assert_has_come(client: &TcpStream) {
    let start = std::time::Instant::now();
    while client.try_peek(&mut [0]).is_err() {
        assert!(start.elapsed() < 60 * SECOND, "no response has come");
        std::thread::sleep(MILLISECOND);
    }
}

#[test]
fn a_response_that_took_long_to_make_does_not_wait_for_the_next_handler() {
    on_both_drivers(|| {
        let (clones, answered) = (Mutex::new(Vec::new()), Mutex::new(Vec::<usize>::new()));
        let handler = |request: Request<Body>| {
            if let Ok(index) = request.uri().path()[1..].parse() {
                let (clones, mut answered) = (clones.lock().unwrap(), answered.lock().unwrap());
                answered.iter().for_each(|&earlier| assert_has_come(&clones[earlier]));
                answered.push(index);
                std::thread::sleep(5 * MILLISECOND);
            }
            echo_path(request)
        };
        with_handler(handler, |site| {
            let mut clients = warm_connections(site)?;
            clones
                .lock()
                .unwrap()
                .extend(clients.iter().map(|it| it.get_ref().try_clone().unwrap()));
            ask_all(&clients, get);
            eventually(|| answered.try_lock().is_ok_and(|it| it.len() == CONNECTIONS));
            for (index, client) in clients.iter_mut().enumerate() {
                assert_eq!(read_body(client)?, format!("/{index}"));
            }
            clones.lock().unwrap().clear();
            Ok(())
        })
    });
}

#[cfg(all(target_os = "linux", not(polling_test_poll_backend)))] // epoll reports events in the order of their coming.
#[test]
fn a_response_does_not_wait_for_a_task_that_is_woken_by_the_same_poll() {
    on_both_drivers(|| {
        with_handler(echo_path, |site| {
            let (clients, (near, far)) = (warm_connections(site)?, tcp_pair()?);
            scope(|scope| {
                let bystander = scope.spawn(|| {
                    // A future wakes it, so that its turn follows those of the connections.
                    turnwise::block_on(turnwise::future::Io::new(far).read(&mut [0]))??;
                    clients.iter().for_each(|client| assert_has_come(client.get_ref()));
                    io::Result::Ok(())
                });
                settle();
                ask_all(&clients, get);
                std::thread::sleep(100 * MILLISECOND);
                near.try_write(b"x")?;
                bystander.join()?
            })
        })
    });
}

#[test]
fn a_reader_that_fails_at_once_has_its_head_sent_so_its_request_is_not_repeated() {
    on_both_drivers(|| {
        let handled = AtomicU64::new(0);
        let handler = |_| match handled.fetch_add(1, Relaxed) {
            0 => ok("fine"),
            _ => ok(Body::from_sized_reader(io::empty(), 1)),
        };
        with_handler(handler, |site| {
            let client = builder().build();
            assert_eq!(text(client.get(&site.url("/")))?, "fine");
            assert!(client.get(&site.url("/"))?.into_body().bytes().is_err());
            assert_eq!(handled.load(Relaxed), 2);
            Ok(())
        })
    });
}

/// A Unix socket refuses bytes as soon as it is full, whatever the timing.
#[cfg(unix)]
#[test]
fn responses_that_find_no_room_arrive_whole_before_a_close_a_stop_or_nothing_more() {
    use turnwise::net::{UnixListener, UnixStream};

    let text = |number: u64| format!("{number:7000}");
    for ending in ["close", "stop", "nothing"] {
        on_both_drivers(|| {
            let (folder, stop, handled) = (tempfile::tempdir()?, Latch::new(), AtomicU64::new(0));
            let path = folder.path().join("socket");
            let server =
                Server::new(net::Server::new(UnixListener::bind(&path)?).stop_on(stop.clone()));
            let handler = |request: Request<Body>| {
                handled.fetch_add(1, Relaxed);
                ok(text(request.uri().path()[1..].parse().unwrap()))
            };
            scope(|scope| {
                let server = scope.spawn(|| server.grace(HOUR).serve(handler));
                let clients = [(); CONNECTIONS].map(|()| UnixStream::connect(&path).unwrap());
                let ask = |request: String| {
                    let before = handled.load(Relaxed);
                    for client in &clients {
                        client.try_write(request.replace('\n', "\r\n").as_bytes()).unwrap();
                    }
                    eventually(|| handled.load(Relaxed) == before + CONNECTIONS as u64);
                    settle();
                };
                // It goes on until a response has been counted as written that the kernel has not taken.
                let unread = || rustix::io::ioctl_fionread(&clients[0]).unwrap();
                let (mut asked, mut length) = (0, None);
                while length.is_none_or(|length| unread() == asked * length) {
                    ask(get(asked));
                    asked += 1;
                    length.get_or_insert_with(unread);
                }
                match ending {
                    "close" => {
                        ask(get(asked).replace("\n\n", "\nConnection: close\n\n"));
                        asked += 1;
                    }
                    "stop" => stop.set(),
                    _ => {}
                }
                for mut client in clients.map(BufReader::new) {
                    for number in 0..asked {
                        assert!(read_body(&mut client)? == text(number), "{ending}: {number}");
                    }
                    assert!(ending == "nothing" || client.fill_buf()?.is_empty());
                }
                stop.set();
                server.join()?
            })
        });
    }
}

#[cfg_attr(windows, ignore = "under Wine 8, a reset looks like a half-close")]
#[test]
fn a_queued_response_that_fails_ends_its_connection_alone() {
    on_both_drivers(|| {
        let doomed = Mutex::new(None);
        let handler = |request: Request<Body>| {
            if request.uri().path() == "/0" {
                reset(doomed.lock().unwrap().take().unwrap())?;
            }
            echo_path(request)
        };
        with_handler(handler, |site| {
            let clients = warm_connections(site)?;
            let before = tasks();
            ask_all(&clients, get);
            let [first, others @ ..] = clients;
            *doomed.lock().unwrap() = Some(first.into_inner());
            let mut others = others;
            for (index, client) in (1..).zip(&mut others) {
                assert_eq!(read_body(client)?, format!("/{index}"));
            }
            // A connection has its own task, and one for its talk.
            eventually(|| tasks() == before - 2);
            Ok(())
        })
    });
}

/// The cancel comes before the poll, between the reads and the turns, or between the turns and the sends.
#[test]
fn a_server_that_is_cancelled_in_the_middle_of_a_batch_sends_each_response_that_it_has_made() {
    for cancel_after in 0..=CONNECTIONS {
        on_both_drivers(|| {
            let listener = TcpListener::bind("127.0.0.1:0")?;
            let site = Site { address: listener.local_addr()?, stop: Latch::new() };
            let answered = Mutex::new(Vec::new());
            let handler = |request: Request<Body>| {
                if let Ok(index) = request.uri().path()[1..].parse::<usize>() {
                    let mut answered = answered.lock().unwrap();
                    answered.push(index);
                    if answered.len() == cancel_after {
                        site.stop.set();
                    }
                }
                echo_path(request)
            };
            let serve = || Server::new(net::Server::new(listener)).serve(handler);
            scope(|scope| {
                let server = scope.spawn(|| site.stop.until_set(serve));
                let clients = warm_connections(&site)?;
                ask_all(&clients, get);
                if cancel_after == 0 {
                    site.stop.set();
                }
                assert_cancelled(server.join()?.flatten());
                let answered = answered.lock().unwrap().clone();
                assert!(answered.len() >= cancel_after);
                for (index, mut client) in clients.into_iter().enumerate() {
                    let mut heard = String::new();
                    let _ = client.read_to_string(&mut heard);
                    let is_whole = heard.ends_with(&format!("\r\n\r\n/{index}"));
                    assert!(is_whole || heard.is_empty(), "{heard}");
                    // A handler that has itself been cancelled needs no response.
                    let is_owed = answered[..cancel_after.saturating_sub(1)].contains(&index);
                    assert!(is_whole || !is_owed);
                }
                Ok(())
            })
        });
    }
}

#[test]
fn an_upgrade_gets_the_bytes_that_were_read_ahead_with_its_request_and_after_it() {
    const UPGRADE: &str = "GET /up HTTP/1.1\nHost: here\nConnection: upgrade\nUpgrade: echo\n\n";
    let handler = |request: Request<Body>| {
        if request.uri().path() != "/up" {
            return echo_path(request);
        }
        // A byte at a time leaves the rest of each read in the connection's buffer.
        let echo = |stream: turnwise::http::Upgraded| {
            let mut byte = [0];
            while (&stream).read(&mut byte)? > 0 {
                (&stream).write_all(&byte)?;
                yield_now()?;
            }
            Ok(())
        };
        Response::builder().status(101).body(Body::upgrade(echo)).map_err(io::Error::other)
    };
    on_both_drivers(|| {
        with_handler(handler, |site| {
            let mut clients = warm_connections(site)?;
            ask_all(&clients, |index| format!("{UPGRADE}early {index}\n"));
            for word in ["early", "late"] {
                for (index, client) in clients.iter_mut().enumerate() {
                    assert!(word == "late" || read_head(client).contains("101"));
                    assert_eq!(client.lines().next().unwrap()?, format!("{word} {index}"));
                }
                settle();
                ask_all(&clients, |index| format!("late {index}\n"));
            }
            Ok(())
        })
    });
}

/// The sizes lie round those of the buffers.
fn assert_echoes_every_size(is_secure: bool) {
    let echo = |request: Request<Body>| request.into_body().bytes().and_then(ok);
    on_both_drivers(|| {
        let (config, roots) = credentials();
        let client = builder().only_http1().roots(roots).build();
        let serve = |server| match is_secure {
            true => Server::new(server).tls(config).serve(echo),
            false => Server::new(server).serve(echo),
        };
        beside(serve, |site| {
            let origin = if is_secure { "https://localhost" } else { "http://127.0.0.1" };
            let (url, seed) = (format!("{origin}:{}/", site.address.port()), Cell::new(0));
            let sizes = (0..10_000).step_by(97).flat_map(|size| [size, 1]);
            turnwise::try_map(sizes, 8, |size| {
                let sent = noise(seed.replace(seed.get() + 1), size);
                let heard = client.post(&url, sent.clone())?.into_body().bytes()?;
                assert!(heard == sent);
                io::Result::Ok(())
            })
        })
        .map(drop)
    });
}

#[test]
fn requests_of_every_size_come_whole() {
    assert_echoes_every_size(false);
}

#[test]
fn a_request_of_every_size_works_over_tls() {
    assert_echoes_every_size(true);
}

#[cfg(all(target_os = "linux", target_env = "gnu", feature = "io-uring"))]
mod ring {
    use std::fs::File;
    use std::os::fd::OwnedFd;
    use std::process::Stdio;

    use super::*;

    #[test]
    fn a_round_of_requests_is_read_with_no_call_of_its_own() {
        isolated(|| {
            let handled = AtomicU64::new(0);
            let handler = |request| (handled.fetch_add(1, Relaxed), echo_path(request)).1;
            let test = |site: &Site| {
                let clients = warm_connections(site)?;
                if !turnwise::inspect::stats().io_uring && !cfg!(turnwise_on_ring) {
                    return Ok(());
                }
                crate::seccomp::fail(libc::SYS_recvfrom, None, libc::EPERM);
                ask_all(&clients, get);
                // A busy kernel may deliver them later.
                std::thread::sleep(100 * MILLISECOND);
                eventually(|| handled.load(Relaxed) == 2 * CONNECTIONS as u64);
                for (index, client) in clients.into_iter().enumerate() {
                    let client = File::from(OwnedFd::from(client.into_inner()));
                    assert_eq!(read_body(&mut BufReader::new(client))?, format!("/{index}"));
                }
                Ok(())
            };
            Builder::new().prefer_io_uring().run(|| with_handler(handler, test)).unwrap().unwrap();
        });
    }

    /// Resident memory would vary with where the allocator puts the buffers that nobody has touched.
    fn allocated() -> usize {
        // SAFETY: it only reads the allocator's counts.
        let counts = unsafe { libc::mallinfo2() };
        counts.uordblks + counts.hblkhd
    }

    /// The server has a process of its own, as both ends together would pass the usual limit on descriptors.
    #[test]
    fn ten_thousand_idle_connections_take_no_more_memory_than_on_polling() {
        const IDLE: u64 = 10_000;
        const DRIVER: &str = "TURNWISE_TEST_DRIVER";
        set_limit(rustix::process::Resource::Nofile, None);
        let mut command = child_running(|| {
            let builder = builders().remove(std::env::var(DRIVER).unwrap().parse().unwrap());
            let server = Server::bind("127.0.0.1:0").unwrap();
            eprintln!("{}", server.local_addr().unwrap());
            let handler = |request: Request<Body>| match request.uri().path() {
                "/memory" => ok(allocated().to_string()),
                _ => echo_path(request),
            };
            builder.run(|| server.idle_timeout(HOUR).serve(handler)).unwrap().unwrap();
        });
        command.stdout(Stdio::null());
        let [polling, ring] = ["0", "1"].map(|driver| {
            let mut server = command.env(DRIVER, driver).stderr(Stdio::piped()).spawn().unwrap();
            let address = BufReader::new(server.stderr.as_mut().unwrap()).lines().next();
            let address = address.unwrap().unwrap();
            let ask = |clients: &[TcpStream], path| {
                clients.iter().for_each(|client| say(client, &get(path)).unwrap());
                let answers = clients.iter().map(|it| read_body(&mut BufReader::new(it)).unwrap());
                answers.fold(String::new(), |_, last| last)
            };
            let mut clients = Vec::new();
            for _ in 0..IDLE / 100 {
                let group = [(); 100].map(|()| TcpStream::connect(&address).unwrap());
                assert_eq!([ask(&group, "first"), ask(&group, "second")], ["/first", "/second"]);
                clients.extend(group);
            }
            let bytes: u64 = ask(&clients[..1], "memory").parse().unwrap();
            server.kill().and_then(|()| server.wait()).unwrap();
            bytes / IDLE
        });
        eprintln!("bytes for each idle connection: {polling} on polling, {ring} on the ring");
        // Runs on one driver differ by a few thousandths. A read buffer for each connection would add a fifth.
        assert!(ring <= polling + polling / 100, "{ring} against {polling}");
    }
}
