//! Names by which the two ends of a socket can be matched up, if both are in this process.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU32;

use socket2::{SockAddr, SockRef, Type};

use super::descriptor::BorrowedFd;
use super::socket::borrow;

/// Marks one of a pair of sockets, which have no addresses.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct PairEnd(NonZeroU32);

impl PairEnd {
    #[cfg(unix)]
    pub fn both() -> [PairEnd; 2] {
        use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

        static PAIRS: AtomicU32 = AtomicU32::new(1);
        let even = NonZeroU32::new(PAIRS.fetch_add(1, Relaxed) << 1).unwrap_or(NonZeroU32::MAX);
        [PairEnd(even), PairEnd(even | 1)]
    }
}

/// Where one end is.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Place {
    /// On any of this machine's internet addresses.
    Port(u16),
    Path(SockAddr),
    Pair(u32),
    Unnamed,
    OtherMachine,
}

impl Place {
    /// `own` is the internet address of the socket that looks at it.
    fn of(address: SockAddr, own: Option<IpAddr>) -> Place {
        match address.as_socket().map(|it: SocketAddr| (it.ip().to_canonical(), it.port())) {
            Some((ip, port)) if ip.is_loopback() || ip.is_unspecified() || Some(ip) == own => {
                Place::Port(port)
            }
            Some(_) => Place::OtherMachine,
            #[cfg(unix)]
            None if address.is_unnamed() => Place::Unnamed,
            None => Place::Path(address),
        }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct SocketName {
    is_stream: bool,
    local: Place,
    /// A listener has none, nor has a datagram socket that is not connected.
    peer: Option<Place>,
}

impl SocketName {
    /// With `destination`, it is the name that a datagram socket would have if it were connected there.
    pub fn of(
        socket: BorrowedFd<'_>,
        pair: Option<PairEnd>,
        destination: Option<SockAddr>,
    ) -> Option<SocketName> {
        let socket = borrow(socket)?;
        let socket = SockRef::from(&socket);
        let is_stream = socket.r#type().ok()? == Type::STREAM;
        if let (Some(PairEnd(end)), None) = (pair, &destination) {
            return Some(SocketName {
                is_stream,
                local: Place::Pair(end.get()),
                peer: Some(Place::Pair(end.get() ^ 1)),
            });
        }
        let local = socket.local_addr().ok()?;
        let own = local.as_socket().map(|address| address.ip().to_canonical());
        let peer = destination.or_else(|| socket.peer_addr().ok()).map(|peer| Place::of(peer, own));
        Some(SocketName { is_stream, local: Place::of(local, own), peer })
    }

    pub fn is_listener(&self) -> bool {
        self.is_stream && self.peer.is_none()
    }

    /// The name under which other sockets look for this one. `None` if nothing tells it from others.
    pub fn key(&self) -> Option<SocketName> {
        let peer = self.peer.clone().filter(|_| self.is_stream);
        let is_nameless = self.local == Place::Unnamed
            && peer.as_ref().is_none_or(|peer| *peer == Place::Unnamed);
        (!is_nameless).then(|| SocketName { peer, ..self.clone() })
    }

    /// The key of the other end of a connected stream.
    pub fn key_of_connected_peer(&self) -> Option<SocketName> {
        Some(SocketName { peer: Some(self.local.clone()), ..self.key_of_unconnected_peer()? })
    }

    /// The key of the other end, if that is a listener or a datagram socket.
    pub fn key_of_unconnected_peer(&self) -> Option<SocketName> {
        Some(SocketName { is_stream: self.is_stream, local: self.peer.clone()?, peer: None })
    }
}
