//! tokio's `AsyncRead` and `AsyncWrite` for [`Io`].

use std::io::{BufRead, IoSlice, Read, Result};
use std::pin::Pin;
use std::task::{Context, Poll};

use crate::future::{Io, Readable, Writable, async_write_methods};
use crate::sys::descriptor::BorrowedFd;
use crate::sys::read_buffer::ReadBuffer;
use crate::sys::socket;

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

impl<S: Writable> tokio::io::AsyncWrite for Io<S> {
    async_write_methods!(poll_shutdown);

    fn is_write_vectored(&self) -> bool {
        true
    }
}

/// It need not be zeroed before a socket's read.
#[allow(unsafe_code)]
impl ReadBuffer for tokio::io::ReadBuf<'_> {
    #[inline]
    fn size(&self) -> usize {
        self.remaining()
    }

    #[inline]
    fn fill_from(
        &mut self,
        fd: BorrowedFd<'_>,
        mut stream: impl Read,
        is_socket: bool,
    ) -> Result<usize> {
        if !is_socket {
            return stream.read(self.initialize_unfilled()).inspect(|&count| self.advance(count));
        }
        // SAFETY: the system writes only initialised bytes.
        let buffer = unsafe { self.unfilled_mut() };
        let count = socket::receive_uninitialised(fd, buffer)?;
        // SAFETY: so many bytes at the start of the buffer have just been written.
        unsafe { self.assume_init(count) };
        self.advance(count);
        Ok(count)
    }

    #[inline]
    fn copy_from(&mut self, bytes: &[u8]) -> usize {
        let count = bytes.len().min(self.size());
        self.put_slice(&bytes[..count]);
        count
    }

    fn take_from(&mut self, source: &mut dyn BufRead) -> Result<usize> {
        let (size, mut bytes) = (self.size(), source.fill_buf()?);
        while let count @ 1.. = self.copy_from(bytes) {
            source.consume(count);
            bytes = source.fill_buf().unwrap_or_default();
        }
        Ok(size - self.size())
    }
}
