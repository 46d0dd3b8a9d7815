//! `WebSocket`: against itself, and against tungstenite or raw frames.

use std::io::{self, ErrorKind};

use axum::Router;
use tungstenite::Message as Theirs;
use turnwise::channel::shared::unbounded;
use turnwise::http::{HeaderMap, Message, WebSocket};
use turnwise::{select, sleep, spawn, time, try_map, yield_now};

use super::*;

type Peer = tungstenite::WebSocket<TcpStream>;

trait Work: Fn(&WebSocket) -> io::Result<()> + Clone + Send + Sync + 'static {}

impl<F: Fn(&WebSocket) -> io::Result<()> + Clone + Send + Sync + 'static> Work for F {}

fn echo(socket: &WebSocket) -> io::Result<()> {
    while let Some(message) = socket.recv()? {
        socket.send(message)?;
    }
    Ok(())
}

fn with_work<T>(work: impl Work, test: impl FnOnce(&Site) -> io::Result<T>) -> io::Result<T> {
    with_handler(|request| WebSocket::accept(request, work.clone()), test)
}

/// On virtual time, with a blocking handler and with axum's.
fn both_ways(work: impl Work, test: impl Fn(&Site) -> io::Result<()>) {
    in_virtual_run(|| with_work(work.clone(), &test));
    let accept = async move |request: axum::extract::Request| {
        WebSocket::accept(request, work).map_err(turnwise::http::error_response)
    };
    let router = Router::new().fallback(accept);
    in_virtual_run(|| beside(|server| Server::new(server).serve_service(router), &test));
}

fn open(site: &Site) -> io::Result<WebSocket> {
    builder().build().websocket(&format!("WS://{}/", site.address))
}

fn peer(site: &Site) -> io::Result<Peer> {
    Ok(tungstenite::client("ws://localhost/", site.say("")?).unwrap().0)
}

/// Reads up to the close, and returns its code.
fn close_code(peer: &mut Peer) -> u16 {
    loop {
        if let Theirs::Close(frame) = peer.read().unwrap() {
            let _ = peer.flush();
            return frame.unwrap().code.into();
        }
    }
}

/// Runs `test` on our server, and returns how the work's `recv`s end.
fn end_of_server(test: impl FnOnce(&mut Peer) -> io::Result<()>) -> io::Result<io::Error> {
    let (sender, ends) = unbounded();
    let work = move |socket: &WebSocket| {
        socket.set_max_message_size(10);
        Ok(sender.send(echo(socket))?)
    };
    with_work(work, |site| {
        let mut peer = peer(site)?;
        test(&mut peer)?;
        Ok(ends.recv()?.unwrap_err())
    })
}

#[test]
fn messages_of_every_size_come_back_and_a_close_is_answered() {
    both_ways(echo, |site| {
        let socket = open(site)?;
        for size in [0, 1, 125, 126, 2044, 2048, 65_536, 128 << 10, (128 << 10) + 1, 3 << 20] {
            for message in [Message::from(noise(1, size)), "€".repeat(size / 3).into()] {
                socket.send(message.clone())?;
                assert!(socket.recv()? == Some(message));
            }
        }
        assert_kind(socket.close_with(1005, ""), ErrorKind::InvalidInput);
        assert_kind(socket.close_with(4000, &"x".repeat(124)), ErrorKind::InvalidInput);
        let start = time::now();
        socket.close_with(4000, "done")?;
        assert_eq!((socket.close_reason(), time::now()), (Some((4000, "done".into())), start));
        assert_eq!((socket.recv()?, socket.recv()?), (None, None));
        assert_kind(socket.send("late"), ErrorKind::BrokenPipe);
        Ok(())
    });
}

#[test]
fn what_is_no_handshake_is_refused_on_either_side() {
    both_ways(echo, |site| {
        for client in clients() {
            let response = client.get(&site.url("/"))?;
            assert_eq!(response.status(), 400);
            assert_has(response.into_body().text()?, "only for WebSockets");
        }
        Ok(())
    });
    let forged =
        "HTTP/1.1 101 Yes\nUpgrade: websocket\nConnection: upgrade\nSec-WebSocket-Accept: x\n\n.";
    in_run(|| {
        let heads = scripted(&["HTTP/1.1 403 No\n\n.", forged], |site| {
            let headers = HeaderMap::from_iter([("key".try_into().unwrap(), 7.into())]);
            let error = builder().build().websocket_with(&site.url("/"), headers).unwrap_err();
            assert_eq!(Error::inside(&error).and_then(Error::status).map(u16::from), Some(403));
            assert_fails(open(site), Step::Response, "Sec-WebSocket-Accept");
            Ok(())
        })?;
        assert_has(&heads[0], "Key: 7");
        Ok(())
    });
}

#[test]
fn it_works_over_tls_from_a_plain_thread_and_asks_a_proxy_for_a_tunnel() {
    let (config, roots) = credentials();
    let serve =
        |server| Server::new(server).tls(config).serve(|request| WebSocket::accept(request, echo));
    in_run(|| {
        beside(serve, |site| {
            let (client, port) = (builder().roots(roots).build(), site.address.port());
            turnwise::unblock(move || {
                let (socket, bytes) =
                    (client.websocket(&format!("wss://localhost:{port}/"))?, noise(2, 4 << 20));
                socket.send(bytes.clone())?;
                assert!(socket.recv()? == Some(bytes.into()));
                socket.close()
            })?
        })?;
        let heads = scripted(&["HTTP/1.1 403 No\n\n."], |site| {
            assert!(
                builder().proxy(&site.url("")).build().websocket("ws://chat.invalid/").is_err()
            );
            Ok(())
        })?;
        assert_has(&heads[0], "CONNECT chat.invalid:80");
        Ok(())
    });
}

#[test]
fn frames_never_mix_while_many_send_and_a_slow_peer_pings() {
    let work = |socket: &WebSocket| {
        let send = |number: u8| (0..4).try_for_each(|_| socket.send(vec![number; 300_000]));
        try_map(0..10, 10, send).map(drop)
    };
    in_virtual_run(|| {
        with_work(work, |site| {
            let (mut peer, mut counts, mut pongs) = (peer(site)?, [0; 10], 0);
            while let message = peer.read().unwrap()
                && !message.is_close()
            {
                let Theirs::Binary(bytes) = message else {
                    pongs += u32::from(message.is_pong());
                    continue;
                };
                assert!(bytes.len() == 300_000 && bytes.iter().all(|&byte| byte == bytes[0]));
                counts[usize::from(bytes[0])] += 1;
                peer.send(Theirs::Ping("ping".into())).unwrap();
                sleep(100 * MILLISECOND)?;
            }
            assert!(counts == [4; 10] && pongs > 0, "{counts:?} {pongs}");
            Ok(())
        })
    });
}

#[test]
fn both_sides_send_more_than_the_sockets_hold_beside_a_task_that_never_pauses() {
    in_run(|| {
        let busy = spawn(|| while yield_now().is_ok() {});
        with_work(echo, |site| {
            let socket = open(site)?;
            scope(|scope| {
                scope.spawn(|| {
                    (0..5000).try_for_each(|n| socket.send(format!("{n:5000}"))).unwrap()
                });
                for number in 0..5000 {
                    assert_eq!(socket.recv()?, Some(format!("{number:5000}").into()));
                }
                io::Result::Ok(())
            })
        })?;
        busy.cancel();
        Ok(())
    });
}

#[test]
fn every_ping_is_answered_though_the_work_never_receives() {
    both_ways(
        |_| hang(),
        |site| {
            let mut peer = peer(site)?;
            (0..10).for_each(|number| peer.write(Theirs::Ping(vec![number].into())).unwrap());
            peer.flush().unwrap();
            assert!(
                (0..10).all(|number| peer.read().unwrap() == Theirs::Pong(vec![number].into()))
            );
            Ok(())
        },
    );
}

#[test]
fn a_quiet_peer_that_answers_pings_is_kept_and_so_is_one_whose_messages_wait() {
    let slow = |socket: &WebSocket| sleep(seconds(600)).and_then(|()| echo(socket));
    both_ways(slow, |site| {
        let socket = open(site)?;
        sleep(seconds(1201))?;
        assert_has(turnwise::inspect::dump(), "waits for a WebSocket's peer");
        assert_has(turnwise::inspect::dump(), "waits for a message from a WebSocket");
        socket.send("still here")?;
        assert_eq!(socket.recv()?, Some("still here".into()));
        let mut peer = peer(site)?;
        peer.send(vec![0; 100_000].into()).unwrap();
        sleep(seconds(601))?;
        assert_eq!(
            (0..).map(|_| peer.read().unwrap()).find(|it| !it.is_ping()).unwrap().len(),
            100_000
        );
        Ok(())
    });
}

#[test]
fn a_peer_that_answers_no_ping_is_dropped() {
    in_virtual_run(|| {
        let start = time::now();
        assert_eq!(end_of_server(|_| sleep(seconds(44)))?.kind(), ErrorKind::TimedOut);
        assert!((seconds(45)..seconds(47)).contains(&(time::now() - start)));
        Ok(())
    });
}

#[test]
fn a_peer_that_pings_but_never_reads_is_dropped() {
    let (sender, ends) = unbounded();
    let flood = move |socket: &WebSocket| {
        let failure = (0..).find_map(|_| socket.send(vec![0; 100_000]).err());
        Ok(sender.send(failure.unwrap().kind())?)
    };
    in_virtual_run(|| {
        with_work(flood, |site| {
            let mut peer = peer(site)?;
            for _ in 0..70 {
                let _ = peer.send(Theirs::Ping("".into()));
                sleep(SECOND)?;
            }
            assert_eq!(ends.try_recv(), Ok(ErrorKind::TimedOut));
            Ok(())
        })
    });
}

#[test]
fn bad_input_gets_its_close_code_and_an_error_that_names_it() {
    let claims_an_exabyte = b"\x82\xff\x10\0\0\0\0\0\0\0\0\0\0\0";
    let long_in_pieces = b"\x02\x86\0\0\0\0abcdef\x80\x86\0\0\0\0abcdef";
    for (frame, code, kind, words) in [
        (&claims_an_exabyte[..], 1009, ErrorKind::FileTooLarge, "longer than the limit"),
        (long_in_pieces, 1009, ErrorKind::FileTooLarge, "limit of 10 bytes"),
        (b"\x81\x81\0\0\0\0\xff", 1007, ErrorKind::InvalidData, "UTF-8"),
        (b"\x81\x01x", 1002, ErrorKind::InvalidData, "unmasked"),
    ] {
        in_virtual_run(|| {
            let error = end_of_server(|peer| {
                peer.get_mut().write_all(frame)?;
                assert_eq!(close_code(peer), code);
                Ok(())
            })?;
            assert_eq!(error.kind(), kind);
            assert_has(error, words);
            Ok(())
        });
    }
    in_virtual_run(|| {
        let error = end_of_server(|peer| peer.get_ref().shutdown(std::net::Shutdown::Write))?;
        assert_eq!(error.kind(), ErrorKind::UnexpectedEof);
        Ok(())
    });
}

#[test]
fn messages_that_come_with_the_close_still_get_their_replies() {
    let slow_echo = |socket: &WebSocket| {
        while let Some(message) = socket.recv()? {
            sleep(700 * MILLISECOND).and_then(|()| socket.send(message))?;
        }
        Ok(())
    };
    both_ways(slow_echo, |site| {
        let mut peer = peer(site)?;
        (0..5).for_each(|number| peer.write(number.to_string().into()).unwrap());
        peer.close(None).unwrap();
        assert!((0..5).all(|number| peer.read().unwrap() == number.to_string().into()));
        assert_eq!(peer.read().unwrap(), Theirs::Close(None));
        Ok(())
    });
}

#[test]
fn the_close_code_tells_how_the_work_has_ended_and_a_stop_ends_it_at_once() {
    let work = |socket: &WebSocket| match socket.recv()?.as_ref().and_then(Message::as_text) {
        Some("fail") => Err(io::Error::other("bang")),
        Some("panic") => panic!("boom"),
        Some("hang") => socket.send("hanging").and_then(|()| hang()),
        _ => Ok(()),
    };
    both_ways(work, |site| {
        let start = time::now();
        for (order, code) in [("end", 1000), ("fail", 1011), ("panic", 1011), ("hang", 1001)] {
            let socket = open(site)?;
            socket.send(order)?;
            while socket.recv()?.is_some() {
                site.stop.set();
            }
            assert_eq!((socket.close_reason().map(|it| it.0), time::now()), (Some(code), start));
        }
        Ok(())
    });
}

#[test]
fn work_that_only_waits_for_something_to_send_does_not_outlast_its_peer_for_long() {
    let (sender, ends) = unbounded();
    let work = move |socket: &WebSocket| {
        let has_seen_end = socket.recv()?.is_none();
        let outcome = sleep(seconds(100));
        sender.try_send((has_seen_end, outcome.is_ok())).map_err(io::Error::other)
    };
    both_ways(work, |site| {
        sleep(SECOND)?;
        let (before, socket) = (tasks(), open(site)?);
        socket.send("subscribe")?;
        socket.close()?;
        assert_eq!(ends.recv()?, (false, false));
        // Clean-up that follows the end is left alone.
        drop(open(site)?);
        assert_eq!(ends.recv()?, (true, true));
        sleep(seconds(2))?;
        assert_eq!(tasks(), before);
        Ok(())
    });
}

#[test]
fn a_send_that_is_cancelled_has_happened_whole_or_not_at_all() {
    let late_echo = |socket: &WebSocket| sleep(seconds(10)).and_then(|()| echo(socket));
    in_virtual_run(|| {
        with_work(late_echo, |site| {
            let socket = open(site)?;
            let send = |number: u8| timeout(SECOND, || socket.send(vec![number; 10 << 20])).is_ok();
            let sent = Vec::from_iter((0..6).filter(|&number| send(number)));
            assert!((1..6).contains(&sent.len()), "{sent:?}");
            for number in sent {
                assert!(socket.recv()? == Some(vec![number; 10 << 20].into()));
            }
            assert!(select! { recv(socket) => false, sleep(seconds(100)) => true }?);
            Ok(())
        })
    });
}

#[test]
fn a_clients_socket_keeps_no_run_going_and_fails_after_it() {
    let (sender, codes) = unbounded();
    let work = move |socket: &WebSocket| {
        echo(socket).and_then(|()| Ok(sender.send(socket.close_reason())?))
    };
    in_run(|| {
        with_work(work, |site| {
            let site = Site { address: site.address, stop: Latch::new() };
            let socket = turnwise::unblock(move || turnwise::run(|| open(&site)))??;
            assert_has(socket.recv().unwrap_err(), "has ended");
            assert_kind(socket.send(""), ErrorKind::ConnectionAborted);
            assert_eq!(codes.recv()?, Some((1001, String::new())));
            Ok(())
        })
    });
}

#[test]
fn thousands_of_tasks_that_share_a_socket_are_served_in_order_though_some_give_up() {
    in_virtual_run(|| {
        with_work(echo, |site| {
            let socket = open(site)?;
            let patience = |number| if number % 3 == 0 { SECOND } else { HOUR };
            let receive = |number| io::Result::Ok(timeout(patience(number), || socket.recv()).ok());
            let patient = || (0..3000).filter(|number| number % 3 != 0);
            let heard = scope(|scope| {
                scope.spawn(|| {
                    sleep(seconds(2))?;
                    try_map(patient(), 3000, |number| socket.send(format!("{number:9000}")))
                });
                try_map(0..3000, 3000, receive)
            })?;
            let expected = patient().map(|number| Some(format!("{number:9000}").into()));
            assert!(heard.into_iter().flatten().eq(expected));
            Ok(())
        })
    });
}

#[test]
fn a_peer_that_leaves_behind_a_full_inbox_is_noticed() {
    let (sender, ends) = unbounded();
    in_virtual_run(|| {
        with_work(
            move |_| sender.try_send(hang()).map_err(io::Error::other),
            |site| {
                let mut peer = peer(site)?;
                (0..20_000).for_each(|_| peer.write("hi".into()).unwrap());
                peer.flush().unwrap();
                drop(peer);
                assert_cancelled(ends.recv_timeout(seconds(100))?);
                Ok(())
            },
        )
    });
}

#[test]
fn a_close_is_answered_though_the_work_only_goes_on_sending() {
    let push = |socket: &WebSocket| {
        socket.recv()?;
        loop {
            socket.send("news").and_then(|()| sleep(200 * MILLISECOND))?;
        }
    };
    both_ways(push, |site| {
        let socket = open(site)?;
        socket.send("subscribe")?;
        socket.recv()?;
        timeout(seconds(2), || socket.close())
    });
}

/// Other systems discard what has been received when a reset comes.
#[cfg(target_os = "linux")]
#[test]
fn a_write_that_fails_loses_none_of_the_messages_that_have_come() {
    let (sender, counts) = unbounded();
    let acknowledge = move |socket: &WebSocket| {
        sleep(SECOND)?;
        let (mut count, mut failures) = (0, 0);
        while socket.recv()?.is_some() {
            (count, failures) = (count + 1, failures + u32::from(socket.send("ok").is_err()));
        }
        Ok(sender.send((count, failures > 0))?)
    };
    in_virtual_run(|| {
        with_work(acknowledge, |site| {
            let mut peer = peer(site)?;
            (0..1000).for_each(|_| peer.write(vec![0; 100].into()).unwrap());
            peer.close(None).unwrap();
            sleep(SECOND / 2)?;
            drop(peer);
            assert_eq!(counts.recv_timeout(HOUR)?, (1000, true));
            Ok(())
        })
    });
}

/// Windows cannot tell what waits in a socket.
#[cfg(unix)]
#[test]
fn a_peer_that_reads_slowly_is_kept() {
    let (sender, ends) = unbounded();
    let flood = move |socket: &WebSocket| {
        let failure = (0..).find_map(|_| socket.send(vec![0; 100_000]).err());
        sender.try_send(failure).map_err(io::Error::other)
    };
    in_virtual_run(|| {
        with_work(flood, |site| {
            let mut stream = peer(site)?.into_inner();
            for _ in 0..300 {
                stream.read_exact(&mut [0; 10_000]).and_then(|()| sleep(SECOND))?;
            }
            assert!(ends.is_empty(), "{:?}", ends.try_recv());
            Ok(())
        })
    });
}

#[test]
fn impatient_tasks_on_two_cores_and_threads_share_a_socket_and_lose_nothing() {
    const EACH: u64 = 300;
    let exchange = |socket: &WebSocket, who: u64| {
        let limit = |number: u64| Duration::from_micros(number * 37 % 200);
        let mut sum = 0;
        for number in who * EACH..(who + 1) * EACH {
            let text =
                format!("{number:0width$}", width = if number % 50 == 0 { 60_000 } else { 1 });
            let message = if who < 2 {
                socket.send(text).and_then(|()| socket.recv()).unwrap()
            } else {
                while timeout(limit(number), || socket.send(&text[..])).is_err() {}
                (number..).find_map(|tries| timeout(limit(tries), || socket.recv()).ok()).unwrap()
            };
            sum += message.unwrap().as_text().unwrap().parse::<u64>().unwrap();
        }
        sum
    };
    in_run(|| {
        with_work(echo, |site| {
            let (socket, runtime) = (Arc::new(open(site)?), Builder::new().start(2)?);
            let start = |who| {
                let socket = socket.clone();
                let work = move || exchange(&socket, who);
                runtime
                    .handle()
                    .spawn(move || if who < 2 { turnwise::unblock(work).unwrap() } else { work() })
            };
            let tasks = (0..10).map(start).collect::<io::Result<Vec<_>>>()?;
            let sums = tasks.into_iter().map(|task| task.join().unwrap());
            assert_eq!(sums.sum::<u64>(), (0..10 * EACH).sum::<u64>());
            socket.close()
        })
    });
}
