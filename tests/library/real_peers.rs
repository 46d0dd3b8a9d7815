//! Virtual time holds for the answer of a peer outside the run, and for no other.
//!
//! The hold's limit is an hour, so a hold that should not be is a hang.

use std::io::{self, ErrorKind, Read, Write};
use std::sync::{Arc, mpsc};
use std::task::{Context, Wake, Waker};
use std::time::{Duration, Instant};
use std::{net, thread};

use turnwise::future::Io;
use turnwise::net::{Server, TcpListener, TcpStream, UdpSocket};
use turnwise::sync::shared::Latch;
use turnwise::{Builder, block_on, scope, select, sleep, spawn, time, timeout};

use crate::support::*;

/// Longer than any hold that does not wait for an answer.
const THINKING: Duration = Duration::from_millis(400);

#[track_caller]
fn patiently(test: impl FnOnce() -> io::Result<()>) {
    check(Builder::new().virtual_time().hold_limit(HOUR), test);
}

/// For a peer that must act within a hold that waits for no answer. Such a hold has a fixed length, and a busy machine can keep
/// a thread from running for longer. So a try may time out, but only after a whole hold, and one try must succeed.
#[track_caller]
fn within_a_short_hold(test: impl Fn() -> io::Result<()>) {
    const SHORT_HOLD: Duration = Duration::from_millis(250);
    for _ in 0..5 {
        let (start, mut was_late) = (Instant::now(), false);
        patiently(|| {
            let result = test();
            was_late = start.elapsed() >= SHORT_HOLD
                && result.as_ref().is_err_and(|error| error.kind() == ErrorKind::TimedOut);
            if was_late { Ok(()) } else { result }
        });
        if !was_late {
            return;
        }
    }
    panic!("every try has timed out");
}

/// Answers each byte with itself, after a while.
fn echo_slowly(mut stream: impl Read + Write) -> io::Result<()> {
    let mut byte = [0];
    while stream.read(&mut byte)? == 1 {
        thread::sleep(THINKING);
        stream.write_all(&byte)?;
    }
    Ok(())
}

fn outside(serve: fn(net::TcpStream) -> io::Result<()>) -> io::Result<TcpStream> {
    let listener = net::TcpListener::bind("127.0.0.1:0")?;
    let (address, (tell, has_started)) = (listener.local_addr()?, mpsc::channel());
    thread::spawn(move || (tell.send(()), serve(listener.accept()?.0)).1);
    // A real server runs before its client connects.
    has_started.recv().unwrap();
    TcpStream::connect(address)
}

fn ask(mut stream: impl Read + Write) -> io::Result<()> {
    stream.write_all(b"?")?;
    stream.read_exact(&mut [0])
}

#[test]
fn an_answer_beats_its_deadline_however_it_is_awaited_and_then_the_clock_goes_on() {
    let made_before = outside(echo_slowly).unwrap();
    patiently(|| {
        let (start, stream) = (time::now(), outside(echo_slowly)?);
        timeout(SECOND, || ask(&made_before))?;
        timeout(SECOND, || ask(&stream))?;
        stream.try_write(b"?")?;
        assert!(select! { readable(stream) => true, sleep(SECOND) => false }?);
        stream.try_read(&mut [0])?;

        // As a library's driver does, the reader waits before the question is written, and after it is answered.
        let (mut polled, answered) = (Io::new(stream.try_clone()?), Latch::new());
        scope(|scope| {
            let driver = scope.spawn_future(async {
                while std::future::poll_fn(|context| polled.poll_read(context, &mut [0]))
                    .await
                    .is_ok()
                {
                    answered.set();
                }
            });
            settle();
            (&stream).write_all(b"?")?;
            timeout(SECOND, || answered.wait())?;
            assert_eq!(time::now(), start);
            sleep(HOUR).map(|()| driver.cancel())
        })?;
        assert_kind(timeout(HOUR, || (&stream).read(&mut [0])), ErrorKind::TimedOut);
        Ok(())
    });
}

#[test]
fn a_greeting_an_answer_in_pieces_and_room_to_write_are_waited_for() {
    within_a_short_hold(|| {
        let mut stream = outside(|mut stream| {
            thread::sleep(2 * MILLISECOND);
            stream.write_all(b"hello")?;
            io::copy(&mut (&stream).take(20 << 20), &mut io::sink())?;
            (0..20)
                .try_for_each(|_| (thread::sleep(2 * MILLISECOND), stream.write_all(&[0; 8192])).1)
        })?;
        timeout(SECOND, || {
            stream.read_exact(&mut [0; 5])?;
            stream.write_all(&vec![0; 20 << 20])?;
            stream.read_exact(&mut vec![0; 20 * 8192])
        })
    });
}

#[test]
fn a_peer_that_thinks_before_it_reads_is_waited_for_even_if_it_has_spoken_meanwhile() {
    for words in [0, 1] {
        patiently(|| {
            let stream = outside(|mut stream| {
                let mut words = [0];
                stream.read_exact(&mut words)?;
                thread::sleep(THINKING / 4);
                stream.write_all(&vec![0; words[0].into()])?;
                thread::sleep(THINKING);
                io::copy(&mut stream, &mut io::sink()).map(drop)
            })?;
            let upload = || (0..320).try_for_each(|_| (&stream).write_all(&[words; 64 << 10]));
            scope(|scope| {
                let reader = scope.spawn(|| (&stream).read_exact(&mut vec![0; words.into()]));
                timeout(SECOND, upload)?;
                reader.join()?
            })
        });
    }
}

#[test]
fn a_large_answer_is_waited_for_however_small_the_reads() {
    within_a_short_hold(|| {
        let mut stream = outside(|mut stream| {
            stream.read_exact(&mut [0])?;
            for _ in 0..3 {
                stream.write_all(&[0; 8192])?;
                thread::sleep(25 * MILLISECOND);
            }
            Ok(())
        })?;
        timeout(SECOND, || {
            stream.write_all(b"?")?;
            (0..3 * 8).try_for_each(|_| stream.read_exact(&mut [0; 1024]))
        })
    });
}

#[test]
fn a_peer_that_is_stuck_is_waited_for_up_to_the_limit_and_one_that_has_gone_not_at_all() {
    check(Builder::new().virtual_time().hold_limit(50 * MILLISECOND), || {
        let stuck = outside(|mut stream| io::copy(&mut stream, &mut io::sink()).map(drop))?;
        assert_kind(timeout(HOUR, || ask(&stuck)), ErrorKind::TimedOut);
        let deaf = net::TcpListener::bind("127.0.0.1:0")?;
        let mut stream = TcpStream::connect(deaf.local_addr()?)?;
        let flood = timeout(HOUR, || io::copy(&mut io::repeat(0), &mut stream).map(drop));
        assert_kind(flood, ErrorKind::TimedOut);
        Ok(())
    });
    patiently(|| {
        let gone = outside(|mut stream| stream.read_exact(&mut [0]))?;
        assert_kind(timeout(HOUR, || ask(&gone)), ErrorKind::UnexpectedEof);
        // Nor does a question hold the clock if nobody waits for its answer.
        let unheard = outside(|mut stream| io::copy(&mut stream, &mut io::sink()).map(drop))?;
        (&unheard).write_all(b"?").and_then(|()| sleep(HOUR))
    });
}

#[test]
fn an_answer_that_came_in_time_is_found_though_the_thread_was_held_up_past_the_limit() {
    const LIMIT: Duration = Duration::from_secs(2);
    /// A waker runs just after the dispatcher has asked for events.
    struct AnswersAndBlocks(net::TcpStream);
    impl Wake for AnswersAndBlocks {
        fn wake(self: Arc<Self>) {
            (&self.0).write_all(b"!").unwrap();
            thread::sleep(LIMIT);
        }
    }
    check(Builder::new().virtual_time().hold_limit(LIMIT), || {
        let listener = net::TcpListener::bind("127.0.0.1:0")?;
        let stream = TcpStream::connect(listener.local_addr()?)?;
        let waker = Waker::from(Arc::new(AnswersAndBlocks(listener.accept()?.0)));
        let (near, mut far) = local_pair()?;
        let mut near = Io::new(near);
        assert!(near.poll_read(&mut Context::from_waker(&waker), &mut [0]).is_pending());
        far.write_all(b"x")?;
        timeout(SECOND, || ask(&stream))
    });
}

#[test]
fn a_peer_inside_the_run_holds_nothing() {
    let made_before = local_pair().unwrap();
    patiently(|| {
        let times_out = |asked| assert_kind(asked, ErrorKind::TimedOut);
        let (near, _far) = tcp_pair()?;
        times_out(timeout(HOUR, || ask(&near)));
        let (near, _far) = local_pair()?;
        times_out(timeout(HOUR, || ask(&near)));

        let (near, mut far) = made_before;
        let server = spawn(move || far.read_exact(&mut [0]).and_then(|()| sleep(2 * HOUR)));
        times_out(timeout(HOUR, || ask(&near)));
        server.join()??;

        let never_accepts = TcpListener::bind("127.0.0.1:0")?;
        times_out(timeout(HOUR, || ask(&TcpStream::connect(never_accepts.local_addr()?)?)));

        let (client, server) = (UdpSocket::bind("127.0.0.1:0")?, UdpSocket::bind("127.0.0.1:0")?);
        client.send_to(b"?", server.local_addr()?)?;
        times_out(timeout(HOUR, || client.recv(&mut [0]).map(drop)));
        Ok(())
    });
}

/// A process that another thread is starting holds such a duplicate, until its `exec`.
#[test]
fn a_close_inside_the_run_is_waited_for_while_a_duplicate_delays_it() {
    within_a_short_hold(|| {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let (mut near, far) = (TcpStream::connect(listener.local_addr()?)?, listener.accept()?.0);
        let duplicate = socket2::SockRef::from(&far).try_clone()?;
        let reader = spawn(move || timeout(2 * HOUR, || near.read(&mut [0])));
        sleep(HOUR)?;
        thread::spawn(move || {
            thread::sleep(10 * MILLISECOND);
            drop(duplicate);
        });
        drop(far);
        assert_eq!(reader.join()??, 0);
        Ok(())
    });
}

#[test]
fn our_own_sockets_are_outside_once_a_thread_has_them() {
    patiently(|| {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let stream = TcpStream::connect(listener.local_addr()?)?;
        let accepted = Latch::new();
        let theirs = accepted.clone();
        thread::spawn(move || echo_slowly(listener.accept().inspect(|_| theirs.set())?.0));
        block_on(accepted)?;
        timeout(SECOND, || ask(&stream))
    });
}

#[test]
fn a_datagram_is_answered() {
    let server = net::UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    thread::spawn(move || {
        (0..2).try_for_each(|_| {
            let (_, client) = server.recv_from(&mut [0])?;
            thread::sleep(THINKING);
            server.send_to(b"!", client).map(drop)
        })
    });
    patiently(|| {
        let client = UdpSocket::bind("127.0.0.1:0")?;
        timeout(SECOND, || client.send_to(b"?", address).and_then(|_| client.recv_from(&mut [0])))?;
        client.connect(address)?;
        timeout(SECOND, || client.send(b"?").and_then(|_| client.recv(&mut [0])))?;
        assert_kind(timeout(HOUR, || client.recv(&mut [0])), ErrorKind::TimedOut);
        Ok(())
    });
}

#[cfg(unix)]
#[test]
fn unix_sockets_are_told_apart_too() {
    use turnwise::net::{UnixListener, UnixStream};
    let folder = tempfile::tempdir().unwrap();
    let (inner, outer) = (folder.path().join("inner"), folder.path().join("outer"));
    let listener = std::os::unix::net::UnixListener::bind(&outer).unwrap();
    thread::spawn(move || echo_slowly(listener.accept()?.0));
    patiently(|| {
        timeout(SECOND, || ask(&UnixStream::connect(outer)?))?;
        let (near, far) = std::os::unix::net::UnixStream::pair()?;
        thread::spawn(move || echo_slowly(far));
        timeout(SECOND, || ask(&UnixStream::from_std(near)?))?;

        let listener = UnixListener::bind(&inner)?;
        let (client, (server, _)) = (UnixStream::connect(inner)?, listener.accept()?);
        assert_kind(timeout(HOUR, || ask(&server)), ErrorKind::TimedOut);
        (&client).read_exact(&mut [0])?;
        assert_kind(timeout(HOUR, || ask(&client)), ErrorKind::TimedOut);
        Ok(())
    });
}

#[test]
fn a_server_with_two_threads_keeps_the_callers_time() {
    patiently(|| {
        let (listener, stop) = (TcpListener::bind("127.0.0.1:0")?, Latch::new());
        let (address, start, caller) =
            (listener.local_addr()?, time::now(), thread::current().id());
        let database = outside(echo_slowly)?;
        let handle = |mut stream: TcpStream| {
            assert_eq!(thread::current().id(), caller);
            stream.read_exact(&mut [0])?;
            timeout(SECOND, || ask(&database))?;
            sleep(HOUR).and_then(|()| stream.write_all(b"!"))
        };
        scope(|scope| {
            let server = scope
                .spawn(|| Server::new(listener).threads(2).stop_on(stop.clone()).serve(handle));
            timeout(2 * HOUR, || ask(&TcpStream::connect(address)?))?;
            assert_eq!(time::now() - start, HOUR);
            stop.set();
            server.join()?
        })
    });
}

#[cfg(target_os = "linux")]
#[test]
fn the_clock_holds_for_bytes_that_the_kernel_delays_between_two_ends_inside_the_run() {
    within_a_short_hold(|| {
        let ((mut writer, mut reader), start) = (tcp_pair()?, time::now());
        socket2::SockRef::from(&writer).set_tcp_cork(true)?;
        writer.write_all(b"x")?;
        thread::scope(|scope| {
            scope.spawn(|| {
                thread::sleep(20 * MILLISECOND);
                socket2::SockRef::from(&writer).set_tcp_cork(false).unwrap();
            });
            timeout(SECOND, || reader.read_exact(&mut [0]))
        })?;
        assert_eq!(time::now(), start);
        Ok(())
    });
}
