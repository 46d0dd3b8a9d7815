//! What the ring can be asked to do with a socket.

#![cfg_attr(not(all(target_os = "linux", feature = "io-uring")), expect(dead_code))]

use super::descriptor::Direction;

pub(crate) enum Request<'a> {
    Receive(&'a mut [u8]),
    Send(&'a [u8]),
    /// It only waits until the socket is ready.
    Ready(Direction),
}
