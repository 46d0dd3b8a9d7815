use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read, Write};
use std::net::{Ipv4Addr, SocketAddr};
#[cfg(unix)]
use std::os::fd::AsRawFd;
use std::thread;
use std::time::Duration;

use socket2::{Domain, SockRef, Socket, Type};
use turnwise::net::*;
use turnwise::{inspect, run, scope, sleep, spawn, time, timeout};

use crate::support::*;

#[test]
fn sockets_are_send_sync_and_debug() {
    fn check<T: Send + Sync + std::fmt::Debug>() {}
    check::<(TcpListener, TcpStream, UdpSocket)>();
    #[cfg(unix)]
    check::<(UnixListener, UnixStream, UnixDatagram)>();
}

#[test]
fn connect_takes_each_kind_of_address() {
    on_real_time(|| {
        let listener = TcpListener::bind(("127.0.0.1", 0))?;
        let address = listener.local_addr()?;
        let port = address.port();
        for stream in [
            TcpStream::connect(address),
            TcpStream::connect(&[address][..]),
            TcpStream::connect(address.to_string()),
            TcpStream::connect((Ipv4Addr::LOCALHOST, port)),
            TcpStream::connect(("localhost", port)),
            TcpStream::connect((String::from("localhost"), port)),
            TcpStream::connect(&*format!("localhost:{port}")),
            TcpStream::connect_timeout(&address, HOUR),
        ] {
            assert_eq!(stream?.local_addr()?, listener.accept()?.1);
        }
        assert_kind(TcpStream::connect("no port"), ErrorKind::InvalidInput);
        assert_kind(TcpStream::connect(&[][..] as &[SocketAddr]), ErrorKind::InvalidInput);
        Ok(())
    });
}

/// An address that refuses connections, for as long as the socket is kept.
fn refusing() -> io::Result<(SocketAddr, Socket)> {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
    socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into())?;
    Ok((socket.local_addr()?.as_socket().unwrap(), socket))
}

/// An address that answers nothing: Linux drops what does not fit a listener's backlog.
#[cfg(target_os = "linux")]
fn silent() -> io::Result<(SocketAddr, impl Sized)> {
    let (address, socket) = refusing()?;
    socket.listen(0)?;
    Ok((address, (std::net::TcpStream::connect(address)?, socket)))
}

#[test]
fn a_refused_address_gives_its_error_or_leaves_the_next_its_turn() {
    let test = || {
        let ((refused, _refused), listener) = (refusing()?, TcpListener::bind("127.0.0.1:0")?);
        assert_kind(TcpStream::connect(refused), ErrorKind::ConnectionRefused);
        let stream = TcpStream::connect(&[refused, listener.local_addr()?][..])?;
        assert_eq!(stream.peer_addr()?, listener.local_addr()?);
        // A port that is in use stays its listener's own.
        assert_kind(TcpListener::bind(listener.local_addr()?), ErrorKind::AddrInUse);
        Ok(())
    };
    in_both_idle_modes(test);
    test().unwrap();
}

#[test]
#[cfg(target_os = "linux")] // It needs `silent`.
fn a_dead_address_costs_a_quarter_of_a_second_and_a_refusing_one_nothing() {
    on_virtual_time(|| {
        let ((dead, _dead), (refused, _refused)) = (silent()?, refusing()?);
        let (listener, start) = (TcpListener::bind("127.0.0.1:0")?, time::now());
        let live = listener.local_addr()?;
        assert_eq!(TcpStream::connect(&[refused, dead, refused, live][..])?.peer_addr()?, live);
        assert_eq!(time::now() - start, 250 * MILLISECOND);
        assert_kind(TcpStream::connect(&[refused, refused][..]), ErrorKind::ConnectionRefused);
        assert_kind(TcpStream::connect_timeout(&dead, SECOND), ErrorKind::TimedOut);
        assert_kind(timeout(SECOND, || TcpStream::connect(&[dead, dead][..])), ErrorKind::TimedOut);
        Ok(())
    });
}

#[test]
#[cfg(target_os = "linux")] // It needs `silent`.
fn a_dump_says_that_a_connect_waits_and_at_whose_line() {
    on_real_time(|| {
        let (dead, _dead) = silent()?;
        scope(|scope| {
            scope.spawn(|| TcpStream::connect(dead));
            scope.spawn(|| TcpStream::connect_timeout(&dead, HOUR));
            settle();
            let (dump, wait) =
                (inspect::dump().to_string(), format!("a connection to be made at {}", file!()));
            assert_eq!(dump.matches(&wait).count(), 2, "{dump}");
            scope.cancel();
        });
        Ok(())
    });
}

#[test]
fn the_backlog_holds_hundreds_of_connections() {
    on_real_time(|| {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let count = if cfg!(target_os = "linux") { 1000 } else { 100 };
        for _ in 0..count {
            TcpStream::connect_timeout(&listener.local_addr()?, 30 * SECOND)?;
        }
        assert_eq!(listener.incoming().take(count).filter(Result::is_ok).count(), count);
        Ok(())
    });
}

#[test]
fn vectored_calls_and_peeks_work() {
    in_both_idle_modes(|| {
        let (mut near, mut far) = tcp_pair()?;
        assert_kind(near.try_peek(&mut [0]), ErrorKind::WouldBlock);
        spawn(move || far.write_vectored(&[IoSlice::new(b"ab"); 2000]));
        let (mut first, mut second) = ([0; 1], [0; 2]);
        assert_eq!((near.peek(&mut second)?, &second), (2, b"ab"));
        let count =
            near.read_vectored(&mut [IoSliceMut::new(&mut first), IoSliceMut::new(&mut second)])?;
        assert_eq!((count, &first, &second), (3, b"a", b"ba"));
        Ok(())
    });
}

#[test]
fn a_task_that_timed_out_sleeps_on_while_another_reads() {
    on_virtual_time(|| {
        let ((near, mut far), start) = (tcp_pair()?, time::now());
        scope(|scope| {
            scope.spawn(|| {
                assert_kind(timeout(SECOND, || (&near).read(&mut [0])), ErrorKind::TimedOut);
                sleep(HOUR).unwrap();
                assert_eq!(time::now() - start, HOUR + SECOND);
            });
            scope.spawn(|| sleep(3 * SECOND).and_then(|()| far.write_all(b"x")));
            sleep(2 * SECOND)?;
            (&near).read_exact(&mut [0])
        })
    });
}

#[cfg(unix)] // Windows does not hand out the lowest number again.
#[test]
fn shutdown_wakes_every_reader_and_a_reused_number_starts_afresh() {
    isolated(|| {
        on_real_time(|| {
            let (near, far) = UnixStream::pair()?;
            scope(|scope| {
                let readers = [(); 3].map(|()| scope.spawn(|| (&near).read(&mut [0]).unwrap()));
                settle();
                near.shutdown(std::net::Shutdown::Both).unwrap();
                assert_eq!(readers.map(|reader| reader.join().unwrap()), [0; 3]);
            });
            let (number, _duplicate) = (near.as_raw_fd(), near.try_clone()?);
            drop((near, far));
            let (mut near, mut far) = UnixStream::pair()?;
            assert_eq!(near.as_raw_fd(), number);
            let waits = inspect::stats().poller_waits;
            spawn(move || sleep(20 * MILLISECOND).and_then(|()| far.write_all(b"x")));
            near.read_exact(&mut [0])?;
            assert!(inspect::stats().poller_waits - waits <= 3);
            Ok(())
        });
    });
}

#[test]
fn an_end_behind_a_short_read_is_seen() {
    in_both_idle_modes(|| {
        let (mut near, mut far) = tcp_pair()?;
        spawn(move || far.write_all(b"last"));
        assert_eq!([near.read(&mut [0; 64])?, near.read(&mut [0; 64])?], [4, 0]);
        Ok(())
    });
}

#[test]
fn data_behind_urgent_data_is_seen() {
    on_real_time(|| {
        let (mut near, mut far) = tcp_pair()?;
        far.set_nodelay(true)?;
        let sender = spawn(move || {
            far.write_all(b"a")?;
            SockRef::from(&far).send_out_of_band(b"!")?;
            sleep(20 * MILLISECOND)?;
            far.write_all(b"b").map(|()| far)
        });
        let mut text = [0; 64];
        assert_eq!([near.read(&mut text)?, near.read(&mut text[1..])?], [1, 1]);
        assert_eq!(&text[..2], b"ab");
        assert!(inspect::stats().poller_waits < 10);
        sender.join()?.map(drop)
    });
}

#[test]
fn unread_data_does_not_keep_the_poller_awake() {
    on_real_time(|| {
        let (mut near, mut far) = tcp_pair()?;
        let sender = spawn(move || far.write_all(b"ab").map(|()| far));
        near.read_exact(&mut [0])?;
        sleep(30 * MILLISECOND)?;
        assert!(inspect::stats().poller_waits < 10);
        sender.join()?.map(drop)
    });
}

#[cfg(unix)] // SIGPIPE is Unix-only.
#[test]
fn writing_to_a_closed_socket_is_an_error_with_sigpipe_at_its_default() {
    isolated(|| {
        // SAFETY: the default disposition is no handler.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        on_real_time(|| {
            let (mut tcp, mut unix) = (tcp_pair()?.0, UnixStream::pair()?.0);
            tcp.shutdown(std::net::Shutdown::Write)?;
            for stream in [&mut tcp as &mut dyn Write, &mut unix] {
                assert_kind(stream.write(b"x"), ErrorKind::BrokenPipe);
                assert_kind(stream.write_vectored(&[IoSlice::new(b"x")]), ErrorKind::BrokenPipe);
            }
            Ok(())
        });
    });
}

#[test]
fn outside_a_task_a_socket_blocks_and_it_moves_between_threads() {
    let (mut near, mut far) = tcp_pair().unwrap();
    near.set_read_timeout(Some(5 * MILLISECOND)).unwrap();
    assert_kind(near.read(&mut [0]), ErrorKind::TimedOut);
    assert_kind(run(|| near.read(&mut [0])), ErrorKind::TimedOut);
    near.set_read_timeout(None).unwrap();
    let reader =
        thread::spawn(move || (run(|| near.read(&mut [0])).unwrap(), io::read_to_string(near)));
    far.write_all(b"xyz").unwrap();
    drop(far);
    let (first, rest) = reader.join().unwrap();
    assert_eq!((first, &*rest.unwrap()), (1, "yz"));
}

#[test]
fn options_are_shared_by_clones_and_survive_conversion() {
    on_virtual_time(|| {
        let (near, _far) = tcp_pair()?;
        assert_kind(near.set_read_timeout(Some(Duration::ZERO)), ErrorKind::InvalidInput);
        let mut clone = near.try_clone()?;
        near.set_write_timeout(Some(SECOND))?;
        assert_kind(clone.write_all(&vec![0; 64 << 20]), ErrorKind::TimedOut);
        near.set_nonblocking(true)?;
        assert_kind(clone.read(&mut [0]), ErrorKind::WouldBlock);
        assert_kind(clone.into_std(), ErrorKind::ResourceBusy);
        near.set_nonblocking(false)?;
        let plain = near.into_std()?;
        #[cfg(unix)] // Windows does not tell.
        assert!(!SockRef::from(&plain).nonblocking()?);
        assert_eq!(TcpStream::from_std(plain)?.write_timeout()?, Some(SECOND));
        Ok(())
    });
}

#[test]
fn datagrams_keep_their_bounds_and_their_sender() {
    in_both_idle_modes(|| {
        let (server, client) = (UdpSocket::bind("127.0.0.1:0")?, UdpSocket::bind("127.0.0.1:0")?);
        let (to, from) = (server.local_addr()?, client.local_addr()?);
        spawn(move || [&b"one"[..], b"", b"three"].map(|bytes| client.send_to(bytes, to)));
        assert_eq!(server.peek_from(&mut [0; 16])?, (3, from));
        for length in [3, 0, 5] {
            assert_eq!(server.recv_from(&mut [0; 16])?, (length, from));
        }
        Ok(())
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_unix_datagram_waits_for_room_without_spinning() {
    on_virtual_time(|| {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("socket");
        let (server, client) = (UnixDatagram::bind(&path)?, UnixDatagram::unbound()?);
        let sender = spawn(move || {
            (0..2000_u16).try_for_each(|n| client.send_to(&n.to_le_bytes(), &path).map(drop))
        });
        sleep(SECOND)?;
        assert!(!sender.is_finished());
        for number in 0..2000 {
            let mut bytes = [0; 2];
            assert_eq!((server.recv(&mut bytes)?, u16::from_le_bytes(bytes)), (2, number));
        }
        sender.join()?
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_unix_connect_waits_for_room_in_the_backlog() {
    use std::os::linux::net::SocketAddrExt;
    on_virtual_time(|| {
        let name = format!("turnwise-test-{}", std::process::id());
        let address = std::os::unix::net::SocketAddr::from_abstract_name(name)?;
        let listener = UnixListener::bind_addr(&address)?;
        SockRef::from(&listener).listen(0)?;
        let clients =
            spawn(move || (0..3).try_for_each(|_| UnixStream::connect_addr(&address).map(drop)));
        sleep(SECOND)?;
        assert!(!clients.is_finished());
        listener.incoming().take(3).try_for_each(|stream| stream.map(drop))?;
        clients.join()?
    });
}

#[test]
fn try_accept_takes_only_what_is_waiting() {
    on_real_time(|| {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        assert_kind(listener.try_accept(), ErrorKind::WouldBlock);
        let client = TcpStream::connect(listener.local_addr()?)?;
        listener.readable()?;
        assert_eq!(listener.try_accept()?.1, client.local_addr()?);
        #[cfg(unix)]
        {
            let folder = tempfile::tempdir()?;
            let listener = UnixListener::bind(folder.path().join("socket"))?;
            assert_kind(listener.try_accept(), ErrorKind::WouldBlock);
            let _client = UnixStream::connect(folder.path().join("socket"))?;
            listener.try_accept()?;
        }
        Ok(())
    });
}
