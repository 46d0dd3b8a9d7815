//! What the ring can be asked to do with a socket.

#![cfg_attr(not(all(target_os = "linux", feature = "io-uring")), expect(dead_code))]

use std::io;

use super::descriptor::Direction;

pub(crate) enum Request<'a> {
    Receive(&'a mut [u8]),
    Send(&'a [u8]),
    /// It only waits until the socket is ready.
    Ready(Direction),
}

/// The ring's result for a call that a signal has stopped.
pub(crate) const INTERRUPTED: i32 = -4;

/// What a result of the ring means. `None` if the call has done nothing.
#[inline(always)]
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
