//! Copying between two streams in both directions.

use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind, Read, Write};
use std::panic::Location;
use std::time::{Duration, Instant};

use super::source::zero_timeout;
use super::splice::PlainSocket;
use crate::scheduler::{GaveUp, at_site, cancel_at, later, now};
use crate::task::try_scope;

/// A direction's buffer doubles whenever a read fills it, so an idle connection costs little and a busy one few calls.
const FIRST_BUFFER: usize = 2 << 10;
const LARGEST_BUFFER: usize = 64 << 10;

/// A stream that can tell its peer that no more will be written, while reading goes on.
///
/// A `TcpStream`, a `UnixStream`, a `TlsStream` and an `Fd` can. An `Fd` that is no socket does nothing.
pub trait HalfClose {
    /// Ends the writing direction. It is no error if the peer has gone.
    fn half_close(&self) -> io::Result<()>;

    #[doc(hidden)]
    fn as_plain_socket(&self) -> Option<PlainSocket<'_>> {
        None
    }
}

/// Copies from `a` to `b` and from `b` to `a` at once, until both have ended. Returns those two counts of bytes.
///
/// When one stream ends, the other is [half-closed](HalfClose), and the opposite direction goes on. On Linux, bulk between two of
/// this crate's sockets goes by `splice`, through at most 16 pipes in the process.
///
/// ```
/// use std::io::{self, Write};
/// use turnwise::io::{HalfClose, copy_bidirectional};
/// use turnwise::net::{TcpListener, TcpStream};
///
/// let listener = TcpListener::bind("127.0.0.1:0")?;
/// let pair = || io::Result::Ok((TcpStream::connect(listener.local_addr()?)?, listener.accept()?.0));
/// let ((mut client, near), (far, mut server)) = (pair()?, pair()?);
/// client.write_all(b"question").and_then(|()| client.half_close())?;
/// server.write_all(b"answer").and_then(|()| server.half_close())?;
/// assert_eq!(turnwise::run(|| copy_bidirectional(&near, &far, None))?, (8, 6));
/// assert_eq!(io::read_to_string(client)?, "answer");
/// # Ok::<(), io::Error>(())
/// ```
///
/// # Errors
///
/// - `TimedOut` once no byte has moved in either direction for as long as `idle`. Zero is `InvalidInput`.
/// - The first error of either stream. After a failed write, what that stream had sent is still passed on, so a server's
///   early answer reaches its client.
/// - On [cancellation](crate#cancellation). Bytes that were read but not yet written are then dropped.
///
/// # Panics
///
/// Outside a task.
#[track_caller]
pub fn copy_bidirectional<'a, A: HalfClose, B: HalfClose>(
    a: &'a A,
    b: &'a B,
    idle: Option<Duration>,
) -> io::Result<(u64, u64)>
where
    &'a A: Read + Write,
    &'a B: Read + Write,
{
    if idle == Some(Duration::ZERO) {
        return Err(zero_timeout());
    }
    let (last_move, running, failed_write) = (Cell::new(now()), Cell::new(2), RefCell::new(None));
    let relay = Relay { idle, last_move, running, failed_write };
    let (site, from_b) = (Location::caller(), Cell::new(0));
    let from_a = try_scope(|scope| {
        let back = || at_site(site, || relay.copy(b, a)).map(|count| from_b.set(count));
        scope.spawn_at(site, back)?;
        at_site(site, || relay.copy(a, b))
    });
    match relay.failed_write.take() {
        Some(error) => Err(error),
        None => Ok((from_a?, from_b.get())),
    }
}

/// What the two directions share.
struct Relay {
    idle: Option<Duration>,
    last_move: Cell<Instant>,
    /// How many directions can still deliver.
    running: Cell<u8>,
    failed_write: RefCell<Option<io::Error>>,
}

impl Relay {
    fn copy<'a, From, To>(&self, mut from: &'a From, to: &'a To) -> io::Result<u64>
    where
        From: HalfClose,
        To: HalfClose,
        &'a From: Read,
        &'a To: Write,
    {
        let (mut buffer, mut total) = (vec![0; FIRST_BUFFER], 0);
        let failed_write = loop {
            let count = self.unless_idle(|| from.read(&mut buffer))?;
            match self.deliver(&buffer[..count], to) {
                Ok(()) if count == 0 => return self.end_direction().map(|()| total),
                Ok(()) => total += count as u64,
                Err(error) => break error,
            }
            if count == LARGEST_BUFFER {
                if let Some((from, to)) = from.as_plain_socket().zip(to.as_plain_socket())
                    && let Err(error) = self.splice(from, to, &mut total)?
                {
                    break error;
                }
            } else if count == buffer.len() {
                buffer = vec![0; 2 * count];
            }
        };
        if !has_stopped_reading(&failed_write) {
            return Err(failed_write);
        }
        self.failed_write.borrow_mut().get_or_insert(failed_write);
        self.end_direction()?;
        // Otherwise this peer might wait to write, and never read the rest of its answer.
        while self.unless_idle(|| from.read(&mut buffer))? > 0 {}
        Ok(total)
    }

    /// Passes on all that `from` has without waiting, if that is much. The outer error is a read's, and the inner a write's. It is
    /// for the benchmark row `relay-bulk`.
    fn splice(
        &self,
        PlainSocket(from): PlainSocket<'_>,
        PlainSocket(to): PlainSocket<'_>,
        total: &mut u64,
    ) -> io::Result<io::Result<()>> {
        let Some(splicer) = from.splicer(LARGEST_BUFFER) else { return Ok(Ok(())) };
        while let mut left @ 1.. = from.fill(&splicer)? {
            while left > 0 {
                match self.unless_idle(|| to.drain(&splicer, left)) {
                    Ok(0) => return Ok(Err(ErrorKind::WriteZero.into())),
                    Ok(count) => (left, *total) = (left - count, *total + count as u64),
                    Err(error) => return Ok(Err(error)),
                }
            }
        }
        Ok(Ok(()))
    }

    /// Writes all of `bytes`. An empty slice means the end, and half-closes `to`.
    fn deliver<'a, To: HalfClose>(&self, mut bytes: &[u8], mut to: &'a To) -> io::Result<()>
    where
        &'a To: Write,
    {
        if bytes.is_empty() {
            return self.unless_idle(|| to.half_close());
        }
        while !bytes.is_empty() {
            match self.unless_idle(|| to.write(bytes))? {
                0 => return Err(ErrorKind::WriteZero.into()),
                count => bytes = &bytes[count..],
            }
        }
        self.unless_idle(|| to.flush())
    }

    /// If a write has failed, the last direction to end fails too. That cancels a direction that is only discarding.
    fn end_direction(&self) -> io::Result<()> {
        self.running.update(|running| running - 1);
        let is_over = self.running.get() == 0 && self.failed_write.borrow().is_some();
        if is_over { Err(ErrorKind::BrokenPipe.into()) } else { Ok(()) }
    }

    /// Makes one call. A call that is cancelled has done nothing, so it is made again if the other direction has moved.
    fn unless_idle<T>(&self, mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        let Some(idle) = self.idle else { return call() };
        loop {
            let last_move = self.last_move.get();
            match cancel_at(later(last_move, idle), &mut call) {
                (Err(_), true) if self.last_move.get() > last_move => {}
                (Err(_), true) => return Err(GaveUp::TimedOut.into()),
                (result, _) => return result.inspect(|_| self.last_move.set(now())),
            }
        }
    }
}

fn has_stopped_reading(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset)
}
