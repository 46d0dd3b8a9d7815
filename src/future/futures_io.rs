//! futures-io's `AsyncRead` and `AsyncWrite` for [`Io`].

use std::io::{IoSlice, Result};
use std::pin::Pin;
use std::task::{Context, Poll};

use super::{Io, Readable, Writable, async_write_methods};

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

impl<S: Writable> futures_io::AsyncWrite for Io<S> {
    async_write_methods!(poll_close);
}
