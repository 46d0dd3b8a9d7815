//! Many tasks that wait on one descriptor.

use std::io::{self, Read, Write};
use std::thread;
#[cfg(unix)]
use std::{cell::RefCell, io::ErrorKind, os::unix::net};

use turnwise::io::pipe;
use turnwise::net::TcpListener;
use turnwise::{inspect, scope, select, sleep, timeout, yield_now};
#[cfg(unix)]
use turnwise::{io::Fd, net::UnixDatagram};

use crate::support::*;

/// Parks a thousand tasks in `wait`. Each `fire` must serve the next of them, for a few resumes.
fn assert_one_by_one(wait: impl Fn() -> io::Result<()>, fire: impl Fn()) -> io::Result<()> {
    scope(|scope| {
        let tasks = Vec::from_iter((0..1000).map(|_| scope.spawn(&wait)));
        settle();
        for task in tasks.into_iter().take(20) {
            let before = inspect::stats().resumes;
            fire();
            task.join()??;
            settle();
            assert!(inspect::stats().resumes - before <= 20);
        }
        scope.cancel();
        Ok(())
    })
}

#[test]
fn one_connection_wakes_one_of_a_thousand_acceptors() {
    on_real_time(|| {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let connect =
            || drop(std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap());
        assert_one_by_one(|| listener.accept().map(drop), connect)?;
        // A task that has only looked keeps its turn for the call that follows.
        let look_first = || select! { readable(listener) => listener.accept().map(drop), sleep(HOUR) => Ok(()) }?;
        assert_one_by_one(look_first, connect)
    });
}

#[test]
fn one_message_wakes_one_of_a_thousand_readers() {
    on_real_time(|| {
        let (reader, writer) = pipe()?;
        assert_one_by_one(|| (&reader).read_exact(&mut [0]), || _ = writer.try_write(b"x").unwrap())
    });
}

#[cfg(unix)] // `Fd` is Unix-only.
#[test]
fn one_message_wakes_one_of_a_thousand_users_calls() {
    on_real_time(|| {
        let (near, far) = net::UnixDatagram::pair()?;
        let near = Fd::new(near)?;
        let receive = || near.read_with(|socket| socket.recv(&mut [0])).map(drop);
        assert_one_by_one(receive, || _ = far.send(b"x").unwrap())
    });
}

#[test]
fn a_burst_is_served_in_order_and_the_end_of_the_stream_reaches_all() {
    in_both_idle_modes(|| {
        let (reader, mut writer) = pipe()?;
        scope(|scope| {
            let read = || {
                let mut byte = [0];
                ((&reader).read(&mut byte).unwrap() == 1).then_some(byte[0])
            };
            let tasks = Vec::from_iter((0..1000).map(|_| scope.spawn(read)));
            sleep(MILLISECOND)?;
            writer.write_all(&Vec::from_iter(0..200))?;
            drop(writer);
            let expected = (0..200).map(Some).chain([None; 800]);
            assert!(tasks.into_iter().map(|task| task.join().unwrap()).eq(expected));
            Ok(())
        })
    });
}

#[test]
fn news_passes_over_waiters_that_have_given_up() {
    on_virtual_time(|| {
        let (reader, writer) = pipe()?;
        scope(|scope| {
            let tasks = [(); 4].map(|()| scope.spawn(|| (&reader).read_exact(&mut [0])));
            settle();
            writer.try_write(b"ab")?;
            [0, 2].into_iter().for_each(|index| tasks[index].cancel());
            assert_eq!(tasks.map(|task| task.join().unwrap().is_ok()), [false, true, false, true]);
            Ok(())
        })
    });
}

#[test]
fn small_writes_do_not_starve_a_writer_that_waits() {
    in_both_idle_modes(|| {
        let (near, far) = local_pair()?;
        while near.try_write(&[0; 100]).is_ok() {}
        scope(|scope| {
            let waiter = scope.spawn(|| (&near).write_all(b"!"));
            yield_now()?;
            // This would refill the socket long before it polls writable.
            scope.spawn(|| while (&near).write_all(&[0; 100]).is_ok() {});
            let is_served = |_| {
                far.try_read(&mut [0; 100]).and_then(|_| yield_now()).is_err()
                    || waiter.is_finished()
            };
            assert!((0..100_000).any(is_served));
            waiter.join()??;
            scope.cancel();
            Ok(())
        })
    });
}

#[cfg(unix)] // `Fd` is Unix-only.
#[test]
fn calls_that_need_no_data_do_not_queue() {
    on_virtual_time(|| {
        let (reader, _writer) = pipe()?;
        let reader = Fd::new(reader)?;
        scope(|scope| {
            scope.spawn(|| (&reader).read(&mut [0]));
            settle();
            assert_eq!(timeout(SECOND, || (&reader).read(&mut []))?, 0);
            assert_eq!(
                timeout(SECOND, || reader.read_with(|_| Ok("from a buffer")))?,
                "from a buffer"
            );
            scope.cancel();
            Ok(())
        })
    });
}

/// As with a C library that has many requests under way on one connection.
#[cfg(unix)] // `Fd` is Unix-only.
#[test]
fn a_users_call_may_read_on_behalf_of_those_behind_it() {
    in_both_idle_modes(|| {
        let ((near, far), replies) = (net::UnixDatagram::pair()?, &RefCell::new(Vec::new()));
        let near = &Fd::new(near)?;
        let await_reply = |wanted| {
            near.read_with(|socket| {
                let mut reply = [0];
                while socket.recv(&mut reply).is_ok() {
                    replies.borrow_mut().push(reply[0]);
                }
                replies.borrow().contains(&wanted).then_some(()).ok_or(ErrorKind::WouldBlock.into())
            })
        };
        scope(|scope| {
            let mut tasks = Vec::from([0, 1, 2, 3].map(|id| scope.spawn(move || await_reply(id))));
            while let Some(last) = tasks.pop() {
                sleep(MILLISECOND)?;
                far.send(&[tasks.len() as u8])?;
                last.join()??;
            }
            Ok(())
        })
    });
}

#[cfg(unix)] // Unix sockets are Unix-only.
#[test]
fn senders_to_a_full_unix_socket_take_turns() {
    on_virtual_time(|| {
        let folder = tempfile::tempdir()?;
        let path = &folder.path().join("socket");
        let receiver = UnixDatagram::bind(path)?;
        let send = |name: u8| UnixDatagram::unbound()?.send_to(&[name], path);
        scope(|scope| {
            scope.spawn(|| while send(b'g').is_ok() {});
            sleep(SECOND)?;
            let patient = scope.spawn(|| send(b'p'));
            let hurried = UnixDatagram::unbound()?;
            hurried.set_write_timeout(Some(SECOND))?;
            assert_kind(hurried.send_to(b"h", path), ErrorKind::TimedOut);
            for is_served in [false, true] {
                receiver.recv(&mut [0])?;
                sleep(SECOND)?;
                assert_eq!(patient.is_finished(), is_served);
            }
            scope.cancel();
            Ok(())
        })
    });
}

#[cfg(unix)] // Unix sockets are Unix-only.
#[test]
fn a_sender_whose_own_buffer_is_full_holds_up_nobody() {
    on_virtual_time(|| {
        let folder = tempfile::tempdir()?;
        let [deaf, empty] = ["deaf", "empty"].map(|name| folder.path().join(name));
        let _peers = (UnixDatagram::bind(&deaf)?, UnixDatagram::bind(&empty)?);
        let stuck = UnixDatagram::unbound()?;
        socket2::SockRef::from(&stuck).set_send_buffer_size(8 << 10)?;
        while timeout(SECOND, || stuck.send_to(&[0; 8 << 10], &deaf)).is_ok() {}
        scope(|scope| {
            scope.spawn(|| assert_cancelled(stuck.send_to(b"x", &empty)));
            sleep(SECOND)?;
            let sent = timeout(SECOND, || UnixDatagram::unbound()?.send_to(b"x", &empty));
            scope.cancel();
            sent.map(drop)
        })
    });
}

#[cfg(unix)] // Unix sockets are Unix-only.
#[test]
fn data_that_came_in_time_beats_the_deadline_of_everyone_in_line() {
    in_both_idle_modes(|| {
        let (near, far) = UnixDatagram::pair()?;
        let limit = 200 * MILLISECOND;
        near.set_read_timeout(Some(limit))?;
        scope(|scope| {
            let tasks = [HOUR, limit / 2, HOUR, limit / 2, HOUR]
                .map(|own_limit| (own_limit, &near))
                .map(|(limit, near)| scope.spawn(move || timeout(limit, || near.recv(&mut [0]))));
            scope.spawn(|| {
                (0..4).for_each(|_| _ = far.try_send(b"x").unwrap());
                thread::sleep(limit);
            });
            let received = tasks.into_iter().filter_map(|task| task.join().unwrap().ok());
            assert_eq!(received.count(), 4);
            Ok(())
        })
    });
}

#[test]
fn on_a_stream_socket_news_passes_in_order_whoever_has_given_up() {
    for gives_up in [[false; 3], [true, false, false], [false, true, false], [true, true, false]] {
        in_both_idle_modes(|| {
            let (near, far) = local_pair()?;
            let read = || {
                let mut byte = [0];
                timeout(100 * MILLISECOND, || (&near).read_exact(&mut byte)).map(|()| byte[0])
            };
            scope(|scope| {
                let tasks = gives_up.map(|gives_up| (scope.spawn(read), gives_up));
                yield_now()?;
                tasks.iter().filter(|task| task.1).for_each(|task| task.0.cancel());
                far.try_write(b"abc")?;
                thread::sleep(110 * MILLISECOND);
                // One that is cancelled while the line is being served has a last try, and may get a byte.
                let got = tasks.map(|(task, gives_up)| (task.join().unwrap().ok(), gives_up));
                let stayers = got.iter().filter(|(_, gives_up)| !gives_up);
                assert!(stayers.map(|(byte, _)| byte.unwrap()).is_sorted(), "{got:?}");
                let mut left = [0; 3];
                let count = near.try_read(&mut left).unwrap_or(0);
                let mut all = Vec::from_iter(got.iter().filter_map(|(byte, _)| *byte));
                all.sort();
                assert_eq!([&all, &left[..count]].concat(), b"abc");
                Ok(())
            })
        });
    }
}

#[cfg(target_os = "linux")] // It needs epoll's order of events.
#[test]
fn a_reader_that_is_woken_in_vain_keeps_its_deadline() {
    on_virtual_time(|| {
        let (near, far) = local_pair()?;
        let (thief, thiefs_peer) = local_pair()?;
        near.set_read_timeout(Some(10 * SECOND))?;
        let start = turnwise::time::now();
        scope(|scope| {
            let read = || {
                (
                    (&near).read(&mut [0]).map_err(|error| error.kind()),
                    turnwise::time::now() - start,
                )
            };
            let first = scope.spawn(read);
            sleep(SECOND)?;
            let second = scope.spawn(read);
            // One poll wakes the thief and then the first reader. On the ring there is nothing left to steal.
            let theft = scope.spawn(|| thief.readable().map(|()| near.try_read(&mut [0]).is_ok()));
            sleep(SECOND)?;
            thiefs_peer.try_write(b"x").and_then(|_| far.try_write(b"x"))?;
            let first_outcome = match theft.join()?? {
                true => (Err(ErrorKind::TimedOut), 10 * SECOND),
                false => (Ok(1), 2 * SECOND),
            };
            assert!(
                first_outcome.0.is_err()
                    || inspect::stats().io_uring
                    || cfg!(polling_test_poll_backend)
            );
            assert_eq!(
                [first.join()?, second.join()?],
                [first_outcome, (Err(ErrorKind::TimedOut), 11 * SECOND)]
            );
            Ok(())
        })
    });
}

/// An eventfd polls writable while it has room for 1, but a larger write may still block.
#[cfg(target_os = "linux")]
#[test]
fn a_first_waiter_that_cannot_use_the_event_does_not_hide_it() {
    on_real_time(|| {
        use rustix::event::{EventfdFlags, eventfd};
        let counter = Fd::new(eventfd(10, EventfdFlags::CLOEXEC)?)?;
        scope(|scope| {
            scope.spawn(|| (&counter).write(&(u64::MAX - 5).to_ne_bytes()));
            yield_now()?;
            let written = timeout(60 * SECOND, || (&counter).write(&1_u64.to_ne_bytes()));
            scope.cancel();
            written.map(drop)
        })
    });
}
