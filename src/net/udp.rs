//! UDP sockets.

use std::io;
use std::net::{self, Ipv4Addr, Ipv6Addr, SocketAddr};

use super::address::{ToSocketAddrs, lookup_host, no_address};
use super::datagram::{datagram_socket, receive, try_receive};
use crate::io::methods::forward;
use crate::io::operation::Effect;
use crate::io::source::Source;
use crate::scheduler::Act;
use crate::sys::descriptor::Direction;

/// A UDP socket.
///
/// ```
/// use turnwise::net::UdpSocket;
///
/// turnwise::run(|| {
///     let (server, client) = (UdpSocket::bind("127.0.0.1:0")?, UdpSocket::bind("127.0.0.1:0")?);
///     client.send_to(b"ping", server.local_addr()?)?;
///     assert_eq!(server.recv_from(&mut [0; 16])?, (4, client.local_addr()?));
///     Ok::<(), std::io::Error>(())
/// })?;
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct UdpSocket {
    source: Source<net::UdpSocket>,
}

datagram_socket!(UdpSocket, net::UdpSocket, SocketAddr);

impl UdpSocket {
    /// Binds to the first of the addresses that works.
    #[track_caller]
    pub fn bind(address: impl ToSocketAddrs) -> io::Result<UdpSocket> {
        UdpSocket::from_std(net::UdpSocket::bind(lookup_host(address)?.as_slice())?)
    }

    /// Sets the peer of `send`, and receives from nobody else.
    #[track_caller]
    pub fn connect(&self, address: impl ToSocketAddrs) -> io::Result<()> {
        self.source
            .get()
            .connect(lookup_host(address)?.as_slice())
            .map(|()| self.source.note(Act::Made))
    }

    /// Sends one datagram to the first of the addresses.
    #[track_caller]
    pub fn send_to(&self, bytes: &[u8], address: impl ToSocketAddrs) -> io::Result<usize> {
        let address = lookup_host(address)?.next().ok_or_else(no_address)?;
        self.source.perform(Direction::Write, Effect::Takes, |_| self.try_send_to(bytes, address))
    }

    /// Like `send_to`, but fails with `WouldBlock` and never switches tasks. So it cannot look up a name.
    pub fn try_send_to(&self, bytes: &[u8], address: SocketAddr) -> io::Result<usize> {
        let result = self.source.get().send_to(bytes, address);
        self.source.note_sent_to(&result, || Some(address.into()));
        result
    }

    /// Like `recv_from`, but leaves the datagram to be received.
    #[track_caller]
    pub fn peek_from(&self, buffer: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        receive(&self.source, Effect::Peeks, |socket| socket.peek_from(buffer))
    }

    forward! {
        /// The address that this is bound to.
        fn local_addr() -> SocketAddr;
        /// The address that this is connected to.
        fn peer_addr() -> SocketAddr;
        /// Allows or forbids sending to a broadcast address.
        fn set_broadcast(on: bool) -> ();
        /// Whether this may send to a broadcast address.
        fn broadcast() -> bool;
        /// Sets the time to live of outgoing packets.
        fn set_ttl(ttl: u32) -> ();
        /// The time to live of outgoing packets.
        fn ttl() -> u32;
        /// Sets whether this host hears the IPv4 multicasts that it sends.
        fn set_multicast_loop_v4(on: bool) -> ();
        /// Whether this host hears the IPv4 multicasts that it sends.
        fn multicast_loop_v4() -> bool;
        /// Sets whether this host hears the IPv6 multicasts that it sends.
        fn set_multicast_loop_v6(on: bool) -> ();
        /// Whether this host hears the IPv6 multicasts that it sends.
        fn multicast_loop_v6() -> bool;
        /// Sets the time to live of outgoing IPv4 multicasts.
        fn set_multicast_ttl_v4(ttl: u32) -> ();
        /// The time to live of outgoing IPv4 multicasts.
        fn multicast_ttl_v4() -> u32;
        /// Joins a group on the interface that has the given address.
        fn join_multicast_v4(group: &Ipv4Addr, interface: &Ipv4Addr) -> ();
        /// Leaves an IPv4 group.
        fn leave_multicast_v4(group: &Ipv4Addr, interface: &Ipv4Addr) -> ();
        /// Joins a group on the interface that has the given index.
        fn join_multicast_v6(group: &Ipv6Addr, interface: u32) -> ();
        /// Leaves an IPv6 group.
        fn leave_multicast_v6(group: &Ipv6Addr, interface: u32) -> ();
    }
}
