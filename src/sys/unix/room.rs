//! The buffers that a polled read can fill. tokio's need not be zeroed first.

use std::io::{self, BufRead};
use std::os::fd::BorrowedFd;

use super::{descriptor, socket};

/// It is `pub` for the sake of a sealed trait, but users have no path to it.
pub trait Room {
    fn size(&self) -> usize;

    /// One system call. Returns how many bytes came.
    fn fill_from(&mut self, fd: BorrowedFd<'_>, is_socket: bool) -> io::Result<usize>;

    /// Takes what `source` holds, as far as it fits. An error after the first byte is left for the next call.
    fn take_from(&mut self, source: &mut dyn BufRead) -> io::Result<usize>;
}

impl Room for [u8] {
    #[inline]
    fn size(&self) -> usize {
        self.len()
    }

    #[inline]
    fn fill_from(&mut self, fd: BorrowedFd<'_>, is_socket: bool) -> io::Result<usize> {
        if is_socket { socket::receive(fd, self) } else { descriptor::read(fd, self) }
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
    fn fill_from(&mut self, fd: BorrowedFd<'_>, is_socket: bool) -> io::Result<usize> {
        let size = self.size().min(descriptor::MOST_BYTES);
        // SAFETY: the kernel writes only initialised bytes.
        let room = &mut unsafe { self.unfilled_mut() }[..size];
        let (filled, _) = match is_socket {
            true => rustix::net::recv(fd, room, rustix::net::RecvFlags::empty())?.0,
            false => rustix::io::read(fd, room)?,
        };
        let count = filled.len();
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
