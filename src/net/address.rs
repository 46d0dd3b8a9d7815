//! Addresses, and name lookups off the scheduler's thread.

use std::io;
use std::net::{self, IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};

use crate::unblock::{ThreadPool, run_on};

/// Lookups have their own pool, so that stuck `unblock` calls cannot hold them up, nor a dead name server those calls.
static RESOLVERS: ThreadPool = ThreadPool::new("turnwise-lookup");

/// An address or a name, in each form that [`std::net::ToSocketAddrs`] takes.
///
/// std's trait cannot tell a name from an address without blocking, hence this one. It is sealed.
pub trait ToSocketAddrs: Sealed {}

impl<T: Sealed + ?Sized> ToSocketAddrs for T {}

pub trait Sealed {
    fn target(&self) -> Target;
}

#[derive(Debug)]
pub enum Target {
    Addresses(Vec<SocketAddr>),
    /// `host:port`
    Text(String),
    Host(String, u16),
}

macro_rules! literal {
    ($($type:ty),+) => {$(
        impl Sealed for $type {
            fn target(&self) -> Target {
                Target::Addresses(vec![SocketAddr::from(*self)])
            }
        }
    )+};
}

literal!(SocketAddr, SocketAddrV4, SocketAddrV6, (IpAddr, u16), (Ipv4Addr, u16), (Ipv6Addr, u16));

impl Sealed for [SocketAddr] {
    fn target(&self) -> Target {
        Target::Addresses(self.to_vec())
    }
}

impl Sealed for str {
    fn target(&self) -> Target {
        self.parse().map_or_else(|_| Target::Text(self.into()), |one| Target::Addresses(vec![one]))
    }
}

impl Sealed for String {
    fn target(&self) -> Target {
        self.as_str().target()
    }
}

impl Sealed for (&str, u16) {
    fn target(&self) -> Target {
        let &(host, port) = self;
        match host.parse::<IpAddr>() {
            Ok(address) => (address, port).target(),
            Err(_) => Target::Host(host.into(), port),
        }
    }
}

impl Sealed for (String, u16) {
    fn target(&self) -> Target {
        (self.0.as_str(), self.1).target()
    }
}

impl<T: Sealed + ?Sized> Sealed for &T {
    fn target(&self) -> Target {
        T::target(self)
    }
}

/// The addresses of a host. A name goes to the system's resolver on another thread, as with
/// [`unblock`](crate::unblock) but in a pool of its own. A literal address needs no thread.
///
/// ```
/// let mut found = turnwise::run(|| turnwise::net::lookup_host("localhost:80"))?;
/// assert!(found.all(|address| address.ip().is_loopback()));
/// # Ok::<(), std::io::Error>(())
/// ```
#[track_caller]
pub fn lookup_host(host: impl ToSocketAddrs) -> io::Result<std::vec::IntoIter<SocketAddr>> {
    use net::ToSocketAddrs as _;
    const LABEL: &str = "a name lookup";
    match host.target() {
        Target::Addresses(addresses) => Ok(addresses.into_iter()),
        Target::Text(text) => run_on(&RESOLVERS, LABEL, move || text.to_socket_addrs())?,
        Target::Host(name, port) => {
            run_on(&RESOLVERS, LABEL, move || (name, port).to_socket_addrs())?
        }
    }
}

pub(super) fn no_address() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, "there is no address to use")
}

/// The first success of `call` on the addresses, or the last failure.
pub(super) fn first_that_works<T>(
    addresses: impl Iterator<Item = SocketAddr>,
    mut call: impl FnMut(SocketAddr) -> io::Result<T>,
) -> io::Result<T> {
    let mut failure = None;
    for address in addresses {
        match call(address) {
            Ok(value) => return Ok(value),
            Err(error) => failure = Some(error),
        }
    }
    Err(failure.unwrap_or_else(no_address))
}
