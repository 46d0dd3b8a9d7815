//! The stream under an upgraded connection.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use tokio::io::ReadBuf;

use super::stream::{Duplex, Stream};

pub(super) struct Carrier {
    source: Source,
    /// What has been read with the head, and comes first.
    ahead: Bytes,
}

enum Source {
    Other(Box<dyn Duplex>),
    /// A whole connection, until it is given back. A server has a task that closes it.
    Socket(Option<(Box<dyn Stream>, GiveBack)>),
}

type GiveBack = Box<dyn FnOnce(Box<dyn Stream>) + Send>;

impl Carrier {
    pub fn new(stream: impl Duplex + 'static, ahead: Bytes) -> Carrier {
        Carrier { source: Source::Other(Box::new(stream)), ahead }
    }

    pub fn of_socket(
        stream: Box<dyn Stream>,
        ahead: Bytes,
        give_back: impl FnOnce(Box<dyn Stream>) + Send + 'static,
    ) -> Carrier {
        Carrier { source: Source::Socket(Some((stream, Box::new(give_back)))), ahead }
    }

    #[cfg(feature = "websocket")]
    fn socket(&self) -> Option<socket2::SockRef<'_>> {
        let Source::Socket(Some((stream, _))) = &self.source else { return None };
        Some(stream.socket())
    }

    /// How many written bytes wait in the kernel for the peer to make room. Zero if that is not known.
    #[cfg(feature = "websocket")]
    pub fn unsent(&self) -> usize {
        self.socket().map_or(0, |socket| crate::sys::socket::unsent_bytes(&socket))
    }

    /// Makes its close a reset, which waits for nothing.
    #[cfg(feature = "websocket")]
    pub fn abort(&self) {
        if let Some(socket) = self.socket() {
            let _ = socket.set_linger(Some(std::time::Duration::ZERO));
            let _ = socket.shutdown(std::net::Shutdown::Both);
        }
    }

    #[inline]
    pub fn poll_read(
        &mut self,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.ahead.is_empty() {
            return self.output().poll_read(context, buffer);
        }
        buffer.put_slice(&self.ahead.split_to(self.ahead.len().min(buffer.remaining())));
        Poll::Ready(Ok(()))
    }

    /// The stream, for writing.
    #[inline]
    pub fn output(&mut self) -> Pin<&mut dyn Duplex> {
        Pin::new(match &mut self.source {
            Source::Other(stream) => &mut **stream,
            Source::Socket(parts) => &mut *parts.as_mut().expect("only the drop takes it").0,
        })
    }
}

impl Drop for Carrier {
    fn drop(&mut self) {
        if let Source::Socket(parts) = &mut self.source
            && let Some((stream, give_back)) = parts.take()
        {
            give_back(stream);
        }
    }
}
