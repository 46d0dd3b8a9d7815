//! The buffers that a read can fill: a slice, or tokio's `ReadBuf`.

use std::io::{self, BufRead, Read};

use super::descriptor::BorrowedFd;
use super::socket;

/// It is `pub` for the sake of a sealed trait, but users have no path to it.
pub trait ReadBuffer {
    fn size(&self) -> usize;

    /// One system call on `fd`, which is `stream`'s. Returns how many bytes came.
    fn fill_from(
        &mut self,
        fd: BorrowedFd<'_>,
        stream: impl Read,
        is_socket: bool,
    ) -> io::Result<usize>;

    /// Copies what fits, and returns how much that was.
    fn copy_from(&mut self, bytes: &[u8]) -> usize;

    /// Takes what `source` holds, as far as it fits. An error after the first byte is left for the next call.
    fn take_from(&mut self, source: &mut dyn BufRead) -> io::Result<usize>;
}

impl ReadBuffer for [u8] {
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

    #[inline]
    fn copy_from(&mut self, bytes: &[u8]) -> usize {
        let count = bytes.len().min(self.len());
        self[..count].copy_from_slice(&bytes[..count]);
        count
    }

    fn take_from(&mut self, source: &mut dyn BufRead) -> io::Result<usize> {
        source.read(self)
    }
}
