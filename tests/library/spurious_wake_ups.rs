//! Descriptors that the poller calls ready while their call would block.

use std::cell::Cell;
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net;
use std::thread;

use socket2::SockRef;
use turnwise::io::Fd;
use turnwise::net::{UdpSocket, UnixDatagram};
use turnwise::{inspect, scope, sleep, spawn, time, timeout, yield_now};

use crate::support::*;

/// A wait that backs off has up to 33 tries, then one after each pause of up to 50 ms. One that spins has many
/// thousands in the same time.
const FEW: u64 = 100;
const A_WHILE: std::time::Duration = std::time::Duration::from_millis(300);

/// A descriptor that is always ready, and the peer that keeps it so.
fn always_ready() -> io::Result<(Fd<net::UnixStream>, net::UnixStream)> {
    let (ours, mut theirs) = net::UnixStream::pair()?;
    theirs.write_all(b"x")?;
    Ok((Fd::new(ours)?, theirs))
}

fn blocked_unless(is_done: bool) -> io::Result<()> {
    is_done.then_some(()).ok_or(ErrorKind::WouldBlock.into())
}

#[test]
fn a_datagram_socket_that_is_shut_for_reading_gives_its_data_and_then_zero() {
    let test = || {
        let (near, far) = UnixDatagram::pair()?;
        far.send(b"abc").and_then(|_| near.shutdown(Shutdown::Read))?;
        let buffer = &mut [0; 8];
        assert_eq!([near.recv(buffer)?, near.recv(buffer)?, near.peek(buffer)?], [3, 0, 0]);
        assert_eq!([near.try_recv(buffer)?, near.try_peek(buffer)?], [0, 0]);
        assert!(matches!(near.recv_from(buffer)?, (0, sender) if sender.is_unnamed()));

        let udp = UdpSocket::bind("127.0.0.1:0")?;
        udp.connect(udp.local_addr()?)?;
        SockRef::from(&udp).shutdown(Shutdown::Read)?;
        assert_eq!(udp.recv(buffer)?, 0);
        assert_kind(udp.recv_from(buffer), ErrorKind::InvalidInput);
        assert_kind(udp.peek_from(buffer), ErrorKind::InvalidInput);
        Ok(())
    };
    in_both_idle_modes(test);
    test().unwrap();
}

#[test]
fn shutting_a_datagram_socket_ends_every_receive_that_waits() {
    in_both_idle_modes(|| {
        let (near, _far) = UnixDatagram::pair()?;
        scope(|scope| {
            let readers = [(); 3].map(|()| scope.spawn(|| near.recv(&mut [0; 8])));
            yield_now()?;
            near.shutdown(Shutdown::Read)?;
            readers.into_iter().try_for_each(|it| it.join()?.map(|count| assert_eq!(count, 0)))
        })
    });
}

#[test]
fn peeks_behind_an_urgent_byte_back_off_until_data_comes() {
    on_real_time(|| {
        let (near, mut far) = tcp_pair()?;
        SockRef::from(&far).send_out_of_band(b"!")?;
        scope(|scope| {
            let peekers = [(); 3].map(|()| scope.spawn(|| near.peek(&mut [0; 8])));
            let before = inspect::stats();
            sleep(A_WHILE)?;
            let after = inspect::stats();
            assert!(after.resumes - before.resumes < 3 * FEW, "{after:?}");
            assert!(after.poller_waits - before.poller_waits < FEW, "{after:?}");
            far.write_all(b"data")?;
            peekers.into_iter().try_for_each(|it| it.join()?.map(|count| assert_eq!(count, 4)))
        })
    });
}

#[test]
fn a_users_call_backs_off_in_either_direction_and_succeeds_without_a_new_event() {
    on_real_time(|| {
        let ((fd, _peer), calls, is_done) = (always_ready()?, Cell::new(0), Cell::new(false));
        let call = |_: &_| (calls.update(|calls| calls + 1), blocked_unless(is_done.get())).1;
        scope(|scope| {
            let waits = [scope.spawn(|| fd.read_with(call)), scope.spawn(|| fd.write_with(call))];
            sleep(A_WHILE)?;
            is_done.set(true);
            assert!(calls.get() < 2 * FEW, "{calls:?}");
            waits.into_iter().try_for_each(|wait| wait.join()?)
        })
    });
}

#[test]
fn a_plain_thread_backs_off_too() {
    let ((fd, _peer), mut calls) = (always_ready().unwrap(), 0);
    let sleeper = thread::spawn(|| thread::sleep(A_WHILE));
    fd.read_with(|_| (calls += 1, blocked_unless(sleeper.is_finished())).1).unwrap();
    assert!(calls < FEW, "{calls}");
}

#[test]
fn a_back_off_ends_beside_a_task_that_never_waits() {
    on_real_time(|| {
        let ((fd, _peer), mut calls) = (always_ready()?, 0);
        let waiter = spawn(move || fd.read_with(|_| (calls += 1, blocked_unless(calls == 40)).1));
        while !waiter.is_finished() {
            yield_now()?;
        }
        waiter.join()?
    });
}

#[test]
fn those_behind_a_waiter_that_backs_off_are_served_after_it_is_cancelled() {
    on_real_time(|| {
        let (near, mut far) = tcp_pair()?;
        SockRef::from(&far).send_out_of_band(b"!")?;
        scope(|scope| {
            let [first, second] = [(); 2].map(|()| scope.spawn(|| near.peek(&mut [0; 8])));
            sleep(A_WHILE)?;
            first.cancel();
            assert_cancelled(first.join()?);
            far.write_all(b"data")?;
            second.join()?.map(|count| assert_eq!(count, 4))
        })
    });
}

#[test]
fn a_back_off_neither_drives_a_virtual_clock_nor_misses_what_a_task_sends() {
    on_virtual_time(|| {
        let ((near, mut far), start) = (tcp_pair()?, time::now());
        SockRef::from(&far).send_out_of_band(b"!")?;
        assert_kind(timeout(HOUR, || near.peek(&mut [0; 8])), ErrorKind::TimedOut);
        spawn(move || sleep(HOUR).and_then(|()| far.write_all(b"data")));
        assert_eq!(timeout(24 * HOUR, || near.peek(&mut [0; 8]))?, 4);
        assert_eq!(time::now() - start, 2 * HOUR);
        assert!(inspect::stats().resumes < FEW);
        Ok(())
    });
}

/// With pauses between the tries, this would take over an hour.
#[test]
fn a_call_that_takes_a_little_each_time_is_not_made_to_back_off() {
    on_real_time(|| {
        let ((fd, mut peer), mut taken) = (always_ready()?, 0);
        peer.write_all(&[0; 49_999])?;
        let take_one = |mut stream: &net::UnixStream| {
            taken += stream.read(&mut [0])?;
            blocked_unless(taken == 50_000)
        };
        timeout(600 * SECOND, || fd.read_with(take_one))
    });
}

/// With pauses between the tries, this would take over an hour.
#[test]
fn a_call_that_writes_a_little_each_time_is_not_made_to_back_off() {
    on_real_time(|| {
        let ((_reader, writer), mut written) = (io::pipe()?, 0);
        let write_one = |mut writer: &io::PipeWriter| {
            written += writer.write(b"x")?;
            blocked_unless(written == 50_000)
        };
        timeout(600 * SECOND, || Fd::new(writer)?.write_with(write_one))
    });
}
