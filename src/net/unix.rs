//! Unix domain sockets.

use std::io;
use std::net::Shutdown;
use std::os::unix::net::{self, SocketAddr};
use std::path::Path;

use socket2::Domain;

use super::datagram::{datagram_socket, receive, try_receive};
use super::full_peer::until_peer_has_room;
use super::methods::{CONNECTION, listener, stream_socket};
use super::timeouts;
use crate::io::methods::forward;
use crate::io::operation::Effect;
use crate::io::source::Source;
use crate::scheduler::Act;
use crate::sys::descriptor::{self, Direction};
use crate::sys::socket as sys;

/// A Unix server's socket. Dropping it leaves its file in place, as with std's.
pub struct UnixListener {
    source: Source<net::UnixListener>,
}

listener!(UnixListener, net::UnixListener, UnixIncoming, UnixStream);

impl UnixListener {
    /// Listens at `path`, which must not exist yet.
    pub fn bind(path: impl AsRef<Path>) -> io::Result<UnixListener> {
        UnixListener::from_std(net::UnixListener::bind(path)?)
    }

    /// Listens at `address`, which on Linux may be abstract.
    pub fn bind_addr(address: &SocketAddr) -> io::Result<UnixListener> {
        UnixListener::from_std(net::UnixListener::bind_addr(address)?)
    }

    /// Waits for a connection, and returns it with the peer's address.
    #[track_caller]
    pub fn accept(&self) -> io::Result<(UnixStream, SocketAddr)> {
        self.source.perform(Direction::Read, Effect::Takes, |_| self.try_accept())
    }

    /// Takes a connection that is waiting, or fails with `WouldBlock`. It never switches tasks.
    pub fn try_accept(&self) -> io::Result<(UnixStream, SocketAddr)> {
        self.source.note(Act::Used);
        let (stream, peer) = self.source.get().accept()?;
        let source = Source::adopt(stream, &CONNECTION)?;
        timeouts::inherit(&self.source, &source)?;
        source.note(Act::Connected);
        Ok((UnixStream { source }, peer))
    }

    forward! {
        /// The address that this listens at.
        fn local_addr() -> SocketAddr;
    }
}

/// A Unix stream socket.
///
/// ```
/// use std::io::{Write, read_to_string};
///
/// let text = turnwise::run(|| {
///     let (mut left, right) = turnwise::net::UnixStream::pair()?;
///     turnwise::spawn(move || left.write_all(b"hello"));
///     read_to_string(right)
/// })?;
/// assert_eq!(text, "hello");
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct UnixStream {
    source: Source<net::UnixStream>,
}

stream_socket!(UnixStream, net::UnixStream);

impl UnixStream {
    /// Connects to the listener at `path`, and waits while its backlog is full. On macOS a full
    /// backlog gives `ConnectionRefused`, as it does with std.
    #[track_caller]
    pub fn connect(path: impl AsRef<Path>) -> io::Result<UnixStream> {
        UnixStream::connect_addr(&SocketAddr::from_pathname(path)?)
    }

    /// Connects to `address`, which on Linux may be abstract.
    #[track_caller]
    pub fn connect_addr(address: &SocketAddr) -> io::Result<UnixStream> {
        let (socket, address) = (sys::stream(Domain::UNIX)?, sys::unix_address(address)?);
        until_peer_has_room(&address, None, || false, || socket.connect(&address))?;
        let source = Source::new(socket.into(), &CONNECTION);
        source.note(Act::Connected);
        Ok(UnixStream { source })
    }

    /// Two unnamed sockets that are connected to each other.
    pub fn pair() -> io::Result<(UnixStream, UnixStream)> {
        let (left, right) = net::UnixStream::pair()?;
        let (mut left, mut right) = (UnixStream::from_std(left)?, UnixStream::from_std(right)?);
        Source::note_pair([&mut left.source, &mut right.source]);
        Ok((left, right))
    }

    forward! {
        /// The address of this end.
        fn local_addr() -> SocketAddr;
        /// The address of the other end.
        fn peer_addr() -> SocketAddr;
        /// Closes one direction or both. Tasks that wait in that direction wake up.
        fn shutdown(how: Shutdown) -> ();
    }
}

/// A Unix datagram socket. Unlike UDP it drops nothing: a sender waits while the receiver is full.
///
/// On macOS the send fails with ENOBUFS instead, as std's does.
pub struct UnixDatagram {
    source: Source<net::UnixDatagram>,
}

datagram_socket!(UnixDatagram, net::UnixDatagram, SocketAddr);

impl UnixDatagram {
    /// Binds to `path`, which must not exist yet.
    pub fn bind(path: impl AsRef<Path>) -> io::Result<UnixDatagram> {
        UnixDatagram::from_std(net::UnixDatagram::bind(path)?)
    }

    /// Binds to `address`, which on Linux may be abstract.
    pub fn bind_addr(address: &SocketAddr) -> io::Result<UnixDatagram> {
        UnixDatagram::from_std(net::UnixDatagram::bind_addr(address)?)
    }

    /// A socket without an address.
    pub fn unbound() -> io::Result<UnixDatagram> {
        UnixDatagram::from_std(net::UnixDatagram::unbound()?)
    }

    /// Two unnamed sockets that are connected to each other.
    pub fn pair() -> io::Result<(UnixDatagram, UnixDatagram)> {
        let (left, right) = net::UnixDatagram::pair()?;
        let (mut left, mut right) = (UnixDatagram::from_std(left)?, UnixDatagram::from_std(right)?);
        Source::note_pair([&mut left.source, &mut right.source]);
        Ok((left, right))
    }

    /// Sets the peer of `send`, and receives from nobody else.
    pub fn connect(&self, path: impl AsRef<Path>) -> io::Result<()> {
        self.connect_addr(&SocketAddr::from_pathname(path)?)
    }

    /// Like `connect`, to an address that on Linux may be abstract.
    pub fn connect_addr(&self, address: &SocketAddr) -> io::Result<()> {
        self.source.get().connect_addr(address).map(|()| self.source.note(Act::Made))
    }

    /// Sends one datagram to the socket at `path`.
    #[track_caller]
    pub fn send_to(&self, bytes: &[u8], path: impl AsRef<Path>) -> io::Result<usize> {
        self.send_to_addr(bytes, &SocketAddr::from_pathname(path)?)
    }

    /// Like `send_to`, but fails with `WouldBlock` and never switches tasks.
    pub fn try_send_to(&self, bytes: &[u8], path: impl AsRef<Path>) -> io::Result<usize> {
        self.try_send_to_addr(bytes, &SocketAddr::from_pathname(path)?)
    }

    fn try_send_to_addr(&self, bytes: &[u8], address: &SocketAddr) -> io::Result<usize> {
        let result = self.source.get().send_to_addr(bytes, address);
        self.source.note_sent_to(&result, || sys::unix_address(address).ok());
        result
    }

    /// Sends one datagram to `address`.
    #[track_caller]
    pub fn send_to_addr(&self, bytes: &[u8], address: &SocketAddr) -> io::Result<usize> {
        let send = || self.try_send_to_addr(bytes, address);
        if self.source.is_nonblocking() {
            return self.source.perform(Direction::Write, Effect::Takes, |_| send());
        }
        let limit = self.source.timeout(Direction::Write);
        let is_own_buffer_full =
            || descriptor::require_ready(self.source.as_fd(), Direction::Write).is_err();
        until_peer_has_room(&sys::unix_address(address)?, limit, is_own_buffer_full, send)
    }

    forward! {
        /// The address that this is bound to.
        fn local_addr() -> SocketAddr;
        /// The address that this is connected to.
        fn peer_addr() -> SocketAddr;
        /// Closes one direction or both.
        fn shutdown(how: Shutdown) -> ();
    }
}
