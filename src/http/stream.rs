//! The streams that HTTP runs on.

use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::future::{Io, Readable, Writable};
use crate::io::batched::Batched;
use crate::net::TcpStream;
#[cfg(feature = "tls")]
use crate::tls::{TlsStream, Transport as Carrier};

/// Without TLS, a stream needs only to be polled.
#[cfg(not(feature = "tls"))]
pub(super) trait Carrier {}

#[cfg(not(feature = "tls"))]
impl<S> Carrier for S {}

/// A socket, under any number of layers of TLS.
pub(super) trait Transport: Carrier + Readable + Writable + Send + 'static {
    fn socket(&self) -> SockRef<'_>;
}

impl Transport for TcpStream {
    fn socket(&self) -> SockRef<'_> {
        self.into()
    }
}

#[cfg(unix)]
impl Transport for crate::net::UnixStream {
    fn socket(&self) -> SockRef<'_> {
        self.into()
    }
}

#[cfg(feature = "tls")]
impl<S: Transport> Transport for TlsStream<S> {
    fn socket(&self) -> SockRef<'_> {
        self.get_ref().socket()
    }
}

pub(super) trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Duplex for S {}

/// Any [`Transport`] in an [`Io`]. As a trait object, it lets hyper and h2 be compiled once for all of them.
pub(super) trait Stream: Duplex {
    fn socket(&self) -> SockRef<'_>;

    fn batched(&mut self) -> Option<&mut Batched>;
}

impl<S: Transport> Stream for Io<S> {
    fn socket(&self) -> SockRef<'_> {
        self.get_ref().socket()
    }

    fn batched(&mut self) -> Option<&mut Batched> {
        self.waits.batched.as_mut()
    }
}

/// `poll_write` and `is_write_vectored`, for an `AsyncWrite` that does its work in `poll_write_vectored`.
macro_rules! writes_vectored {
    () => {
        fn poll_write(
            self: Pin<&mut Self>,
            context: &mut Context<'_>,
            bytes: &[u8],
        ) -> Poll<io::Result<usize>> {
            self.poll_write_vectored(context, &[IoSlice::new(bytes)])
        }

        fn is_write_vectored(&self) -> bool {
            true
        }
    };
}

pub(super) use writes_vectored;
