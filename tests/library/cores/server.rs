//! `net::Server`, on one thread and on two.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{self, SocketAddr};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;

use turnwise::net::{Server, TcpListener, TcpStream};
use turnwise::runtime::Handle;
use turnwise::sync::shared::Latch;
use turnwise::{Builder, inspect, scope, shield, sleep, spawn, timeout};
#[cfg(unix)]
use turnwise::{net::UnixListener, net::UnixStream, time};

use super::{Hog, thread_name};
use crate::support::*;

/// What a test has of its server.
struct Remote {
    address: SocketAddr,
    stop: Latch,
}

impl Remote {
    /// Connects, and says `word`.
    fn say(&self, word: u8) -> net::TcpStream {
        let mut stream = net::TcpStream::connect(self.address).unwrap();
        stream.set_read_timeout(Some(60 * SECOND)).and(stream.write_all(&[word])).unwrap();
        stream
    }

    fn ask(&self, word: u8) -> String {
        io::read_to_string(self.say(word)).unwrap()
    }
}

fn hear(mut stream: impl Read) -> io::Result<u8> {
    let mut word = [0];
    stream.read_exact(&mut word).map(|()| word[0])
}

/// Serves outside any run while another thread does `test`, and stops after that.
fn serving(
    set_up: impl FnOnce(Server) -> Server,
    handler: impl Fn(TcpStream) -> io::Result<()> + Sync,
    test: impl FnOnce(&Remote) + Send,
) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let remote = Remote { address: listener.local_addr().unwrap(), stop: Latch::new() };
    thread::scope(|threads| {
        threads.spawn(|| (OnDrop(|| remote.stop.set()), test(&remote)).1);
        set_up(Server::new(listener).grace(HOUR).stop_on(remote.stop.clone()))
            .serve(handler)
            .unwrap();
    });
}

#[test]
fn a_failure_ends_its_connection_alone_and_is_logged() {
    turnwise::task_local!(static BOMB: OnDrop<fn()> = OnDrop(|| panic!("in a local")));
    isolated(|| {
        let log = Log::start(log::LevelFilter::Warn);
        let handler = |mut stream: TcpStream| match hear(&stream)? {
            b'p' => panic!("boom"),
            b'l' => BOMB.with(|_| Ok(())),
            b'e' => Err(io::Error::other("bad\n\x1b[2J")),
            b'r' => Err(ErrorKind::ConnectionReset.into()),
            b'w' => hear(&stream).and_then(|word| stream.write_all(&[word])),
            _ => sleep(MILLISECOND).and_then(|()| stream.write_all(b"fine")),
        };
        for threads in [1, 2] {
            serving(
                |it| it.threads(threads).max_connections(2),
                handler,
                |server| {
                    let mut bystander = server.say(b'w');
                    for word in *b"pler" {
                        assert_eq!([server.ask(word), server.ask(b'.')], ["", "fine"]);
                    }
                    assert_eq!(bystander.write_all(b"x").and(hear(bystander)).unwrap(), b'x');
                },
            );
        }
        let text = log.text();
        for part in
            [r#"panicked: "boom""#, r#"panicked: "in a local""#, r#"failed: "bad\n\u{1b}[2J""#]
        {
            assert_eq!(text.matches(part).count(), 2, "{text}");
        }
        assert_eq!(text.matches("the connection from 127.0.0.1:").count(), 6, "{text}");
    });
}

#[test]
fn it_serves_on_the_callers_thread_unless_told_otherwise() {
    let (here, handler) =
        (thread_name(), |mut it: TcpStream| hear(&it).and(write!(it, "{}", thread_name())));
    serving(|it| it, handler, |server| assert_eq!(server.ask(0), here));
}

/// Asks a server on two threads for the names of those that serve so many clients, while `hog` has one.
fn shares_beside(hog: fn(&Handle) -> io::Result<Hog>, clients: usize) -> usize {
    let (handle, share) = (std::sync::OnceLock::new(), AtomicUsize::new(0));
    let handler = |mut stream: TcpStream| {
        handle.get_or_init(Handle::current);
        hear(&stream).and(write!(stream, "{}", thread_name()))
    };
    serving(
        |it| it.threads(2),
        handler,
        |server| {
            server.ask(0);
            let hog = hog(handle.get().unwrap()).unwrap();
            let ask = |_: &usize| (thread::sleep(MILLISECOND), server.ask(0)).1 == hog.thread;
            share.store((0..clients).filter(ask).count(), SeqCst);
        },
    );
    share.into_inner()
}

#[test]
fn a_busy_scheduler_takes_fewer_connections_and_a_stuck_one_none() {
    assert_eq!(shares_beside(Hog::stuck, 50), 0);
    assert!(shares_beside(Hog::busy, 100) < 50);
}

#[test]
fn lasting_connections_reach_every_thread_and_one_dump_shows_them_all() {
    let handler = |mut stream: TcpStream| match hear(&stream)? {
        b'd' => write!(stream, "{}", inspect::dump()),
        _ => stream.write_all(b"x").and(hear(&stream)).map(drop),
    };
    serving(
        |it| it.threads(3),
        handler,
        |server| {
            let mut clients = Vec::new();
            eventually(|| {
                clients.push(server.say(0));
                hear(&clients[clients.len() - 1]).unwrap();
                let dump = server.ask(b'd');
                let has =
                    |number| dump.contains(&format!("[on turnwise-{number}]\n  waits for data"));
                (0..3).all(has)
            });
        },
    );
}

#[test]
fn at_its_limit_it_stops_accepting_until_a_handler_ends() {
    for threads in [1, 2] {
        let (open, most) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let handler = |mut stream: TcpStream| {
            most.fetch_max(open.fetch_add(1, SeqCst) + 1, SeqCst);
            let _counted = OnDrop(|| _ = open.fetch_sub(1, SeqCst));
            hear(&stream).and(stream.write_all(b"x")).and(hear(&stream)).map(drop)
        };
        serving(
            |it| it.threads(threads).max_connections(3),
            handler,
            |server| {
                let clients = Vec::from_iter((0..50).map(|_| server.say(0)));
                eventually(|| open.load(SeqCst) == 3);
                clients.into_iter().for_each(|client| assert_eq!(hear(client).unwrap(), b'x'));
            },
        );
        assert_eq!(most.into_inner(), 3);
    }
}

#[test]
fn a_stop_closes_the_listener_and_lets_open_connections_finish() {
    for threads in [1, 2] {
        let handler = |stream: TcpStream| io::copy(&mut &stream, &mut &stream).map(drop);
        serving(
            |it| it.threads(threads),
            handler,
            |server| {
                let mut client = server.say(1);
                assert_eq!(hear(&client).unwrap(), 1);
                server.stop.set();
                eventually(|| net::TcpStream::connect(server.address).is_err());
                assert_eq!(client.write_all(&[2]).and(hear(&client)).unwrap(), 2);
            },
        );
    }
}

#[test]
fn clients_that_connected_before_the_stop_are_served() -> io::Result<()> {
    for threads in [1, 2] {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let server = Remote { address: listener.local_addr()?, stop: Latch::new() };
        let clients = Vec::from_iter((0..100).map(|number| server.say(number)));
        server.stop.set();
        let server = Server::new(listener).threads(threads).grace(HOUR).stop_on(server.stop);
        server.serve(|stream| (&stream).write_all(&[hear(&stream)?]))?;
        assert!(clients.iter().map(|client| hear(client).unwrap()).eq(0..100));
    }
    Ok(())
}

#[test]
fn after_the_grace_handlers_are_cancelled_and_it_waits_for_their_clean_up() {
    for threads in [1, 2] {
        let cleaned = AtomicUsize::new(0);
        let handler = |mut stream: TcpStream| {
            spawn(|| sleep(HOUR));
            stream.write_all(b"x")?;
            assert_cancelled(sleep(HOUR));
            shield(|| sleep(5 * MILLISECOND)).map(|()| _ = cleaned.fetch_add(1, SeqCst))
        };
        serving(
            |it| it.threads(threads).grace(5 * MILLISECOND),
            handler,
            |server| {
                (0..20).for_each(|_| assert_eq!(hear(server.say(0)).unwrap(), b'x'));
            },
        );
        assert_eq!(cleaned.into_inner(), 20);
    }
}

#[cfg(unix)] // Unix sockets are Unix-only.
#[test]
fn inside_a_run_it_serves_a_unix_listener_and_the_grace_goes_by_that_clock() {
    on_virtual_time(|| {
        let folder = tempfile::tempdir()?;
        let (path, stop, start) = (folder.path().join("socket"), Latch::new(), time::now());
        let listener = UnixListener::bind(&path)?;
        listener.set_nonblocking(true)?;
        let server = Server::new(listener).grace(HOUR).stop_on(stop.clone());
        let serving = spawn(|| server.serve(|it| io::copy(&mut &it, &mut &it).map(drop)));
        sleep(SECOND)?;
        let mut client = UnixStream::connect(&path)?;
        assert_eq!(client.write_all(b"x").and(hear(&client))?, b'x');
        stop.set();
        serving.join()??;
        assert_eq!((time::now() - start, client.read(&mut [0])?), (HOUR + SECOND, 0));
        Ok(())
    });
}

#[test]
fn cancelling_the_caller_stops_it_without_grace_whether_it_serves_or_drains() {
    for (threads, is_draining) in [(1, false), (1, true), (2, false), (2, true)] {
        in_both_idle_modes(|| {
            let (listener, stop) = (TcpListener::bind("127.0.0.1:0")?, Latch::new());
            let (address, ended) = (listener.local_addr()?, AtomicUsize::new(0));
            let server = Server::new(listener).threads(threads).grace(HOUR).stop_on(stop.clone());
            let handler = |mut stream: TcpStream| {
                let _counted = OnDrop(|| _ = ended.fetch_add(1, SeqCst));
                stream.write_all(b"x").and(sleep(HOUR))
            };
            scope(|scope| {
                let serving = scope.spawn(|| server.serve(handler));
                hear(TcpStream::connect(address)?)?;
                if is_draining {
                    stop.set();
                    eventually(|| inspect::dump().to_string().contains("connections to end"));
                }
                serving.cancel();
                assert_cancelled(serving.join()?);
                assert_eq!(ended.load(SeqCst), 1);
                Ok(())
            })
        });
    }
}

#[test]
fn its_threads_have_the_settings_of_the_callers_scheduler() {
    check(Builder::new().stack_size(128 << 10), || {
        let (listener, stop) = (TcpListener::bind("127.0.0.1:0")?, Latch::new());
        let client = TcpStream::connect(listener.local_addr()?)?;
        Server::new(listener).threads(2).stop_on(stop.clone()).serve(|mut stream| {
            let stats = (stop.set(), inspect::stats()).1;
            write!(stream, "{}", stats.stack_bytes / (stats.stacks + stats.idle_stacks) / 1024)
        })?;
        io::read_to_string(client).map(|size| assert_eq!(size, "128"))
    });
}

#[test]
fn bad_settings_and_a_dead_listener_are_errors() {
    let server = || Server::new(TcpListener::bind("127.0.0.1:0").unwrap());
    assert_kind(server().threads(0).serve(|_| Ok(())), ErrorKind::InvalidInput);
    assert_kind(server().max_connections(0).serve(|_| Ok(())), ErrorKind::InvalidInput);
    on_real_time(|| {
        assert_kind(timeout(MILLISECOND, || server().serve(|_| Ok(()))), ErrorKind::TimedOut);
        let not_listening = TcpListener::from(OwnedSocket::from(tcp_pair()?.0));
        assert_kind(Server::new(not_listening).serve(|_| Ok(())), ErrorKind::InvalidInput);
        Ok(())
    });
}

#[test]
fn the_callers_dumps_cover_its_threads_while_it_serves() {
    on_real_time(|| {
        let (listener, stop) = (TcpListener::bind("127.0.0.1:0")?, Latch::new());
        let client = TcpStream::connect(listener.local_addr()?)?;
        let server = Server::new(listener).threads(2).stop_on(stop.clone());
        let serving = spawn(|| server.serve(|stream| hear(stream).map(drop)));
        let waits = || {
            inspect::dump()
                .tasks
                .into_iter()
                .find(|task| task.scheduler > 0 && task.identity.id > 1)
        };
        eventually(|| waits().is_some());
        assert_eq!(
            (waits().unwrap().identity.spawned_at.file(), inspect::stats().schedulers),
            (file!(), 3)
        );
        drop(client);
        stop.set();
        serving.join()??;
        assert_eq!((inspect::stats().schedulers, inspect::dump().tasks.len()), (1, 1));
        Ok(())
    });
}

#[test]
fn what_a_handler_has_spawned_gets_the_grace_too() {
    static WRITTEN: AtomicUsize = AtomicUsize::new(0);
    let handler = |stream: TcpStream| {
        spawn(|| sleep(50 * MILLISECOND).map(|()| WRITTEN.fetch_add(1, SeqCst)));
        turnwise::task::Builder::new().daemon(true).spawn(|| sleep(HOUR))?;
        hear(stream).map(drop)
    };
    for threads in [1, 2] {
        serving(|it| it.threads(threads), handler, |server| assert_eq!(server.ask(0), ""));
        assert_eq!(WRITTEN.load(SeqCst), threads);
    }
}

#[test]
fn a_server_that_a_panic_ends_outlasts_the_handlers_that_borrow_from_it() {
    on_real_time(|| {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let (_client, stage) = (TcpStream::connect(listener.local_addr()?)?, AtomicUsize::new(0));
        let handler = |_| {
            stage.store(1, SeqCst);
            assert_cancelled(sleep(HOUR));
            shield(|| sleep(50 * MILLISECOND)).map(|()| stage.store(2, SeqCst))
        };
        let message = panic_of(|| {
            scope(|scope| {
                scope.spawn(|| Server::new(listener).threads(2).serve(handler));
                eventually(|| stage.load(SeqCst) == 1);
                panic!("planned");
            })
        });
        assert_eq!((&*message, stage.load(SeqCst)), ("planned", 2));
        Ok(())
    });
}

#[cfg(target_os = "linux")] // Not every system tells the time of keep-alive.
#[test]
fn clients_that_came_before_the_server_and_after_it_have_keep_alive() {
    on_real_time(|| {
        let (listener, stop) = (TcpListener::bind("127.0.0.1:0")?, Latch::new());
        let address = listener.local_addr()?;
        let early = [TcpStream::connect(address)?, TcpStream::connect(address)?];
        let tell = |stream: TcpStream| {
            let socket = socket2::SockRef::from(&stream);
            write!(&stream, "{} {:?}", socket.keepalive()?, socket.tcp_keepalive_time()?)
        };
        let server = Server::new(listener).max_connections(1).tcp_keep_alive(Some(21 * SECOND));
        turnwise::scope(|scope| {
            let server = scope.spawn(|| server.stop_on(stop.clone()).serve(tell));
            let late = (0..3).map(|_| {
                turnwise::sleep(10 * MILLISECOND)
                    .and_then(|()| TcpStream::connect(address))
                    .unwrap()
            });
            for client in early.into_iter().chain(late) {
                assert_eq!(io::read_to_string(client)?, "true 7s");
            }
            stop.set();
            server.join()?
        })
    });
}
