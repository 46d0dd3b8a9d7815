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
    Owned(Box<dyn Duplex>),
    /// A server's stream, until it is given back for the connection's task to close.
    Borrowed(Option<(Box<dyn Stream>, GiveBack)>),
}

type GiveBack = Box<dyn FnOnce(Box<dyn Stream>) + Send>;

impl Carrier {
    pub fn owned(stream: impl Duplex + 'static) -> Carrier {
        Carrier { source: Source::Owned(Box::new(stream)), ahead: Bytes::new() }
    }

    pub fn borrowed(
        stream: Box<dyn Stream>,
        ahead: Vec<u8>,
        give_back: impl FnOnce(Box<dyn Stream>) + Send + 'static,
    ) -> Carrier {
        Carrier {
            source: Source::Borrowed(Some((stream, Box::new(give_back)))),
            ahead: ahead.into(),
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
            Source::Owned(stream) => &mut **stream,
            Source::Borrowed(parts) => &mut *parts.as_mut().expect("only the drop takes it").0,
        })
    }
}

impl Drop for Carrier {
    fn drop(&mut self) {
        if let Source::Borrowed(parts) = &mut self.source
            && let Some((stream, give_back)) = parts.take()
        {
            give_back(stream);
        }
    }
}
