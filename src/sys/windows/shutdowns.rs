//! The directions in which sockets have been shut down. No call in such a direction blocks, yet Windows never says
//! that it is ready.

use std::collections::BTreeMap;
use std::net::Shutdown;
use std::os::windows::io::RawSocket;
use std::sync::Mutex;

use super::descriptor::{Direction, RawFd};
use crate::sys::lock;

/// By direction. A socket is forgotten before it closes, since its number may then be used again.
static SHUT: Mutex<BTreeMap<RawSocket, [bool; 2]>> = Mutex::new(BTreeMap::new());

pub(crate) fn note_shutdown(fd: RawFd, how: Shutdown) {
    if let RawFd::Socket(socket) = fd {
        let mut shut = lock(&SHUT);
        let directions = shut.entry(socket).or_default();
        directions[Direction::Read as usize] |= how != Shutdown::Write;
        directions[Direction::Write as usize] |= how != Shutdown::Read;
    }
}

pub(crate) fn forget_shutdown(fd: RawFd) {
    if let RawFd::Socket(socket) = fd {
        lock(&SHUT).remove(&socket);
    }
}

pub(super) fn is_shut(socket: RawSocket, direction: Direction) -> bool {
    lock(&SHUT).get(&socket).is_some_and(|directions| directions[direction as usize])
}
