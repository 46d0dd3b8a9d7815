//! Other crates' traits for [`Io`].

use std::io::{IoSlice, Result};
use std::pin::Pin;
use std::task::{Context, Poll};

use super::{Io, Readable, Writable};

/// What both crates' `AsyncWrite` have. They differ in the name of `$shutdown`.
macro_rules! writing {
    ($shutdown:ident) => {
        #[inline]
        fn poll_write(
            self: Pin<&mut Self>,
            context: &mut Context<'_>,
            bytes: &[u8],
        ) -> Poll<Result<usize>> {
            Io::poll_write(self.get_mut(), context, bytes)
        }

        #[inline]
        fn poll_write_vectored(
            self: Pin<&mut Self>,
            context: &mut Context<'_>,
            slices: &[IoSlice<'_>],
        ) -> Poll<Result<usize>> {
            let Io { waits, stream } = self.get_mut();
            stream.poll_send(waits, context, slices)
        }

        #[inline]
        fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
            Io::poll_flush(self.get_mut(), context)
        }

        fn $shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
            Io::poll_shutdown(self.get_mut(), context)
        }
    };
}

#[cfg(feature = "futures-io")]
impl<S: Readable> futures_io::AsyncRead for Io<S> {
    #[inline]
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<Result<usize>> {
        Io::poll_read(self.get_mut(), context, buffer)
    }
}

#[cfg(feature = "futures-io")]
impl<S: Writable> futures_io::AsyncWrite for Io<S> {
    writing!(poll_close);
}

#[cfg(any(feature = "tokio", feature = "http"))]
impl<S: Readable> tokio::io::AsyncRead for Io<S> {
    #[inline]
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut tokio::io::ReadBuf<'_>,
    ) -> Poll<Result<()>> {
        let Io { waits, stream } = self.get_mut();
        stream.poll_receive(waits, context, buffer).map_ok(drop)
    }
}

#[cfg(any(feature = "tokio", feature = "http"))]
impl<S: Writable> tokio::io::AsyncWrite for Io<S> {
    writing!(poll_shutdown);

    fn is_write_vectored(&self) -> bool {
        true
    }
}
