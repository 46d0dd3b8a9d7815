//! What the twins of std's types must do as std's do.

use std::cell::{Cell, RefCell};
use std::error::Error;
use std::io::{self, ErrorKind, Read, Write};
#[cfg(unix)]
use std::os::fd::{AsFd, AsRawFd, FromRawFd, IntoRawFd, OwnedFd};
use std::process::Stdio;
use std::{fmt, net};

use socket2::SockRef;
use turnwise::io::{PipeReader, PipeWriter, pipe};
use turnwise::net::{Incoming, TcpListener, TcpStream, UdpSocket};
#[cfg(unix)]
use turnwise::net::{UnixDatagram, UnixIncoming, UnixListener, UnixStream};
use turnwise::process::Command;
use turnwise::sync::{RwLock, RwLockWriteGuard};
use turnwise::{channel, is_cancelled, scope, sleep, spawn, task, task_local, yield_now};

use crate::support::*;

#[cfg_attr(
    windows,
    ignore = "under Wine 8, a read gives 0 for a connection that was reset, with std too"
)]
#[test]
fn a_peer_that_greets_and_resets_before_our_turn_is_connected_to_and_heard() {
    on_real_time(|| {
        // The backlog is full, so our connection is not made within the call.
        let listener = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None)?;
        listener.bind(&net::SocketAddr::from(([127, 0, 0, 1], 0)).into())?;
        listener.listen(0)?;
        let address = listener.local_addr()?.as_socket().unwrap();
        let _filler = net::TcpStream::connect(address)?;
        let client = spawn(move || TcpStream::connect(address));
        settle();
        assert!(!client.is_finished());
        // These calls hold the thread, as a busy task would.
        let (_first, (mut peer, _)) = (listener.accept()?, listener.accept()?);
        peer.write_all(b"busy").and_then(|()| peer.set_linger(Some(std::time::Duration::ZERO)))?;
        drop(peer);
        let mut heard = Vec::new();
        assert_kind(client.join()??.read_to_end(&mut heard), ErrorKind::ConnectionReset);
        assert_eq!(heard, b"busy");
        Ok(())
    });
}

#[test]
fn an_accepted_socket_has_the_timeouts_that_stds_would_have() {
    on_virtual_time(|| {
        let listener = net::TcpListener::bind("127.0.0.1:0")?;
        SockRef::from(&listener).set_read_timeout(Some(SECOND))?;
        let _clients = [(); 2].map(|()| net::TcpStream::connect(listener.local_addr().unwrap()));
        let theirs = listener.accept()?.0;
        let mut ours = TcpListener::from_std(listener)?.accept()?.0;
        assert_eq!((ours.read_timeout()?, ours.write_timeout()?), (Some(SECOND), None));
        assert_eq!(theirs.read_timeout()?, Some(SECOND));
        assert_kind(ours.read(&mut [0]), ErrorKind::TimedOut);
        Ok(())
    });
}

/// A library's error. A transparent one passes its inner error's source off as its own.
#[derive(Debug)]
struct Wrapper(Box<dyn Error + Send + Sync>, bool);

impl fmt::Display for Wrapper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Error for Wrapper {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        let Wrapper(inner, is_transparent) = self;
        if *is_transparent { inner.source() } else { Some(&**inner) }
    }
}

#[test]
fn a_cancellation_is_found_however_a_library_wraps_it() {
    type Errors = [Box<dyn Error + Send + Sync>; 4];
    fn assert_each(errors: impl Fn() -> Errors, expected: bool) {
        for is_transparent in [false, true] {
            for error in errors() {
                let once = io::Error::other(Wrapper(error, is_transparent));
                assert_eq!(is_cancelled(&once), expected, "{once:?}");
                let twice = io::Error::other(Wrapper(once.into(), is_transparent));
                assert_eq!(is_cancelled(&twice), expected, "{twice:?}");
            }
        }
    }
    on_real_time(|| {
        let cancelled = spawn(|| {
            let (sender, receiver) = channel::bounded(0);
            let errors = || -> Errors {
                [
                    sleep(HOUR).unwrap_err().into(),
                    receiver.recv().unwrap_err().into(),
                    sender.send(()).unwrap_err().into(),
                    turnwise::JoinError::Cancelled.into(),
                ]
            };
            assert_each(errors, true);
        });
        cancelled.cancel();
        Ok(cancelled.join()?)
    });
    let others = || -> Errors {
        [
            io::Error::other("cancelled").into(),
            channel::RecvError::Disconnected.into(),
            channel::SendError::TimedOut(()).into(),
            turnwise::JoinError::TimedOut.into(),
        ]
    };
    assert_each(others, false);
}

#[cfg(unix)] // Only Unix tells whether a descriptor blocks. The next test is for Windows.
#[test]
fn each_descriptor_type_goes_to_a_blocking_descriptor_and_back() {
    fn round_trip<T: From<OwnedFd> + Into<OwnedFd> + IntoRawFd + FromRawFd + AsFd>(ours: T) -> T {
        let owned = ours.into();
        assert!(is_blocking(&owned));
        // SAFETY: the descriptor has just been given up.
        let ours = unsafe { T::from_raw_fd(T::from(owned).into_raw_fd()) };
        assert!(!is_blocking(&ours));
        ours
    }
    on_virtual_time(|| {
        let folder = tempfile::tempdir()?;
        round_trip(TcpListener::bind("127.0.0.1:0")?);
        round_trip(UnixListener::bind(folder.path().join("socket"))?);
        round_trip(UdpSocket::bind("127.0.0.1:0")?);
        round_trip(UnixDatagram::unbound()?);
        round_trip(UnixStream::pair()?.0);
        let (reader, writer): (PipeReader, PipeWriter) = pipe()?;
        round_trip(writer).write_all(b"piped")?;
        assert_eq!(io::read_to_string(round_trip(reader))?, "piped");

        let (near, _far) = tcp_pair()?;
        near.set_read_timeout(Some(SECOND))?;
        let mut near = round_trip(near);
        assert_kind(near.read(&mut [0]), ErrorKind::TimedOut);
        assert!(!is_blocking(OwnedFd::from(near.try_clone()?)), "the original would block");
        assert!(TcpStream::from(OwnedFd::from(pipe()?.0)).peer_addr().is_err());
        Ok(())
    });
}

#[cfg(windows)]
#[test]
fn each_type_goes_to_a_socket_or_a_handle_and_back() {
    use std::os::windows::io::*;

    fn by_socket<T: From<OwnedSocket> + Into<OwnedSocket> + IntoRawSocket + FromRawSocket>(
        ours: T,
    ) -> T {
        // SAFETY: the socket has just been given up.
        unsafe { T::from_raw_socket(T::from(ours.into()).into_raw_socket()) }
    }
    fn by_handle<T: From<OwnedHandle> + Into<OwnedHandle> + IntoRawHandle + FromRawHandle>(
        ours: T,
    ) -> T {
        // SAFETY: the handle has just been given up.
        unsafe { T::from_raw_handle(T::from(ours.into()).into_raw_handle()) }
    }
    on_virtual_time(|| {
        assert_kind(
            by_socket(TcpListener::bind("127.0.0.1:0")?).try_accept(),
            ErrorKind::WouldBlock,
        );
        assert_kind(
            by_socket(UdpSocket::bind("127.0.0.1:0")?).try_recv(&mut [0]),
            ErrorKind::WouldBlock,
        );
        let (near, _far) = tcp_pair()?;
        near.set_read_timeout(Some(SECOND))?;
        assert_kind(by_socket(near).read(&mut [0]), ErrorKind::TimedOut);

        let (reader, writer): (PipeReader, PipeWriter) = pipe()?;
        let (reader, writer) = (by_handle(reader), by_handle(writer));
        assert_kind(reader.try_read(&mut [0]), ErrorKind::WouldBlock);
        let sent = std::iter::from_fn(|| writer.try_write(&[1; 5000]).ok()).sum::<usize>();
        // As std's end it blocks again, so this write waits for room and is whole.
        let mut writer = writer.into_std()?;
        let thread = std::thread::spawn(move || writer.write(&[1; 100_000]).unwrap());
        let mut reader = reader.into_std()?;
        assert_eq!(reader.read_to_end(&mut Vec::new())?, sent + 100_000);
        assert_eq!(thread.join().unwrap(), 100_000);
        Ok(())
    });
}

#[test]
fn the_iterators_have_names() {
    on_real_time(|| {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let client = TcpStream::connect(listener.local_addr()?)?;
        let mut incoming: Incoming<'_> = listener.incoming();
        assert_eq!(incoming.next().unwrap()?.peer_addr()?, client.local_addr()?);

        #[cfg(unix)]
        {
            let folder = tempfile::tempdir()?;
            let listener = UnixListener::bind(folder.path().join("socket"))?;
            UnixStream::connect(folder.path().join("socket"))?.write_all(b"hello")?;
            let mut incoming: UnixIncoming<'_> = (&listener).into_iter();
            assert_eq!(io::read_to_string(incoming.next().unwrap()?)?, "hello");
        }

        let (sender, receiver) = channel::unbounded();
        let mut ready: channel::TryIter<'_, u8> = receiver.try_iter();
        assert_eq!((ready.next(), sender.try_send(1), ready.next()), (None, Ok(()), Some(1)));
        let (sender, receiver) = channel::shared::unbounded();
        let mut ready: channel::shared::TryIter<'_, u8> = receiver.try_iter();
        assert_eq!((ready.next(), sender.try_send(1), ready.next()), (None, Ok(()), Some(1)));
        Ok(())
    });
}

#[test]
fn datagrams_are_sent_and_received_without_waiting() {
    on_real_time(|| {
        let (udp, buffer) = (UdpSocket::bind("127.0.0.1:0")?, &mut [0; 8]);
        assert_kind(udp.try_recv(buffer), ErrorKind::WouldBlock);
        udp.try_send_to(b"abc", udp.local_addr()?).and_then(|_| udp.readable())?;
        assert_eq!(udp.try_recv(buffer)?, 3);

        #[cfg(unix)]
        {
            let folder = tempfile::tempdir()?;
            let path = folder.path().join("socket");
            let (receiver, sender) = (UnixDatagram::bind(&path)?, UnixDatagram::unbound()?);
            let sent = (0..).take_while(|_| sender.try_send_to(b"x", &path).is_ok()).count();
            let received = (0..).take_while(|_| receiver.try_recv(buffer).is_ok()).count();
            assert!(sent > 0 && sent == received);
        }
        Ok(())
    });
}

#[cfg(unix)] // On Windows, std does not tell which streams were chosen. The next test is for that.
#[test]
fn a_std_command_keeps_its_settings_and_its_chosen_streams() {
    on_real_time(|| {
        let ((input, mut feed), (errors, sink)) = (io::pipe()?, pipe()?);
        feed.write_all(b"fed ").map(|()| drop(feed))?;
        let mut theirs = std::process::Command::new("sh");
        theirs.args(["-c", "cat; echo $WORD; echo oops >&2", "\n    stdout: Some"]);
        theirs.env("WORD", "kept").stdin(input).stderr(sink);
        let output = Command::from(theirs).output()?;
        assert_eq!((&*output.stdout, &*output.stderr), (&b"fed kept\n"[..], &b""[..]));
        assert_eq!(io::read_to_string(errors)?, "oops\n");
        Ok(())
    });
}

#[cfg(windows)]
#[test]
fn a_std_command_keeps_its_streams_unless_its_output_is_collected() {
    on_real_time(|| {
        let ((input, mut feed), (errors, sink)) = (io::pipe()?, pipe()?);
        feed.write_all(b"fed ").map(|()| drop(feed))?;
        let mut ours = script("", "cat echo-variable WORD warn oops");
        let mut theirs = std::mem::replace(ours.as_std_mut(), std::process::Command::new(""));
        theirs.env("WORD", "kept").stdin(input).stdout(Stdio::null()).stderr(sink);
        let mut command = Command::from(theirs);
        assert!(command.status()?.success());
        let output = command.output()?;
        assert_eq!((&*output.stdout, &*output.stderr), (&b"kept\n"[..], &b"oops\n"[..]));
        io::read_to_string(errors).map(|errors| assert_eq!(errors, "oops\n"))
    });
}

#[cfg(unix)] // All three are Unix-only.
#[test]
fn a_child_gets_its_name_its_process_group_and_a_socket_as_its_streams() {
    on_real_time(|| {
        let (mut ours, theirs) = UnixStream::pair()?;
        let mut command = Command::new("sh");
        command.arg0("other").args(["-c", "echo $0; read word; echo $word"]).process_group(0);
        let mut child = command.stdin(theirs.try_clone()?).stdout(theirs).spawn()?;
        drop(command);
        // Only a child that has spoken is sure to have joined its group. Where `vfork` is a plain
        // `fork`, as under qemu, `spawn` returns before that.
        let mut name = [0; 6];
        ours.read_exact(&mut name)?;
        assert_eq!(&name, b"other\n");
        let id = rustix::process::Pid::from_raw(child.id() as i32);
        assert_eq!(Some(rustix::process::getpgid(id)?), id);
        sleep(20 * MILLISECOND).and_then(|()| ours.write_all(b"name\n"))?;
        assert_eq!(io::read_to_string(ours)?, "name\n");
        child.wait().map(drop)
    });
}

#[test]
fn a_downgraded_guard_lets_readers_in_and_no_writer() {
    on_real_time(|| {
        let (lock, trace) = (RwLock::new(0), Trace::default());
        scope(|scope| {
            let mut writing = lock.write()?;
            scope.spawn(|| lock.read().map(|value| trace.note(format_args!("read{value}"))));
            scope.spawn(|| lock.write().map(|_| trace.note("write")));
            yield_now()?;
            *writing = 1;
            let reading = RwLockWriteGuard::downgrade(writing);
            settle();
            trace.note(format_args!("kept{reading}"));
            io::Result::Ok(())
        })?;
        assert_eq!(trace.text(), "read1 kept1 write");
        Ok(())
    });
}

#[test]
fn a_task_local_cell_has_stds_shortcuts() {
    task_local! {
        static NUMBER: Cell<u8> = panic!("`set` must not run the initialiser");
        static LIST: RefCell<Vec<u8>> = RefCell::new(vec![1]);
    }
    turnwise::run(|| {
        NUMBER.set(1);
        NUMBER.set(2);
        assert_eq!([NUMBER.replace(3), NUMBER.get(), NUMBER.take(), NUMBER.get()], [2, 3, 3, 0]);
        LIST.with_borrow_mut(|list| list.push(2));
        assert_eq!(spawn(|| LIST.with_borrow(Vec::len)).join().unwrap(), 1);
        assert_eq!(LIST.replace(vec![3]), [1, 2]);
        LIST.set(vec![4]);
        assert_eq!([LIST.take(), LIST.take()], [vec![4], vec![]]);
    });
}

#[test]
fn a_handle_knows_its_task_before_and_after_the_end() {
    on_real_time(|| {
        let handle = task::Builder::new().name("worker").spawn(task::current)?;
        let before = handle.task();
        handle.wait()?;
        // The next task gets the record of the one that has ended.
        scope(|scope| assert_eq!(scope.spawn(|| ()).task().id, before.id + 1));
        assert_eq!(handle.task(), before);
        assert_eq!(handle.join()?, Some(before));
        Ok(())
    });
}

#[test]
fn the_standard_streams_have_their_numbers_and_can_be_a_childs() {
    use turnwise::io::{stderr, stdin, stdout};
    #[cfg(unix)]
    assert_eq!(
        [stdin().lock().as_raw_fd(), stdout().as_raw_fd(), stderr().lock().as_raw_fd()],
        [0, 1, 2]
    );
    let errors = isolated(|| {
        assert!(!stdin().is_terminal() && (&stdin()).read(&mut [0]).unwrap() == 0);
        let mut echo = tool("echo");
        echo.arg("redirected").stdout(stderr()).stderr(Stdio::from(stdout())).status().unwrap();
    });
    assert_has(errors, "redirected");
}
