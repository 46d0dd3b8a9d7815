//! What the ring can be asked to do with a socket.

use std::io;

use super::descriptor::BorrowedFd;
use super::{Direction, socket};

pub(crate) enum Request<'a> {
    Receive(&'a mut [u8]),
    Send(&'a [u8]),
}

impl Request<'_> {
    #[inline]
    pub fn direction(&self) -> Direction {
        match self {
            Request::Receive(_) => Direction::Read,
            Request::Send(_) => Direction::Write,
        }
    }

    /// Makes the call without the ring.
    #[inline]
    pub fn make_directly(&mut self, socket: BorrowedFd<'_>) -> io::Result<usize> {
        match self {
            Request::Receive(buffer) => socket::receive(socket, buffer),
            Request::Send(bytes) => socket::send(socket, bytes),
        }
    }
}

/// The ring's result for a call that a signal has stopped.
pub(crate) const INTERRUPTED: i32 = -4;

/// What a result of the ring means. `None` if the call has done nothing.
#[inline]
pub(crate) fn outcome(result: i32) -> Option<io::Result<usize>> {
    match -result {
        ..=0 => Some(Ok(result as usize)),
        #[cfg(target_os = "linux")]
        libc::ECANCELED | libc::EINTR | libc::EAGAIN => None,
        error => Some(Err(io::Error::from_raw_os_error(error))),
    }
}

#[cfg(target_os = "linux")]
const _: () = assert!(INTERRUPTED == -libc::EINTR);
