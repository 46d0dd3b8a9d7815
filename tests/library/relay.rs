//! `copy_bidirectional`.

use std::io::{self, ErrorKind, Read, Write};
use std::time::Duration;

use turnwise::io::{HalfClose, copy_bidirectional};
use turnwise::{scope, sleep, time, timeout, try_scope};

use crate::support::*;

/// The client sends all and half-closes before the server says a word.
fn assert_relays<C: HalfClose, S: HalfClose>(
    (client, near): (C, C),
    (far, server): (S, S),
) -> io::Result<()>
where
    for<'a> &'a C: Read + Write,
    for<'a> &'a S: Read + Write,
{
    let (question, answer) = (noise(1, 1 << 20), noise(2, 700_001));
    try_scope(|scope| {
        scope.spawn(|| {
            let mut heard = Vec::new();
            (&client).write_all(&question).and_then(|()| client.half_close())?;
            (&client).read_to_end(&mut heard).map(|_| assert!(heard == answer))
        });
        scope.spawn(|| {
            let mut heard = Vec::new();
            (&server).read_to_end(&mut heard).map(|_| assert!(heard == question))?;
            (&server).write_all(&answer).and_then(|()| server.half_close())
        });
        let counts = copy_bidirectional::<C, S>(&near, &far, Some(HOUR))?;
        assert_eq!(counts, (1 << 20, 700_001));
        Ok(())
    })
}

#[test]
fn an_answer_comes_back_after_a_half_close() {
    in_both_idle_modes(|| {
        assert_relays::<turnwise::net::TcpStream, Local>(tcp_pair()?, local_pair()?)
    });
}

#[cfg(feature = "tls")]
mod tls {
    use turnwise::tls::TlsStream;

    use super::*;

    #[test]
    fn either_side_may_be_encrypted() {
        on_real_time(|| {
            let front = crate::tls::secure(local_pair()?)?;
            assert_relays::<TlsStream<Local>, Local>(front, local_pair()?)
        });
    }
}

#[test]
fn traffic_in_one_direction_keeps_both_alive_until_it_stops() {
    on_virtual_time(|| {
        let ((_client, near), (far, server)) = (local_pair()?, local_pair()?);
        let start = time::now();
        scope(|scope| {
            scope.spawn(|| {
                (0..5).try_for_each(|_| sleep(9 * SECOND).and((&server).write_all(b"x")))
            });
            assert_kind(copy_bidirectional(&near, &far, Some(10 * SECOND)), ErrorKind::TimedOut);
        });
        assert_eq!(time::now() - start, 55 * SECOND);
        assert_kind(copy_bidirectional(&near, &far, Some(Duration::ZERO)), ErrorKind::InvalidInput);
        Ok(())
    });
}

#[test]
fn a_peer_that_does_not_read_or_never_ends_its_half_is_idle() {
    on_virtual_time(|| {
        for floods in [true, false] {
            let ((client, near), (far, _server)) = (local_pair()?, local_pair()?);
            let start = time::now();
            scope(|scope| {
                scope.spawn(|| {
                    if floods { (&client).write_all(&[0; 4 << 20]) } else { client.half_close() }
                });
                assert_kind(copy_bidirectional(&near, &far, Some(SECOND)), ErrorKind::TimedOut);
                scope.cancel();
            });
            assert_eq!(time::now() - start, SECOND);
        }
        Ok(())
    });
}

#[cfg(unix)] // Only a Unix socket refuses writes once its peer has stopped reading.
#[test]
fn an_early_answer_arrives_whole_though_the_server_has_stopped_reading() {
    on_virtual_time(|| {
        let ((client, near), (far, server)) = (local_pair()?, local_pair()?);
        let (answer, mut heard) = (noise(1, 1 << 20), vec![0; 1 << 20]);
        server.shutdown(std::net::Shutdown::Read)?;
        try_scope(|scope| {
            scope.spawn(|| (&server).write_all(&answer).and_then(|()| server.half_close()));
            scope.spawn(|| {
                (&client).write_all(&noise(2, 2 << 20)).and((&client).read_exact(&mut heard))
            });
            assert_kind(copy_bidirectional(&near, &far, None), ErrorKind::BrokenPipe);
            Ok(())
        })?;
        assert!(heard == answer);
        Ok(())
    });
}

#[cfg_attr(
    windows,
    ignore = "under Wine 8, a read gives 0 for a connection that was reset, with std too"
)]
#[test]
fn a_reset_or_a_cancellation_ends_both_directions() {
    on_real_time(|| {
        let ((client, near), (far, _server)) = (tcp_pair()?, tcp_pair()?);
        let relay = || copy_bidirectional(&near, &far, Some(HOUR));
        assert_kind(timeout(MILLISECOND, relay), ErrorKind::TimedOut);
        socket2::SockRef::from(&client).set_linger(Some(Duration::ZERO))?;
        drop(client);
        assert_kind(relay(), ErrorKind::ConnectionReset);
        Ok(())
    });
}

/// Enough waits in the socket each time for it to be spliced.
#[cfg(target_os = "linux")]
mod bulk {
    use turnwise::net::UnixStream;

    use super::*;

    fn pipes() -> usize {
        let links =
            std::fs::read_dir("/proc/self/fd").unwrap().map(|it| it.unwrap().path().read_link());
        links.flatten().filter(|link| link.to_string_lossy().starts_with("pipe:")).count() / 2
    }

    /// Runs `test` once so many relays are each stuck behind a server that does not read. It gets those servers, and how many
    /// pipes the relays hold.
    fn with_stuck_relays(
        count: usize,
        sent: &[u8],
        test: impl FnOnce(Vec<UnixStream>, usize) -> io::Result<()>,
    ) -> io::Result<Vec<io::Result<(u64, u64)>>> {
        let before = pipes();
        let results = scope(|scope| {
            let (mut relays, mut servers) = (Vec::new(), Vec::new());
            for _ in 0..count {
                let ((client, near), (far, server)) = (UnixStream::pair()?, UnixStream::pair()?);
                socket2::SockRef::from(&client).set_send_buffer_size(1 << 20)?;
                scope.spawn(move || {
                    (&client).write_all(sent).and_then(|()| client.half_close())?;
                    io::read_to_string(client)
                });
                relays.push(scope.spawn(move || copy_bidirectional(&near, &far, Some(HOUR))));
                servers.push(server);
            }
            sleep(SECOND)?;
            test(servers, pipes() - before)?;
            io::Result::Ok(Vec::from_iter(relays.into_iter().map(|relay| relay.join()?)))
        });
        assert_eq!(pipes(), before);
        results
    }

    #[test]
    fn many_stuck_relays_hold_few_pipes_and_then_deliver_all() {
        isolated(|| {
            on_virtual_time(|| {
                let sent = noise(1, 2 << 20);
                let results = with_stuck_relays(20, &sent, |servers, pipes| {
                    assert_eq!(pipes, 16);
                    servers.into_iter().try_for_each(|mut server| {
                        let mut heard = Vec::new();
                        server.read_to_end(&mut heard).map(|_| assert!(heard == sent))
                    })
                })?;
                assert!(results.into_iter().all(|counts| counts.unwrap() == (2 << 20, 0)));
                Ok(())
            })
        });
    }

    #[test]
    fn a_server_that_leaves_is_an_error_even_where_sigpipe_would_kill() {
        isolated(|| {
            for (action, expected_pipes) in [(libc::SIG_IGN, 1), (libc::SIG_DFL, 0)] {
                // SAFETY: neither action is a handler.
                unsafe { libc::signal(libc::SIGPIPE, action) };
                on_virtual_time(|| {
                    let mut results =
                        with_stuck_relays(1, &noise(1, 2 << 20), |_servers, pipes| {
                            assert_eq!(pipes, expected_pipes);
                            Ok(())
                        })?;
                    let kind = results.remove(0).unwrap_err().kind();
                    assert!(matches!(kind, ErrorKind::BrokenPipe | ErrorKind::ConnectionReset));
                    Ok(())
                });
            }
        });
    }
}
