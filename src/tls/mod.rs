//! TLS clients and servers, on rustls 0.23. It needs the feature `tls`.
//!
//! The program chooses the crypto provider, by depending on rustls with `ring` or `aws_lc_rs`.
//!
//! ```no_run
//! use std::io::{self, Write};
//! use std::{sync::Arc, time::Duration};
//! use turnwise::net::TcpStream;
//! use turnwise::tls::{TlsStream, rustls::ClientConfig};
//!
//! fn front_page(config: Arc<ClientConfig>) -> io::Result<String> {
//!     let mut stream = turnwise::timeout(Duration::from_secs(10), || {
//!         TlsStream::connect(config, "example.com", TcpStream::connect("example.com:443")?)
//!     })?;
//!     stream.write_all(b"GET / HTTP/1.0\r\nHost: example.com\r\n\r\n")?;
//!     io::read_to_string(stream)
//! }
//! ```

mod polled;
mod readiness;
mod transport;

use std::fmt;
use std::io::{self, BufRead, ErrorKind, IoSlice, Read, Write};
use std::sync::{Arc, Mutex};

pub use rustls;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, ClientConnection, Connection, ServerConfig, ServerConnection};
pub use transport::Transport;
use transport::{Ciphertext, Incoming, Outgoing, Sealed};

use crate::io::HalfClose;
use crate::io::methods::{Plain, compound_calls};
use crate::io::readiness::LayerCall;
use crate::scheduler::{Event, on_behalf_of_caller};
use crate::sync::shared;
use crate::sys::lock;

/// A TLS connection whose handshake is complete.
///
/// `&TlsStream` is `Read` and `Write` too, so one task can read while another writes. Several readers, or
/// several writers, take turns in order of arrival.
///
/// A read gives 0 once the peer has closed cleanly, and `UnexpectedEof` if the stream beneath just
/// ends. Dropping never waits and so sends no closing alert: end with [`close`](TlsStream::close).
///
/// Bytes that have been encrypted cannot be taken back. If a `write` is cancelled or times out after that,
/// it counts them as written, as a short write does in std. The next write or `flush` then reports the
/// cause without waiting again, or sends the rest. `write_all` succeeds only when all is sent.
///
/// A server whose config accepts early data reads that first, once the handshake is complete. A read also
/// sends the alerts with which rustls answers the peer, such as its refusal to renegotiate.
pub struct TlsStream<S> {
    stream: S,
    /// This is never locked across a wait.
    connection: Mutex<Connection>,
    incoming: shared::Mutex<Incoming>,
    outgoing: shared::Mutex<Outgoing>,
    alpn_protocol: Option<Vec<u8>>,
}

impl<S: Transport> TlsStream<S> {
    /// Shakes hands as the client of the server `name`, which is text or a `ServerName`. Bound the
    /// time with [`timeout`](crate::timeout).
    ///
    /// # Errors
    ///
    /// `InvalidData` holding a [`rustls::Error`] if the handshake fails, `InvalidInput` for a bad
    /// name, or the stream's own error.
    #[track_caller]
    pub fn connect<'a>(
        config: Arc<ClientConfig>,
        name: impl TryInto<ServerName<'a>>,
        stream: S,
    ) -> io::Result<TlsStream<S>> {
        let name = name.try_into().map_err(|_| {
            io::Error::new(ErrorKind::InvalidInput, "not a valid host name or IP address")
        })?;
        let connection =
            ClientConnection::new(config, name.to_owned()).map_err(io::Error::other)?;
        on_behalf_of_caller(|| TlsStream::shake_hands(connection.into(), stream))
    }

    /// Shakes hands as a server. It fails as [`connect`](TlsStream::connect) does.
    #[track_caller]
    pub fn accept(config: Arc<ServerConfig>, stream: S) -> io::Result<TlsStream<S>> {
        let connection = ServerConnection::new(config).map_err(io::Error::other)?;
        on_behalf_of_caller(|| TlsStream::shake_hands(connection.into(), stream))
    }

    fn shake_hands(mut connection: Connection, stream: S) -> io::Result<TlsStream<S>> {
        let (mut incoming, mut outgoing) = (Incoming::new(), Outgoing::default());
        loop {
            let fed = incoming.feed(&mut connection);
            // After a failure this is the alert that tells the peer why.
            let sent = outgoing.collect(&mut connection).and_then(|()| outgoing.send(&stream));
            let fed = fed?;
            sent?;
            if !connection.is_handshaking() {
                break;
            } else if !fed && incoming.fill(&stream)? == 0 {
                let cause = "the peer closed the connection during the TLS handshake";
                return Err(io::Error::new(ErrorKind::UnexpectedEof, cause));
            }
        }
        if let Connection::Server(server) = &mut connection
            && let Some(mut early_data) = server.early_data()
        {
            io::copy(&mut early_data, &mut incoming.early_data)?;
        }
        Ok(TlsStream {
            stream,
            alpn_protocol: connection.alpn_protocol().map(Vec::from),
            connection: Mutex::new(connection),
            incoming: shared::Mutex::new(incoming),
            outgoing: shared::Mutex::new(outgoing),
        })
    }

    /// Half-closes: tells the peer that no more will be written. Reading goes on.
    #[track_caller]
    pub fn shutdown(&self) -> io::Result<()> {
        on_behalf_of_caller(|| self.send_queued(true))
    }

    /// Half-closes, then discards input until the peer has closed too.
    ///
    /// Dropping a TCP stream with unread input resets it, which can destroy what the peer has not read yet, and TLS 1.3
    /// servers send session tickets unasked. Bound the wait with a timeout.
    #[track_caller]
    pub fn close(self) -> io::Result<()> {
        self.shutdown()?;
        match on_behalf_of_caller(|| io::copy(&mut &self, &mut io::sink())) {
            Err(error) if error.kind() != ErrorKind::UnexpectedEof => Err(error),
            _ => Ok(()),
        }
    }

    fn receive(&self, buffer: &mut [u8]) -> io::Result<usize> {
        let fill = |incoming: &mut Incoming| incoming.fill(&self.stream);
        self.read_through(&mut *self.incoming.lock()?, |plaintext| plaintext.read(buffer), fill)
    }

    /// One read, which takes plaintext with `take` and gets ciphertext through `fill`.
    fn read_through(
        &self,
        incoming: &mut Incoming,
        take: impl FnMut(&mut dyn BufRead) -> io::Result<usize>,
        fill: impl FnMut(&mut Incoming) -> io::Result<usize>,
    ) -> io::Result<usize> {
        self.read_and_alert(incoming, take, fill, || self.offer_alerts())
    }

    fn read_and_alert(
        &self,
        incoming: &mut Incoming,
        mut take: impl FnMut(&mut dyn BufRead) -> io::Result<usize>,
        mut fill: impl FnMut(&mut Incoming) -> io::Result<usize>,
        offer_alerts: impl Fn(),
    ) -> io::Result<usize> {
        if !incoming.early_data.is_empty() {
            return take(&mut incoming.early_data);
        }
        loop {
            let mut connection = lock(&self.connection);
            match take(&mut connection.reader()) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                result => return result,
            }
            let fed = incoming.feed(&mut connection);
            drop(connection);
            if !fed.inspect_err(|_| offer_alerts())? {
                offer_alerts();
                fill(incoming)?;
            }
        }
    }

    /// Sends the alerts with which rustls has answered the peer, as far as that needs no waiting. A reader
    /// must not depend on the writing half, and a writer that is at work offers them when it is done.
    fn offer_alerts(&self) {
        let mut connection = lock(&self.connection);
        let Some(mut outgoing) = self.outgoing.try_lock() else { return };
        outgoing.has_alert |= connection.wants_write();
        if outgoing.has_alert && outgoing.collect(&mut connection).is_ok() {
            drop(connection);
            let _ = outgoing.send_now(&self.stream);
        }
    }

    /// Runs `work` as the only writer.
    fn as_writer<T>(&self, work: impl FnOnce(&mut Outgoing) -> io::Result<T>) -> io::Result<T> {
        let result = work(&mut *self.outgoing.lock()?);
        self.offer_alerts();
        result
    }

    /// One write, whose ciphertext goes out through `send`.
    fn write_through(
        &self,
        outgoing: &mut Outgoing,
        bytes: &[u8],
        send: fn(&mut Outgoing, &S) -> io::Result<()>,
    ) -> io::Result<usize> {
        outgoing.check_open()?;
        send(outgoing, &self.stream)?;
        let count = outgoing.encrypt(&mut lock(&self.connection), &[IoSlice::new(bytes)])?;
        let sent = send(outgoing, &self.stream);
        outgoing.settle_write(sent).map(|()| count)
    }

    fn send(&self, bytes: &[u8]) -> io::Result<usize> {
        self.as_writer(|outgoing| self.write_through(outgoing, bytes, Outgoing::send))
    }

    fn send_queued(&self, close: bool) -> io::Result<()> {
        self.as_writer(|outgoing| {
            self.queue_rest(outgoing, close).and_then(|()| outgoing.send(&self.stream))
        })
    }

    /// Takes all that rustls has to send and, with `close`, the closing alert.
    fn queue_rest(&self, outgoing: &mut Outgoing, close: bool) -> io::Result<()> {
        let mut connection = lock(&self.connection);
        if close {
            connection.send_close_notify();
            outgoing.closed = true;
        }
        outgoing.collect(&mut connection)
    }
}

impl<S> TlsStream<S> {
    /// The stream beneath, for its address and timeouts.
    pub fn get_ref(&self) -> &S {
        &self.stream
    }

    /// The protocol that was agreed through ALPN.
    pub fn alpn_protocol(&self) -> Option<&[u8]> {
        self.alpn_protocol.as_deref()
    }

    /// The version of TLS that was agreed.
    pub fn protocol_version(&self) -> Option<rustls::ProtocolVersion> {
        lock(&self.connection).protocol_version()
    }

    /// The peer's certificates, its own first. Empty if it sent none.
    pub fn peer_certificates(&self) -> Vec<CertificateDer<'static>> {
        lock(&self.connection).peer_certificates().unwrap_or_default().to_vec()
    }

    /// On a server, the name that the client asked for.
    pub fn server_name(&self) -> Option<String> {
        match &*lock(&self.connection) {
            Connection::Server(server) => server.server_name().map(String::from),
            Connection::Client(_) => None,
        }
    }
}

macro_rules! read_and_write {
    ($type:ty) => {
        impl<S: Transport> Read for $type {
            #[track_caller]
            fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
                on_behalf_of_caller(|| self.receive(buffer))
            }

            compound_calls!(Read);
        }

        impl<S: Transport> Write for $type {
            #[track_caller]
            fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
                on_behalf_of_caller(|| self.send(bytes))
            }

            #[track_caller]
            fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
                on_behalf_of_caller(|| Plain(&mut *self).write_all(bytes))?;
                self.flush()
            }

            /// Formats first, so that the pieces share one record.
            #[track_caller]
            fn write_fmt(&mut self, text: fmt::Arguments<'_>) -> io::Result<()> {
                self.write_all(fmt::format(text).as_bytes())
            }

            #[track_caller]
            fn flush(&mut self) -> io::Result<()> {
                on_behalf_of_caller(|| self.send_queued(false))
            }
        }
    };
}

read_and_write!(TlsStream<S>);
read_and_write!(&TlsStream<S>);

impl<S: Transport> Sealed for TlsStream<S> {
    fn halves(&self) -> (impl Read, impl Write) {
        (self, self)
    }

    fn write_now(&self, bytes: &[u8]) -> io::Result<usize> {
        let mut outgoing = self.outgoing.try_lock().ok_or(ErrorKind::WouldBlock)?;
        self.write_through(&mut outgoing, bytes, Outgoing::send_now)
    }

    fn read_now(&self, buffer: Ciphertext<'_>) -> io::Result<usize> {
        self.try_read(buffer.0)
    }

    fn when_readable(&self, call: impl LayerCall) -> impl Event<Output = io::Result<()>> {
        self.stream.when_readable(call)
    }

    fn when_writable(&self, call: impl LayerCall) -> impl Event<Output = io::Result<()>> {
        self.stream.when_writable(call)
    }
}

impl<S: Transport> HalfClose for TlsStream<S> {
    fn half_close(&self) -> io::Result<()> {
        self.shutdown()
    }
}

impl<S: fmt::Debug> fmt::Debug for TlsStream<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TlsStream").field("stream", &self.stream).finish_non_exhaustive()
    }
}
