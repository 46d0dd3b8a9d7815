//! After a short read, the next one parks without a try. Nothing that was left behind may be missed.

use std::io::{self, ErrorKind, Read, Write};
use std::mem::MaybeUninit;
use std::net::{self, Shutdown};
use std::time::Duration;

use socket2::SockRef;
use turnwise::net::{TcpListener, TcpStream};
use turnwise::{scope, sleep, timeout, yield_now};

use crate::support::*;

/// A reader has had one short read and has parked again, when `act` runs. It must then read `expected`, four bytes
/// at most at a time.
fn assert_reads(expected: &[&[u8]], act: impl Fn(&TcpStream, &net::TcpStream) -> io::Result<()>) {
    // The poller waits in one way for a near deadline, and in another for a far one.
    for limit in [5 * SECOND, 30 * SECOND] {
        on_real_time(|| {
            let listener = TcpListener::bind("127.0.0.1:0")?;
            let mut far = net::TcpStream::connect(listener.local_addr()?)?;
            far.set_nodelay(true)?;
            let near = listener.accept()?.0;
            let read = |part: &[u8]| {
                let mut buffer = [0; 4];
                let count = timeout(limit, || (&near).read(&mut buffer))?;
                assert_eq!(&buffer[..count], part);
                io::Result::Ok(())
            };
            scope(|scope| {
                let reader =
                    scope.spawn(|| [&b"a"[..]].iter().chain(expected).try_for_each(|it| read(it)));
                yield_now()?;
                far.write_all(b"a")?;
                sleep(20 * MILLISECOND)?;
                act(&near, &far)?;
                reader.join()?
            })
        });
    }
}

#[test]
fn the_rest_of_a_long_message() {
    assert_reads(&[b"bcde", b"fghi", b"j"], |_, mut far| far.write_all(b"bcdefghij"));
}

#[test]
fn an_end_that_comes_with_the_last_data() {
    assert_reads(&[b"b", b""], |_, mut far| far.write_all(b"b").and(far.shutdown(Shutdown::Write)));
}

/// It blocks the thread, so all has arrived before the next poll.
fn send_round_urgent_byte(mut far: &net::TcpStream) -> io::Result<()> {
    SockRef::from(far).send_out_of_band(b"b!")?;
    far.write_all(b"c")?;
    std::thread::sleep(Duration::from_millis(10));
    Ok(())
}

#[test]
fn data_behind_an_urgent_byte() {
    assert_reads(&[b"b", b"c"], |_, far| send_round_urgent_byte(far));
}

#[test]
fn data_behind_an_urgent_byte_that_the_user_has_taken() {
    assert_reads(&[b"b", b"c"], |near, far| {
        send_round_urgent_byte(far)?;
        SockRef::from(near).recv_out_of_band(&mut [MaybeUninit::new(0)]).map(drop)
    });
}

#[test]
fn data_that_comes_as_a_read_is_cancelled() {
    on_real_time(|| {
        let (near, mut far) = tcp_pair()?;
        let read = || (&near).read(&mut [0; 4]);
        scope(|scope| {
            let reader = scope.spawn(|| (read(), read()));
            yield_now()?;
            far.write_all(b"a")?;
            sleep(20 * MILLISECOND)?;
            reader.cancel();
            far.write_all(b"bc")?;
            let (first, second) = reader.join()?;
            assert_eq!(first?, 1);
            assert_cancelled(second);
            assert_eq!(timeout(5 * SECOND, read)?, 2);
            assert_kind(timeout(MILLISECOND, read), ErrorKind::TimedOut);
            Ok(())
        })
    });
}

#[test]
fn the_rest_for_a_second_reader_that_joins_the_line() {
    assert_reads(&[b"bcde"], |mut near, mut far| {
        far.write_all(b"bcdef")?;
        let mut buffer = [0; 4];
        assert_eq!(timeout(5 * SECOND, || near.read(&mut buffer))?, 1);
        Ok(())
    });
}

/// One poll wakes both tasks. The first begins a read but yields inside it, and the second then fills its buffer.
#[test]
fn the_rest_for_a_reader_that_began_before_the_last_read() {
    assert_reads(&[b"bcde"], |mut near, mut far| {
        let ((own, own_peer), (sender, _receiver)) = (tcp_pair()?, turnwise::channel::unbounded());
        scope(|scope| {
            scope.spawn(|| own_peer.try_write(b"x").and(far.write_all(b"bcdef")));
            own.readable()?;
            (0..125).try_for_each(|_| sender.send(()))?;
            assert_eq!(timeout(5 * SECOND, || near.read(&mut [0; 4]))?, 1);
            Ok(())
        })
    });
}
