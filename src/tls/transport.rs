//! The streams that TLS can run over, and the ciphertext on its way to and from them.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::ops::Range;

use rustls::Connection;

use crate::cancel::is_cancelled;
use crate::io::polled::{PollRead, PollWrite};
use crate::io::readiness::LayerCall;
use crate::io::{PipeReader, PipeWriter};
use crate::net::TcpStream;
use crate::scheduler::{self, Event, GaveUp};
#[cfg(unix)]
use crate::{io::Fd, net::UnixStream};

/// A stream that can carry TLS: a [`TcpStream`], a `UnixStream`, an `Fd`, a
/// `(PipeReader, PipeWriter)` pair such as a child's, or another [`TlsStream`](super::TlsStream).
///
/// It is sealed.
pub trait Transport: Sealed {}

impl<S: Sealed> Transport for S {}

pub trait Sealed: PollRead + PollWrite {
    fn halves(&self) -> (impl Read, impl Write);

    /// Writes what needs no waiting, or fails with `WouldBlock`.
    fn write_now(&self, bytes: &[u8]) -> io::Result<usize>;

    /// Reads what needs no waiting, or fails with `WouldBlock`.
    fn read_now(&self, buffer: Ciphertext<'_>) -> io::Result<usize>;

    /// The event of `call` giving anything but `WouldBlock`. It is tried again when the lowest stream is readable.
    fn when_readable(&self, call: impl LayerCall) -> impl Event<Output = io::Result<()>>;

    fn when_writable(&self, call: impl LayerCall) -> impl Event<Output = io::Result<()>>;
}

/// The buffer into which TLS reads from the stream beneath. A bound on [`Transport`] lets any crate see `read_now`, but
/// no other crate can call it, as none can make this type.
#[derive(Debug)]
pub struct Ciphertext<'a>(pub(super) &'a mut [u8]);

/// The methods of [`Sealed`] that go to a descriptor type. The fields name its reading and its writing half.
macro_rules! descriptor_calls {
    ([$($reader:tt)*], [$($writer:tt)*]) => {
        fn write_now(&self, bytes: &[u8]) -> io::Result<usize> {
            self$(.$writer)*.try_write(bytes)
        }

        fn read_now(&self, buffer: Ciphertext<'_>) -> io::Result<usize> {
            self$(.$reader)*.try_read(buffer.0)
        }

        fn when_readable(&self, call: impl LayerCall) -> impl Event<Output = io::Result<()>> {
            self$(.$reader)*.retry_read(call)
        }

        fn when_writable(&self, call: impl LayerCall) -> impl Event<Output = io::Result<()>> {
            self$(.$writer)*.retry_write(call)
        }
    };
}

macro_rules! stream_transport {
    ($($name:ident $(<$generic:ident>)?),+) => {$(
        impl$(<$generic>)? Sealed for $name$(<$generic>)? {
            fn halves(&self) -> (impl Read, impl Write) {
                (self, self)
            }

            descriptor_calls!([], []);
        }
    )+};
}

stream_transport!(TcpStream);
#[cfg(unix)]
stream_transport!(UnixStream, Fd<T>);

impl Sealed for (PipeReader, PipeWriter) {
    fn halves(&self) -> (impl Read, impl Write) {
        (&self.0, &self.1)
    }

    descriptor_calls!([0], [1]);
}

/// A record of the largest size, with its header and tag.
const RECORD: usize = 17 << 10;

/// The buffer's size after a read has filled it. A stream that has gone quiet returns to [`RECORD`].
const BULK: usize = 4 * RECORD;

/// Ciphertext that has been read but not yet given to rustls.
pub(super) struct Incoming {
    bytes: Box<[u8]>,
    unread: Range<usize>,
    /// Whether rustls has yet to hear that the stream has ended.
    ended: bool,
    /// Plaintext that a server has accepted during the handshake. It is read first.
    pub early_data: VecDeque<u8>,
}

impl Incoming {
    pub fn new() -> Incoming {
        let early_data = VecDeque::new();
        Incoming { bytes: vec![0; RECORD].into(), unread: 0..0, ended: false, early_data }
    }

    /// Waits for more ciphertext. All that came before must have been fed to rustls.
    pub fn fill(&mut self, stream: &impl Transport) -> io::Result<usize> {
        self.fill_with(|bytes| stream.halves().0.read(bytes))
    }

    /// As [`Incoming::fill`], but it fails with `WouldBlock` rather than wait.
    pub fn fill_now(&mut self, stream: &impl Transport) -> io::Result<usize> {
        self.fill_with(|bytes| stream.read_now(Ciphertext(bytes)))
    }

    pub fn fill_with(
        &mut self,
        read: impl FnOnce(&mut [u8]) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let size = if self.unread.end == self.bytes.len() { BULK } else { RECORD };
        if self.bytes.len() != size {
            self.bytes = vec![0; size].into();
        }
        self.unread = 0..0;
        let count = read(&mut self.bytes)?;
        (self.unread, self.ended) = (0..count, count == 0);
        Ok(count)
    }

    /// Has rustls process some of the ciphertext, or the end of the stream. Returns whether there was anything to give
    /// it.
    pub fn feed(&mut self, connection: &mut Connection) -> io::Result<bool> {
        let any = !self.unread.is_empty() || std::mem::take(&mut self.ended);
        if any {
            self.unread.start += connection.read_tls(&mut &self.bytes[self.unread.clone()])?;
        }
        // This also repeats an earlier failure.
        let state = connection.process_new_packets();
        let state = state.map_err(|error| io::Error::new(ErrorKind::InvalidData, error))?;
        if state.peer_has_closed() {
            self.unread = 0..0;
        }
        Ok(any)
    }
}

/// Ciphertext that has been taken from rustls but not yet written. After a failure, the next call goes on
/// from the same byte.
#[derive(Default)]
pub(super) struct Outgoing {
    bytes: Vec<u8>,
    sent: usize,
    /// Whether the closing alert has been queued.
    pub closed: bool,
    /// Whether the unsent bytes include an answer that the peer waits for.
    pub has_alert: bool,
    /// A timeout that came after a write's bytes had been encrypted, and that has yet to be reported.
    timeout: Option<io::Error>,
}

impl Outgoing {
    pub fn collect(&mut self, connection: &mut Connection) -> io::Result<()> {
        while connection.wants_write() {
            connection.write_tls(&mut self.bytes)?;
        }
        Ok(())
    }

    /// Encrypts as much as rustls takes at once, and returns how much that was.
    pub fn encrypt(
        &mut self,
        connection: &mut Connection,
        slices: &[IoSlice<'_>],
    ) -> io::Result<usize> {
        let count = connection.writer().write_vectored(slices)?;
        self.collect(connection).map(|()| count)
    }

    pub fn check_open(&self) -> io::Result<()> {
        match self.closed {
            true => Err(io::Error::new(ErrorKind::BrokenPipe, "the TLS stream was shut down")),
            false => Ok(()),
        }
    }

    /// Sends all the ciphertext. A timeout left by an earlier write is reported at once, unless the peer has begun to
    /// read again.
    pub fn send(&mut self, stream: &impl Transport) -> io::Result<()> {
        if let Some(timeout) = self.timeout.take() {
            let unsent = self.bytes.len() - self.sent;
            // If the stream is another `TlsStream`, the unsent bytes may all lie there.
            match self.send_now(stream).and_then(|()| stream.write_now(&[])) {
                Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
                Err(_) if self.bytes.len() - self.sent == unsent => return Err(timeout),
                _ => {}
            }
        }
        let mut writer = stream.halves().1;
        self.send_with(|bytes| writer.write(bytes))?;
        writer.flush()
    }

    /// Sends what needs no waiting. It fails with `WouldBlock` if that was not all.
    pub fn send_now(&mut self, stream: &impl Transport) -> io::Result<()> {
        self.send_with(|bytes| stream.write_now(bytes))
    }

    pub fn send_with(
        &mut self,
        mut write: impl FnMut(&[u8]) -> io::Result<usize>,
    ) -> io::Result<()> {
        while self.sent < self.bytes.len() {
            match write(&self.bytes[self.sent..])? {
                0 => return Err(ErrorKind::WriteZero.into()),
                count => self.sent += count,
            }
        }
        self.bytes.clear();
        (self.sent, self.has_alert, self.timeout) = (0, false, None);
        Ok(())
    }

    /// Decides the result of a write from `sent`, the result of sending the bytes that it has just encrypted. They
    /// cannot be taken back, so if the stream may yet carry them, the write must count them and not fail.
    pub fn settle_write(&mut self, sent: io::Result<()>) -> io::Result<()> {
        match sent {
            // The system's own `TimedOut` means that the connection is dead.
            Err(error) if error.kind() == ErrorKind::TimedOut && error.raw_os_error().is_none() => {
                self.timeout = Some(error);
                Ok(())
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(()),
            Err(error) if is_cancelled(&error) => {
                // The write succeeds, but it leaves the stream in the middle of a record.
                scheduler::take_back_failure();
                scheduler::cut_short(GaveUp::Cancelled);
                Ok(())
            }
            sent => sent,
        }
    }
}

#[cfg(test)]
mod tests;
