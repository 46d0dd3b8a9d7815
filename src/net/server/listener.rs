//! What a server needs of its listener.

use std::io;
use std::net::SocketAddr;

use crate::net::{TcpListener, TcpStream};
#[cfg(unix)]
use crate::net::{UnixListener, UnixStream};

/// A listener that a [`Server`](super::Server) can take: [`TcpListener`] or `UnixListener`. It is sealed.
pub trait Listener: Sealed<<Self as Listener>::Stream> {
    /// What the handler is given.
    type Stream: Send;
}

/// A stream, and its peer's address if it is a TCP stream.
pub type Accepted<S> = (S, Option<SocketAddr>);

/// A bound on [`Listener`] lets any crate see the methods of [`Sealed`]. No other crate can call them, as none can name
/// this type.
#[derive(Debug)]
pub struct Internal;

pub trait Sealed<S> {
    fn next_client(&self, _: Internal) -> io::Result<Accepted<S>>;

    fn try_next_client(&self, _: Internal) -> io::Result<Accepted<S>>;

    fn any_stream(stream: S, _: Internal) -> AnyStream;

    fn as_tcp(stream: &S, _: Internal) -> Option<&TcpStream>;
}

/// The stream of either listener.
#[derive(Debug)]
pub enum AnyStream {
    Tcp(TcpStream),
    #[cfg(unix)]
    Unix(UnixStream),
}

impl AnyStream {
    pub(crate) fn of<L: Listener>(stream: L::Stream) -> AnyStream {
        L::any_stream(stream, Internal)
    }
}

macro_rules! accepts {
    ($listener:ty, $stream:ty, $family:ident, $peer:expr, $as_tcp:expr) => {
        impl Listener for $listener {
            type Stream = $stream;
        }

        impl Sealed<$stream> for $listener {
            #[track_caller]
            fn next_client(&self, _: Internal) -> io::Result<Accepted<$stream>> {
                loop {
                    match self.accept() {
                        // The user has made the listener non-blocking.
                        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                            self.readable()?
                        }
                        accepted => return accepted.map(|(stream, peer)| (stream, $peer(peer))),
                    }
                }
            }

            fn try_next_client(&self, _: Internal) -> io::Result<Accepted<$stream>> {
                self.try_accept().map(|(stream, peer)| (stream, $peer(peer)))
            }

            fn any_stream(stream: $stream, _: Internal) -> AnyStream {
                AnyStream::$family(stream)
            }

            fn as_tcp(stream: &$stream, _: Internal) -> Option<&TcpStream> {
                $as_tcp(stream)
            }
        }
    };
}

accepts!(TcpListener, TcpStream, Tcp, Some, Some);
#[cfg(unix)]
accepts!(UnixListener, UnixStream, Unix, |_| None, |_| None);
