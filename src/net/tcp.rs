//! TCP listeners and streams.

use std::io;
use std::net::{self, Shutdown, SocketAddr};
#[cfg(target_os = "linux")]
use std::os::linux::net::TcpStreamExt;
use std::time::Duration;

use socket2::{Domain, SockAddr};

use super::address::{ToSocketAddrs, first_that_works, lookup_host};
use super::methods::{CONNECTION, LISTENER, listener, stream_socket};
use super::{connect, timeouts};
use crate::io::methods::forward;
use crate::io::operation::Effect;
use crate::io::source::{Source, zero_timeout};
use crate::scheduler::{self, Act};
use crate::sys::descriptor::Direction;
use crate::sys::socket as sys;

/// A TCP server's socket. The [module](super) has an example.
pub struct TcpListener {
    source: Source<net::TcpListener>,
}

listener!(TcpListener, net::TcpListener, Incoming, TcpStream);

impl TcpListener {
    /// Listens on the first of the addresses that works, with the longest backlog that the system
    /// allows.
    #[track_caller]
    pub fn bind(address: impl ToSocketAddrs) -> io::Result<TcpListener> {
        first_that_works(lookup_host(address)?, |address| {
            let socket = sys::stream(Domain::for_address(address))?;
            sys::allow_rebinding(&socket)?;
            socket.bind(&address.into())?;
            socket.listen(sys::BACKLOG)?;
            let source = Source::new(socket.into(), &LISTENER);
            source.note(Act::Made);
            Ok(TcpListener { source })
        })
    }

    /// Waits for a connection, and returns it with the peer's address.
    ///
    /// # Errors
    ///
    /// At the descriptor limit it fails at once and leaves the connection queued, so sleep a little
    /// before the next call.
    #[track_caller]
    pub fn accept(&self) -> io::Result<(TcpStream, SocketAddr)> {
        self.source.perform(Direction::Read, Effect::Takes, |_| self.try_accept())
    }

    /// Takes a connection that is waiting, or fails with `WouldBlock`. It never switches tasks.
    pub fn try_accept(&self) -> io::Result<(TcpStream, SocketAddr)> {
        self.source.note(Act::Used);
        let (socket, peer) = sys::accept(self.source.get())?;
        let peer = address_of_client(&peer)?;
        let source = Source::new(socket.into(), &CONNECTION);
        timeouts::inherit(&self.source, &source)?;
        Ok((TcpStream::established(source)?, peer))
    }

    forward! {
        /// The address that this listens on.
        fn local_addr() -> SocketAddr;
        /// Sets the time to live of outgoing packets.
        fn set_ttl(ttl: u32) -> ();
        /// The time to live of outgoing packets.
        fn ttl() -> u32;
    }
}

fn address_of_client(peer: &SockAddr) -> io::Result<SocketAddr> {
    match peer.as_socket() {
        Some(address) => Ok(address),
        // macOS accepts an IPv6 client that has reset its connection, and gives it no address.
        None if peer.len() == 0 => Err(io::ErrorKind::ConnectionAborted.into()),
        None => Err(io::Error::other("not an internet socket")),
    }
}

/// A TCP connection. The [module](super) has an example.
///
/// `&TcpStream` is `Read` and `Write` too, so one task can read while another writes.
pub struct TcpStream {
    source: Source<net::TcpStream>,
}

// `Read` and `Write` come with this, by way of `reading_half!` and `writing_half!` in `io/stream.rs`.
stream_socket!(TcpStream, net::TcpStream);

impl TcpStream {
    /// Connects to the first of the addresses that answers.
    ///
    /// In a task, each attempt has a head start of 250 ms on the next, and IPv4 and IPv6 take turns.
    /// Outside one, the addresses are tried one after another.
    ///
    /// # Errors
    ///
    /// The last failure, if every address fails.
    #[track_caller]
    pub fn connect(address: impl ToSocketAddrs) -> io::Result<TcpStream> {
        TcpStream::established(connect::to_any(lookup_host(address)?)?)
    }

    /// Connects to one address, or fails with `TimedOut`. A limit of zero is `InvalidInput`.
    #[track_caller]
    pub fn connect_timeout(address: &SocketAddr, limit: Duration) -> io::Result<TcpStream> {
        if limit.is_zero() {
            return Err(zero_timeout());
        }
        TcpStream::established(connect::to_one(*address, Some(limit))?)
    }

    /// On virtual time this sets TCP_NODELAY. The kernel would hold small writes back for some real time, during which
    /// the virtual clock would jump.
    fn established(source: Source<net::TcpStream>) -> io::Result<TcpStream> {
        if scheduler::is_time_virtual() {
            timeouts::unless_shut(source.get().set_nodelay(true))?;
        }
        source.note(Act::Connected);
        Ok(TcpStream { source })
    }

    /// Closes one direction or both. Tasks that wait in that direction wake up. On Windows, that holds only for those
    /// that wait on this handle, and not on a clone.
    pub fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.source.get().shutdown(how).map(|()| self.source.announce_shutdown(how))
    }

    forward! {
        /// The address of this end.
        fn local_addr() -> SocketAddr;
        /// The address of the other end.
        fn peer_addr() -> SocketAddr;
        /// Sends small writes at once (TCP_NODELAY) instead of gathering them.
        fn set_nodelay(nodelay: bool) -> ();
        /// Whether small writes are sent at once.
        fn nodelay() -> bool;
        /// Sets the time to live of outgoing packets.
        fn set_ttl(ttl: u32) -> ();
        /// The time to live of outgoing packets.
        fn ttl() -> u32;
    }
}

/// The methods of std's `TcpStreamExt`, which is sealed.
#[cfg(target_os = "linux")]
impl TcpStream {
    forward! {
        /// Acknowledges data at once (TCP_QUICKACK), until the kernel decides otherwise.
        fn set_quickack(quickack: bool) -> ();
        /// Whether data is acknowledged at once.
        fn quickack() -> bool;
    }
}

#[cfg(test)]
mod tests;
