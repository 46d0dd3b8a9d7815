//! The buffers that a polled read can fill. tokio's need not be zeroed first.

use std::io;
use std::os::fd::BorrowedFd;

use super::{descriptor, socket};

/// It is `pub` for the sake of a sealed trait, but users have no path to it.
pub trait Room {
    fn size(&self) -> usize;

    /// One system call. Returns how many bytes came.
    fn fill_from(&mut self, fd: BorrowedFd<'_>, is_socket: bool) -> io::Result<usize>;

    /// Has `read` fill some of it. It gets all the room, or at least 16 KiB.
    fn fill_with(&mut self, read: impl FnOnce(&mut [u8]) -> io::Result<usize>)
    -> io::Result<usize>;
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

    fn fill_with(
        &mut self,
        read: impl FnOnce(&mut [u8]) -> io::Result<usize>,
    ) -> io::Result<usize> {
        read(self)
    }
}

#[cfg(feature = "tokio")]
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

    fn fill_with(
        &mut self,
        read: impl FnOnce(&mut [u8]) -> io::Result<usize>,
    ) -> io::Result<usize> {
        // Zeroing all of a large buffer could cost far more than the read.
        let size = self.size().min(16 << 10);
        read(self.initialize_unfilled_to(size)).inspect(|&count| self.advance(count))
    }
}
