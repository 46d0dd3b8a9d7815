//! Sockets on io_uring. Where the kernel refuses the ring these run on the poller, but `.ci/ring` insists.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::process::Stdio;
use std::rc::Rc;
use std::time::Duration;

use turnwise::net::{TcpListener, TcpStream, UnixStream};
use turnwise::{Builder, inspect, scope, sleep, spawn, timeout, yield_now};

use crate::support::*;

#[track_caller]
fn on_ring(test: impl FnOnce() -> io::Result<()>) {
    check(Builder::new().prefer_io_uring(), || {
        assert!(inspect::stats().io_uring || !cfg!(turnwise_on_ring));
        test()
    });
}

/// Up to about as long as a wake-up takes, so that either side of a race can win.
fn a_moment(random: &mut fastrand::Rng) -> Duration {
    Duration::from_micros(random.u64(1..200))
}

#[test]
#[cfg(not(turnwise_on_ring))]
fn the_feature_alone_changes_nothing() {
    assert!(!turnwise::run(|| inspect::stats().io_uring));
}

#[test]
#[cfg(turnwise_on_ring)]
fn every_run_is_on_the_ring() {
    assert!(turnwise::run(|| inspect::stats().io_uring));
}

#[test]
fn reads_that_race_their_timeouts_lose_no_byte_and_leave_their_buffers_alone() {
    const UNTOUCHED: [u8; 8] = [0xaa; 8];
    let sent = noise(1, 3000);
    let (mut far, near) = std::os::unix::net::UnixStream::pair().unwrap();
    std::thread::scope(|threads| {
        threads.spawn(|| {
            let mut random = fastrand::Rng::with_seed(2);
            for piece in sent.chunks(3) {
                std::thread::sleep(a_moment(&mut random));
                far.write_all(piece).unwrap();
            }
        });
        on_ring(|| {
            let (mut near, mut random) = (UnixStream::from_std(near)?, fastrand::Rng::with_seed(3));
            let (mut received, mut given_up) = (Vec::<u8>::new(), Vec::new());
            while received.len() < sent.len() {
                let (mut buffer, limit) = (Box::new(UNTOUCHED), a_moment(&mut random));
                near.set_read_timeout(random.bool().then_some(limit))?;
                match timeout(limit, || near.read(&mut *buffer)) {
                    Ok(count) => received.extend(&buffer[..count]),
                    Err(error) if error.kind() == ErrorKind::TimedOut => given_up.push(buffer),
                    Err(error) => return Err(error),
                }
            }
            assert_eq!(received, sent);
            assert!(!given_up.is_empty() && given_up.iter().all(|buffer| **buffer == UNTOUCHED));
            Ok(())
        });
    });
}

#[test]
fn a_cancelled_read_either_returns_its_byte_or_leaves_it() {
    on_ring(|| {
        let (near, far) = tcp_pair()?;
        far.set_nodelay(true)?;
        // Every order of the call's submission, the byte's arrival and the cancel.
        for (byte, steps) in (0..).zip(["wc", "cw", "swc", "scw", "wsc", "swsc", "scsw", "scyw"]) {
            let mut buffer = [0xff];
            let outcome = scope(|scope| {
                let reader = scope.spawn(|| (&near).read(&mut buffer));
                yield_now()?;
                for step in steps.chars() {
                    match step {
                        'w' => assert_eq!(far.try_write(&[byte])?, 1),
                        'c' => reader.cancel(),
                        's' => sleep(MILLISECOND)?,
                        _ => yield_now()?,
                    }
                }
                reader.join()?
            });
            if outcome.is_err() {
                assert_cancelled(outcome);
                let mut left = [0xff];
                (&near).read_exact(&mut left)?;
                assert_eq!((buffer, left), ([0xff], [byte]), "{steps}");
            } else {
                assert_eq!((outcome?, buffer), (1, [byte]), "{steps}");
                assert!(steps.find('w') < steps.find('c'), "{steps}");
            }
            assert_kind(near.try_read(&mut [0]), ErrorKind::WouldBlock);
        }
        Ok(())
    });
}

#[test]
fn writes_that_race_their_timeouts_send_just_what_they_report() {
    on_ring(|| {
        let ((mut near, mut far), sent) = (UnixStream::pair()?, noise(4, 8 << 20));
        let reader = spawn(move || {
            let (mut random, mut received) = (fastrand::Rng::with_seed(5), Vec::new());
            while (&mut far).take(64 << 10).read_to_end(&mut received)? > 0 {
                sleep(5 * a_moment(&mut random))?;
            }
            io::Result::Ok(received)
        });
        let (mut random, mut rest, mut timeouts) = (fastrand::Rng::with_seed(6), &sent[..], 0);
        while !rest.is_empty() {
            let piece = &rest[..random.usize(1..40_000).min(rest.len())];
            match timeout(a_moment(&mut random), || near.write(piece)) {
                Ok(count) => rest = &rest[count..],
                Err(error) if error.kind() == ErrorKind::TimedOut => timeouts += 1,
                Err(error) => return Err(error),
            }
        }
        drop(near);
        assert!(reader.join()?? == sent && timeouts > 0);
        Ok(())
    });
}

#[test]
fn accepts_that_race_their_timeouts_lose_no_client() {
    const CLIENTS: usize = 300;
    on_ring(|| {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let address = listener.local_addr()?;
        let clients = std::thread::spawn(move || {
            let mut random = fastrand::Rng::with_seed(7);
            let connect = |_| {
                std::thread::sleep(a_moment(&mut random));
                std::net::TcpStream::connect(address)?.local_addr()
            };
            (0..CLIENTS).map(connect).collect::<io::Result<Vec<_>>>()
        });
        let (mut random, mut peers) = (fastrand::Rng::with_seed(8), Vec::new());
        while !clients.is_finished() {
            match timeout(a_moment(&mut random), || listener.accept()) {
                Ok((_, peer)) => peers.push(peer),
                Err(error) => assert_eq!(error.kind(), ErrorKind::TimedOut),
            }
        }
        while peers.len() < CLIENTS {
            peers.push(timeout(60 * SECOND, || listener.accept())?.1);
        }
        assert_eq!(peers, clients.join().unwrap()?);
        Ok(())
    });
}

#[test]
fn a_cancelled_accept_does_not_keep_its_client_from_another_handle() {
    on_ring(|| {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let (address, clone) = (listener.local_addr()?, listener.try_clone()?);
        scope(|scope| {
            let acceptors =
                [&listener, &clone].map(|it| scope.spawn(|| timeout(60 * SECOND, || it.accept())));
            sleep(MILLISECOND)?;
            let client = std::net::TcpStream::connect(address)?;
            let [first, second] = acceptors;
            first.cancel();
            let accepted = match first.join()? {
                Ok(accepted) => (second.cancel(), accepted).1,
                Err(_) => second.join()??,
            };
            assert_eq!(accepted.1, client.local_addr()?);
            Ok(())
        })
    });
}

#[test]
fn data_beats_the_deadline_of_a_reader_behind_one_that_is_cancelled() {
    on_ring(|| {
        let (near, far) = UnixStream::pair()?;
        scope(|scope| {
            let first = scope.spawn(|| (&near).read(&mut [0]));
            let second = scope.spawn(|| timeout(50 * MILLISECOND, || (&near).read(&mut [0])));
            settle();
            first.cancel();
            yield_now()?;
            assert_eq!(far.try_write(b"ab")?, 2);
            std::thread::sleep(60 * MILLISECOND);
            assert_eq!(second.join()??, 1);
            Ok(())
        })
    });
}

/// An idle dispatcher takes only the first few results, and one of their tasks then blocks the thread.
#[test]
fn data_beats_the_deadlines_of_more_readers_than_one_wait_serves() {
    on_ring(|| {
        let (pairs, limit) = ([(); 200].map(|()| UnixStream::pair().unwrap()), 300 * MILLISECOND);
        let has_blocked = Cell::new(false);
        let read = |mut near: &UnixStream| {
            let result = timeout(limit, || near.read_exact(&mut [0]));
            if !has_blocked.replace(true) {
                std::thread::sleep(limit);
            }
            result
        };
        scope(|scope| {
            let readers = pairs.each_ref().map(|(near, _)| scope.spawn(|| read(near)));
            scope.spawn(|| {
                pairs.iter().for_each(|(_, far)| assert_eq!(far.try_write(b"x").unwrap(), 1))
            });
            readers.into_iter().try_for_each(|reader| reader.join()?)
        })
    });
}

#[test]
fn an_io_whose_read_is_given_up_as_its_bytes_come_leaves_them_in_its_stream() {
    on_ring(|| {
        let ((near, mut far), mut byte) = (UnixStream::pair()?, [0]);
        let mut near = turnwise::future::Io::new(near);
        let mut context = std::task::Context::from_waker(std::task::Waker::noop());
        assert!(near.poll_read(&mut context, &mut byte).is_pending());
        far.write_all(b"x")?;
        eventually(|| inspect::stats().descriptor_waits == 0);
        yield_now()?;
        near.into_inner().into_std()?.read_exact(&mut byte)?;
        assert_eq!(byte, *b"x");
        Ok(())
    });
}

#[test]
fn a_task_that_unwinds_makes_the_plain_call() {
    on_ring(|| {
        let ((near, mut far), (_quiet, mut idle)) = (UnixStream::pair()?, UnixStream::pair()?);
        // Its queued read would otherwise draw the write into a batch.
        let bystander = spawn(move || idle.read(&mut [0]));
        let failed = spawn(move || {
            let _farewell = OnDrop(|| (&near).write_all(b"bye").unwrap());
            std::panic::resume_unwind(Box::new(()));
        });
        assert!(failed.join().is_err());
        assert_eq!(io::read_to_string(&mut far)?, "bye");
        bystander.cancel();
        assert_cancelled(bystander.join()?);
        Ok(())
    });
}

/// Far more calls than either of the ring's queues holds begin, complete and are cancelled at once. The server
/// has a process of its own, as both ends together would pass the usual limit on descriptors.
#[test]
fn echo_holds_ten_thousand_connections_and_cancels_them() {
    const CONNECTIONS: usize = 10_000;
    set_limit(rustix::process::Resource::Nofile, None);
    let mut server = child_running(|| {
        on_ring(|| {
            let (listener, served) = (TcpListener::bind("127.0.0.1:0")?, &Cell::new(0));
            eprintln!("{}", listener.local_addr()?);
            let echo = |mut stream: TcpStream| -> io::Result<()> {
                let mut number = [0; 8];
                loop {
                    stream.read_exact(&mut number).and_then(|()| stream.write_all(&number))?;
                    served.update(|served| served + 1);
                }
            };
            scope(|scope| {
                let serve =
                    |_| listener.accept().map(|(stream, _)| scope.spawn(move || echo(stream)));
                let tasks = timeout(300 * SECOND, || {
                    (0..CONNECTIONS).map(serve).collect::<io::Result<Vec<_>>>()
                })?;
                eventually(|| served.get() == 2 * CONNECTIONS);
                assert_eq!(inspect::stats().descriptor_waits, CONNECTIONS);
                tasks.iter().for_each(|task| task.cancel());
                tasks.into_iter().for_each(|task| assert_cancelled(task.join().unwrap()));
                Ok(())
            })
        });
    });
    let mut server = server.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut address = String::new();
    BufReader::new(server.stderr.as_mut().unwrap()).read_line(&mut address).unwrap();
    let connect = |_| std::net::TcpStream::connect(address.trim()).unwrap();
    let clients = Vec::from_iter((0..CONNECTIONS).map(connect));
    for _ in 0..2 {
        for (number, mut client) in clients.iter().enumerate() {
            client.write_all(&number.to_le_bytes()).unwrap();
        }
        for (number, mut client) in clients.iter().enumerate() {
            let mut answer = [0; 8];
            client.read_exact(&mut answer).unwrap();
            assert_eq!(answer, number.to_le_bytes());
        }
    }
    finished(server.wait_with_output().unwrap());
}

#[test]
fn a_pipe_a_thread_and_a_timer_each_end_a_wait_in_the_ring() {
    on_ring(|| {
        let (_quiet, mut idle) = UnixStream::pair()?;
        let bystander = spawn(move || idle.read(&mut [0]));
        let (mut reader, mut writer) = turnwise::io::pipe()?;
        let (sender, receiver) = turnwise::channel::shared::bounded(1);
        std::thread::spawn(move || {
            std::thread::sleep(20 * MILLISECOND);
            writer.write_all(b"x").unwrap();
            std::thread::sleep(20 * MILLISECOND);
            sender.send(()).unwrap();
        });
        reader.read_exact(&mut [0])?;
        receiver.recv()?;
        sleep(20 * MILLISECOND)?;
        assert!(inspect::stats().poller_waits < 20, "{:?}", inspect::stats());
        bystander.cancel();
        assert_cancelled(bystander.join()?);
        Ok(())
    });
}

/// Sends a word to a task that waits for it, and says whether that went through the ring.
fn exchange() -> bool {
    let outcome = Builder::new().prefer_io_uring().run(|| {
        let (mut near, far) = tcp_pair()?;
        let reader = spawn(move || io::read_to_string(far));
        sleep(MILLISECOND).and_then(|()| near.write_all(b"word")).map(|()| drop(near))?;
        assert_eq!(reader.join()??, "word");
        io::Result::Ok(inspect::stats().io_uring)
    });
    outcome.unwrap().unwrap()
}

#[test]
#[cfg(target_os = "linux")]
fn a_run_whose_ring_is_refused_polls_and_says_so() {
    isolated(|| {
        let log = Log::start(log::LevelFilter::Info);
        let is_allowed = exchange();
        assert_eq!(log.text().contains("sockets go through io_uring"), is_allowed);
        for call in [libc::SYS_io_uring_enter, libc::SYS_io_uring_setup] {
            let (known, refuse) =
                (log.text().len(), || crate::seccomp::fail(call, None, libc::EPERM));
            assert!(!std::thread::scope(|it| it
                .spawn(|| (refuse(), exchange()).1)
                .join()
                .unwrap()));
            assert_has(&log.text()[known..], "io_uring cannot be used, so sockets are polled: ");
        }
    });
}

#[test]
fn a_child_that_goes_on_in_its_parents_place_finishes_the_pending_calls() {
    isolated(|| {
        on_ring(|| {
            let (mut near, far) = UnixStream::pair()?;
            let reader = spawn(move || io::read_to_string(far));
            let (sender, shared) = UnixStream::pair()?;
            let read_byte = |stream: Rc<UnixStream>| {
                let mut byte = [0];
                (&*stream).read_exact(&mut byte).map(|()| byte)
            };
            let shared = Rc::new(shared);
            let in_line = [shared.clone(), shared].map(|it| spawn(move || read_byte(it)));
            sleep(MILLISECOND)?;
            // This task's budget runs out as its read begins, so it has yielded there at the fork.
            let ((mut waker, mut late), (spender, _spent)) =
                (UnixStream::pair()?, turnwise::channel::unbounded());
            let late = spawn(move || {
                (0..125).try_for_each(|_| spender.send(()))?;
                late.read(&mut [0])
            });
            yield_now()?;
            // SAFETY: the harness's other thread only waits, and the parent ends without using its run.
            unsafe {
                if let child @ 1.. = libc::fork() {
                    let mut status = -1;
                    libc::waitpid(child, &mut status, 0);
                    libc::_exit((status != 0).into());
                }
            }
            near.write_all(b"word").and_then(|()| near.shutdown(std::net::Shutdown::Write))?;
            assert_eq!((&*reader.join()??, inspect::stats().io_uring), ("word", false));
            // The call that the ring gave back has kept its place.
            sleep(MILLISECOND)?;
            (&sender).write_all(b"ab")?;
            assert_eq!(in_line.map(|task| task.join().unwrap().unwrap()), [*b"a", *b"b"]);
            waker.write_all(b"x")?;
            assert_eq!(late.join()??, 1);
            eprintln!("the child's body has finished");
            std::process::exit(0)
        });
    });
}

#[test]
fn the_end_of_a_run_interrupts_no_later_call() {
    let (mut near, _far) = std::os::unix::net::UnixStream::pair().unwrap();
    near.set_read_timeout(Some(300 * MILLISECOND)).unwrap();
    for _ in 0..3 {
        on_ring(|| {
            let (mut near, mut far) = UnixStream::pair()?;
            spawn(move || far.write_all(b"x"));
            near.read_exact(&mut [0])
        });
        assert_kind(near.read(&mut [0]), ErrorKind::WouldBlock);
    }
}
