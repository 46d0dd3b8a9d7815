//! The buffers that a polled read can fill. tokio's need not be zeroed before a socket's read.

use std::io::{self, BufRead, Read};

use super::descriptor::BorrowedFd;
use super::socket;

/// It is `pub` for the sake of a sealed trait, but users have no path to it.
pub trait Room {
    fn size(&self) -> usize;

    /// One system call on `fd`, which is `stream`'s. Returns how many bytes came.
    fn fill_from(
        &mut self,
        fd: BorrowedFd<'_>,
        stream: impl Read,
        is_socket: bool,
    ) -> io::Result<usize>;

    /// Takes what `source` holds, as far as it fits. An error after the first byte is left for the next call.
    fn take_from(&mut self, source: &mut dyn BufRead) -> io::Result<usize>;
}

impl Room for [u8] {
    #[inline]
    fn size(&self) -> usize {
        self.len()
    }

    #[inline]
    fn fill_from(
        &mut self,
        fd: BorrowedFd<'_>,
        mut stream: impl Read,
        is_socket: bool,
    ) -> io::Result<usize> {
        if is_socket { socket::receive(fd, self) } else { stream.read(self) }
    }

    fn take_from(&mut self, source: &mut dyn BufRead) -> io::Result<usize> {
        source.read(self)
    }
}

#[cfg(any(feature = "tokio", feature = "http"))]
impl Room for tokio::io::ReadBuf<'_> {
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
    ) -> io::Result<usize> {
        if !is_socket {
            return stream.read(self.initialize_unfilled()).inspect(|&count| self.advance(count));
        }
        // SAFETY: the system writes only initialised bytes.
        let room = unsafe { self.unfilled_mut() };
        let count = socket::receive_uninitialised(fd, room)?;
        // SAFETY: so many bytes at the start of the room have just been written.
        unsafe { self.assume_init(count) };
        self.advance(count);
        Ok(count)
    }

    fn take_from(&mut self, source: &mut dyn BufRead) -> io::Result<usize> {
        let (size, mut bytes) = (self.size(), source.fill_buf()?);
        while let count @ 1.. = bytes.len().min(self.size()) {
            self.put_slice(&bytes[..count]);
            source.consume(count);
            bytes = source.fill_buf().unwrap_or_default();
        }
        Ok(size - self.size())
    }
}
