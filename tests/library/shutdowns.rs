//! Shutting down a socket whose peer does nothing. Windows reports no event for that, so the crate must remember it.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::time::Duration;

use turnwise::future::Io;
use turnwise::io::HalfClose;
use turnwise::net::TcpStream;
use turnwise::{block_on, scope, select, sleep, timeout};

use crate::support::*;

/// It only turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(30);

type Wait = fn(&TcpStream) -> io::Result<()>;

const WAITS_TO_READ: [Wait; 4] = [
    |mut near| near.read(&mut [0; 8]).map(|count| assert_eq!(count, 0)),
    |near| near.peek(&mut [0; 8]).map(|count| assert_eq!(count, 0)),
    |near| near.readable(),
    |near| select! { readable(near) => () },
];

/// Runs `waits` at once, and calls `end` when all have parked.
fn end_while_waiting(near: &TcpStream, waits: &[Wait], end: Wait) -> io::Result<()> {
    scope(|scope| {
        let tasks = Vec::from_iter(waits.iter().map(|wait| scope.spawn(|| wait(near))));
        sleep(5 * MILLISECOND)?;
        assert!(tasks.iter().all(|task| !task.is_finished()));
        end(near)?;
        tasks.into_iter().try_for_each(|task| task.join()?)
    })
}

#[test]
fn it_wakes_any_wait_to_read_and_the_readers_behind_it() {
    in_both_idle_modes(|| {
        WAITS_TO_READ.into_iter().try_for_each(|first| {
            let ((near, _far), read) = (tcp_pair()?, WAITS_TO_READ[0]);
            let shut: Wait = |near| near.shutdown(Shutdown::Read);
            timeout(PATIENCE, || end_while_waiting(&near, &[first, read, read], shut))
        })
    });
}

/// A socket whose shutdown has woken a peek. Its last read was short, so the next one begins with its wait.
fn shut_after_a_short_read() -> io::Result<(TcpStream, TcpStream)> {
    let ((near, mut far), peek) = (tcp_pair()?, WAITS_TO_READ[1]);
    far.write_all(b"x")?;
    assert_eq!((&near).read(&mut [0; 8])?, 1);
    end_while_waiting(&near, &[peek], |near| near.shutdown(Shutdown::Read))?;
    Ok((near, far))
}

#[test]
fn no_later_wait_to_read_parks_for_good() {
    on_real_time(|| {
        timeout(PATIENCE, || {
            for later in WAITS_TO_READ {
                shut_after_a_short_read().and_then(|(near, _far)| later(&near))?;
            }
            let (near, _far) = shut_after_a_short_read()?;
            block_on(Io::new(near).read(&mut [0; 8]))?.map(|count| assert_eq!(count, 0))
        })
    });
}

#[test]
fn either_way_to_end_the_writing_wakes_the_writers() {
    let ends: [Wait; 2] = [|near| near.shutdown(Shutdown::Write), |near| near.half_close()];
    let flood: Wait = |mut near| {
        let error = io::copy(&mut io::repeat(0), &mut near).unwrap_err();
        // std has no kind for Windows's WSAESHUTDOWN.
        let is_shut = error.kind() == ErrorKind::BrokenPipe || error.raw_os_error() == Some(10058);
        assert!(is_shut, "{error}");
        near.writable()
    };
    on_real_time(|| {
        ends.into_iter().try_for_each(|end| {
            let (near, _far) = tcp_pair()?;
            while timeout(100 * MILLISECOND, || (&near).write(&[0; 64 << 10])).is_ok() {}
            timeout(PATIENCE, || end_while_waiting(&near, &[flood, flood], end))
        })
    });
}

#[test]
fn the_other_direction_and_later_sockets_still_wait() {
    on_real_time(|| {
        // The system gives a closed socket's number to a new one.
        for _ in 0..4 {
            let (near, _far) = tcp_pair()?;
            near.shutdown(Shutdown::Write)?;
            assert_kind(timeout(20 * MILLISECOND, || near.readable()), ErrorKind::TimedOut);
            near.shutdown(Shutdown::Read)?;
        }
        Ok(())
    });
}
