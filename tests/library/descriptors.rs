use std::io::{self, ErrorKind, Write};

use turnwise::io::pipe;
use turnwise::{sleep, spawn, timeout};
#[cfg(unix)]
use {socket2::SockRef, std::os::unix::net::UnixDatagram, turnwise::io::Fd};

use crate::support::*;

#[cfg(unix)] // `Fd` is Unix-only.
#[test]
fn a_users_own_call_is_retried_when_the_descriptor_is_ready() {
    on_virtual_time(|| {
        let (ours, theirs) = UnixDatagram::pair()?;
        let (ours, mut calls) = (Fd::new(ours)?, 0);
        assert_kind(timeout(SECOND, || ours.readable()), ErrorKind::TimedOut);
        spawn(move || sleep(HOUR).and_then(|()| theirs.send(b"abc")));
        let length = ours.read_with(|socket| (calls += 1, socket.recv(&mut [0; 8])).1)?;
        assert_eq!((length, calls), (3, 2));
        assert!(!SockRef::from(&ours.into_inner()?).nonblocking()?);
        Ok(())
    });
}

#[cfg(unix)] // `Fd` is Unix-only.
#[test]
fn a_regular_file_and_a_standard_stream_are_refused_with_advice() {
    assert_has(Fd::new(tempfile::tempfile().unwrap()).unwrap_err(), "turnwise::fs::File");
    let mut child =
        child_running(|| assert_has(Fd::new(io::stderr()).unwrap_err(), "turnwise::io::"));
    finished(child.output().unwrap());
}

#[test]
fn a_pipe_joins_a_task_to_a_child() {
    on_real_time(|| {
        let ((input, mut feed), (output, sink)) = (pipe()?, pipe()?);
        let mut child = script("tr a-z A-Z", "upper").stdin(input).stdout(sink).spawn()?;
        spawn(move || sleep(20 * MILLISECOND).and_then(|()| feed.write_all(b"quiet")));
        assert_eq!(io::read_to_string(output)?, "QUIET");
        assert!(child.wait()?.success());
        Ok(())
    });
}

#[test]
fn a_pipe_that_nobody_waits_on_any_more_wakes_no_thread() {
    on_real_time(|| {
        let ((reader, _writer), (near, mut far)) = (pipe()?, tcp_pair()?);
        assert_kind(timeout(MILLISECOND, || reader.readable()), ErrorKind::TimedOut);
        let before = turnwise::inspect::stats().poller_waits;
        spawn(move || sleep(300 * MILLISECOND).and_then(|()| far.write_all(b"x")));
        near.readable()?;
        assert!(turnwise::inspect::stats().poller_waits - before < 10);
        Ok(())
    });
}

#[test]
#[cfg(polling_test_poll_backend)]
fn the_poller_is_not_epoll() {
    let poller = format!("{:?}", polling::Poller::new().unwrap());
    assert!(poller.contains("poll_fds") && !poller.contains("epoll"), "{poller}");
}
