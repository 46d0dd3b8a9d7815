//! The streams that TLS can run over, and the ciphertext on its way to and from them.

use std::io::{self, Read, Write};
use std::ops::Range;

use rustls::Connection;

use crate::io::{Fd, PipeReader, PipeWriter};
use crate::net::{TcpStream, UnixStream};

/// A stream that can carry TLS: a [`TcpStream`], a [`UnixStream`], an [`Fd`], a
/// `(PipeReader, PipeWriter)` pair such as a child's, or another [`TlsStream`](super::TlsStream).
///
/// It is sealed.
pub trait Transport: Sealed {}

impl<S: Sealed> Transport for S {}

pub trait Sealed {
    fn halves(&self) -> (impl Read, impl Write);
}

impl Sealed for TcpStream {
    fn halves(&self) -> (impl Read, impl Write) {
        (self, self)
    }
}

impl Sealed for UnixStream {
    fn halves(&self) -> (impl Read, impl Write) {
        (self, self)
    }
}

impl<T> Sealed for Fd<T> {
    fn halves(&self) -> (impl Read, impl Write) {
        (self, self)
    }
}

impl Sealed for (PipeReader, PipeWriter) {
    fn halves(&self) -> (impl Read, impl Write) {
        (&self.0, &self.1)
    }
}

/// A record of the largest size, with its header and tag.
const RECORD: usize = 17 << 10;

/// Ciphertext that has been read but not yet given to rustls.
pub(super) struct Incoming {
    bytes: Box<[u8]>,
    unread: Range<usize>,
    /// Whether rustls has yet to hear that the stream has ended.
    ended: bool,
}

impl Incoming {
    pub fn new() -> Incoming {
        Incoming { bytes: vec![0; RECORD].into(), unread: 0..0, ended: false }
    }

    /// Waits for more. All that came before must have been fed.
    pub fn fill(&mut self, stream: &impl Transport) -> io::Result<usize> {
        let count = stream.halves().0.read(&mut self.bytes)?;
        (self.unread, self.ended) = (0..count, count == 0);
        Ok(count)
    }

    /// Has rustls digest some of it. Returns whether there was any.
    pub fn feed(&mut self, connection: &mut Connection) -> io::Result<bool> {
        let any = !self.unread.is_empty() || std::mem::take(&mut self.ended);
        if any {
            self.unread.start += connection.read_tls(&mut &self.bytes[self.unread.clone()])?;
        }
        // This also repeats an earlier failure.
        let state = connection.process_new_packets();
        let state = state.map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
        if state.peer_has_closed() {
            self.unread = 0..0;
        }
        Ok(any)
    }
}

/// Ciphertext that has been taken from rustls but not yet written.
#[derive(Default)]
pub(super) struct Outgoing {
    bytes: Vec<u8>,
    sent: usize,
    /// Whether the closing alert has been queued.
    pub closed: bool,
}

impl Outgoing {
    pub fn collect(&mut self, connection: &mut Connection) -> io::Result<()> {
        while connection.wants_write() {
            connection.write_tls(&mut self.bytes)?;
        }
        Ok(())
    }

    /// After a failure, the next call goes on from the same byte.
    pub fn send(&mut self, stream: &impl Transport) -> io::Result<()> {
        let mut writer = stream.halves().1;
        while self.sent < self.bytes.len() {
            match writer.write(&self.bytes[self.sent..])? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                count => self.sent += count,
            }
        }
        self.bytes.clear();
        self.sent = 0;
        writer.flush()
    }
}
