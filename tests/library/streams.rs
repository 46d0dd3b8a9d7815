//! What every kind of stream promises, tried on each kind.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
#[cfg(unix)]
use std::os::unix::net::UnixStream as StdUnixStream;
use std::rc::Rc;

use turnwise::future::{Io, Readable, Writable};
use turnwise::io::{PipeReader, PipeWriter, pipe};
use turnwise::net::TcpStream;
use turnwise::process::Stdio;
#[cfg(unix)]
use turnwise::{io::Fd, net::UnixStream};
use turnwise::{scope, sleep};

use crate::support::*;

/// One end of a stream that goes both ways.
trait End {
    fn get(&self, buffer: &mut [u8]) -> io::Result<usize>;
    fn put(&self, bytes: &[u8]) -> io::Result<usize>;
    fn half_close(&self) -> io::Result<()>;
}

macro_rules! end {
    ($type:ty, |$end:ident| $half_close:expr) => {
        impl End for $type {
            fn get(&self, buffer: &mut [u8]) -> io::Result<usize> {
                (&mut &*self).read(buffer)
            }
            fn put(&self, bytes: &[u8]) -> io::Result<usize> {
                (&mut &*self).write(bytes)
            }
            fn half_close(&self) -> io::Result<()> {
                let $end = self;
                $half_close
            }
        }
    };
}

end!(TcpStream, |end| end.shutdown(Shutdown::Write));
#[cfg(unix)]
end!(UnixStream, |end| end.shutdown(Shutdown::Write));
#[cfg(unix)]
end!(Fd<StdUnixStream>, |end| end.get_ref().shutdown(Shutdown::Write));
#[cfg(feature = "tls")]
end!(turnwise::tls::TlsStream<TcpStream>, |end| end.shutdown());

struct Pipes(PipeReader, RefCell<Option<PipeWriter>>);

impl End for Pipes {
    fn get(&self, buffer: &mut [u8]) -> io::Result<usize> {
        (&self.0).read(buffer)
    }
    fn put(&self, bytes: &[u8]) -> io::Result<usize> {
        self.1.borrow().as_ref().unwrap().write(bytes)
    }
    fn half_close(&self) -> io::Result<()> {
        self.1.take();
        Ok(())
    }
}

fn crossed(
    one_way: impl Fn() -> io::Result<(PipeReader, PipeWriter)>,
) -> io::Result<(Pipes, Pipes)> {
    let (there, back) = (one_way()?, one_way()?);
    Ok((Pipes(back.0, Some(there.1).into()), Pipes(there.0, Some(back.1).into())))
}

fn through_cat() -> io::Result<(PipeReader, PipeWriter)> {
    let mut command = tool("cat");
    let child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    Ok((child.stdout.unwrap(), child.stdin.unwrap()))
}

/// An [`Io`], with a future for each call. Its half-close also lets go of the writer, which is what ends a pipe.
struct Polled<R, W = R> {
    reader: Rc<RefCell<Io<R>>>,
    writer: RefCell<Option<Rc<RefCell<Io<W>>>>>,
}

impl<R: Readable, W: Writable> End for Polled<R, W> {
    fn get(&self, buffer: &mut [u8]) -> io::Result<usize> {
        in_own_task(poll_fn(|context| self.reader.borrow_mut().poll_read(context, buffer)))?
    }
    fn put(&self, bytes: &[u8]) -> io::Result<usize> {
        let writer = self.writer.borrow().clone().unwrap();
        in_own_task(poll_fn(|context| writer.borrow_mut().poll_write(context, bytes)))?
    }
    fn half_close(&self) -> io::Result<()> {
        let writer = self.writer.take().unwrap();
        in_own_task(poll_fn(|context| writer.borrow_mut().poll_shutdown(context)))?
    }
}

fn polled<S>((near, far): (S, S)) -> (Polled<S>, Polled<S>) {
    let end = |stream| {
        let both = Rc::new(RefCell::new(Io::new(stream)));
        Polled { reader: both.clone(), writer: Some(both).into() }
    };
    (end(near), end(far))
}

fn polled_pipes(Pipes(reader, writer): Pipes) -> Polled<PipeReader, PipeWriter> {
    let writer = writer.into_inner().map(|writer| Rc::new(Io::new(writer).into()));
    Polled { reader: Rc::new(Io::new(reader).into()), writer: writer.into() }
}

#[cfg(unix)]
fn fd_pair() -> io::Result<(Fd<StdUnixStream>, Fd<StdUnixStream>)> {
    StdUnixStream::pair().and_then(|(near, far)| Ok((Fd::new(near)?, Fd::new(far)?)))
}

fn put_all(end: &dyn End, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        bytes = &bytes[end.put(bytes)?..];
    }
    end.half_close()
}

fn get_all(end: &dyn End) -> io::Result<Vec<u8>> {
    let (mut all, mut buffer) = (Vec::new(), vec![0; 50_000]);
    loop {
        match end.get(&mut buffer)? {
            0 => return Ok(all),
            count => all.extend(&buffer[..count]),
        }
    }
}

/// More than the kernel buffers for any of the streams.
const LARGE: usize = 12 << 20;

fn a_large_transfer_waits_for_its_reader(near: impl End, far: impl End) -> io::Result<()> {
    let sent = noise(1, LARGE);
    scope(|scope| {
        let writer = scope.spawn(|| put_all(&near, &sent));
        sleep(50 * MILLISECOND)?;
        assert!(!writer.is_finished());
        assert!(get_all(&far)? == sent);
        writer.join()?
    })
}

fn both_directions_flow_at_once(near: impl End, far: impl End) -> io::Result<()> {
    let (there, back) = (noise(1, LARGE), noise(2, LARGE));
    scope(|scope| {
        scope.spawn(|| put_all(&near, &there).unwrap());
        scope.spawn(|| put_all(&far, &back).unwrap());
        scope.spawn(|| assert!(get_all(&near).unwrap() == back));
        get_all(&far).map(|received| assert!(received == there))
    })
}

fn a_reply_follows_a_half_close(near: impl End, far: impl End) -> io::Result<()> {
    let reply = noise(3, 1 << 20);
    put_all(&near, b"question")?;
    assert_eq!(get_all(&far)?, b"question");
    scope(|scope| {
        scope.spawn(|| put_all(&far, &reply).unwrap());
        get_all(&near).map(|received| assert!(received == reply))
    })
}

fn a_peer_that_vanishes_ends_reads_and_writes(near: impl End, far: impl End) -> io::Result<()> {
    use ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    scope(|scope| {
        let reader = scope.spawn(|| near.get(&mut [0]).map_err(|error| error.kind()));
        let writer = scope.spawn(|| put_all(&near, &vec![0; LARGE]).map_err(|error| error.kind()));
        sleep(20 * MILLISECOND)?;
        drop(far);
        let (read, written) = (reader.join()?, writer.join()?);
        assert!(matches!(read, Ok(0) | Err(ConnectionReset | UnexpectedEof)), "{read:?}");
        assert!(matches!(written, Err(BrokenPipe | ConnectionReset)), "{written:?}");
        Ok(())
    })
}

fn a_cancelled_read_loses_nothing(near: impl End, far: impl End) -> io::Result<()> {
    scope(|scope| {
        let reader = scope.spawn(|| far.get(&mut [0; 16]));
        sleep(5 * MILLISECOND)?;
        reader.cancel();
        put_all(&near, b"still here")?;
        assert_cancelled(reader.join()?);
        get_all(&far).map(|received| assert_eq!(received, b"still here"))
    })
}

fn a_cancelled_write_sends_what_it_counted(near: impl End, far: impl End) -> io::Result<()> {
    let (sent, counted) = (noise(4, LARGE), Cell::new(0));
    scope(|scope| {
        let writer = scope.spawn(|| -> io::Result<()> {
            loop {
                counted.set(counted.get() + near.put(&sent[counted.get()..])?);
            }
        });
        sleep(50 * MILLISECOND)?;
        writer.cancel();
        assert_cancelled(writer.join()?);
        scope.spawn(|| near.half_close().unwrap());
        get_all(&far).map(|received| assert!(received == sent[..counted.get()]))
    })
}

macro_rules! conforms {
    ($kind:ident, $pair:expr) => {
        conforms!($kind, $pair; a_large_transfer_waits_for_its_reader both_directions_flow_at_once
            a_reply_follows_a_half_close a_peer_that_vanishes_ends_reads_and_writes
            a_cancelled_read_loses_nothing a_cancelled_write_sends_what_it_counted);
    };
    ($kind:ident, $pair:expr; $($test:ident)+) => {
        mod $kind {
            use super::*;
            $(#[test]
            fn $test() {
                in_both_idle_modes(|| $pair.and_then(|(near, far)| super::$test(near, far)));
            })+
        }
    };
}

conforms!(tcp, tcp_pair());
#[cfg(unix)] // Unix sockets are Unix-only.
conforms!(unix, UnixStream::pair());
conforms!(pipes, crossed(pipe));
conforms!(child, crossed(through_cat));
#[cfg(unix)] // `Fd` is Unix-only.
conforms!(fd, fd_pair());
#[cfg(feature = "tls")]
conforms!(tls, tcp_pair().and_then(crate::tls::secure));

conforms!(polled_tcp, tcp_pair().map(polled));
#[cfg(unix)] // Unix sockets are Unix-only.
conforms!(polled_unix, UnixStream::pair().map(polled));
conforms!(polled_pipes, crossed(pipe).map(|(near, far)| (polled_pipes(near), polled_pipes(far))));
#[cfg(unix)] // `Fd` is Unix-only.
conforms!(polled_fd, fd_pair().map(polled));
#[cfg(feature = "tls")]
conforms!(polled_tls, tcp_pair().and_then(crate::tls::secure).map(polled));
