//! Waiting for room at a Unix socket that the caller is not connected to.
//!
//! The caller's own socket polls writable even when that peer is full, so there is nothing to wait for
//! but time. The tasks of a thread that wait for one peer stand in line, and only the first keeps trying.
//!
//! A send also blocks when the caller's own buffer is full. Such a caller leaves the line and goes on
//! trying by itself, as the peer may well have room for the others.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::time::Duration;

use socket2::SockAddr;

use crate::retry::retry_until;
use crate::scheduler::{SYSTEM_CALL, can_park, checkpoint, in_task};
use crate::sync::Semaphore;
use crate::time;

const LABEL: &str = "room at a Unix socket";

thread_local! {
    /// The peers that tasks wait for. Whoever holds the one permit is first in line.
    static LINES: RefCell<HashMap<SockAddr, Rc<Semaphore>>> = RefCell::default();
}

/// A share in the line for one peer. Dropping the last share removes the line.
struct PeerLine<'a>(&'a SockAddr, Rc<Semaphore>);

impl PeerLine<'_> {
    fn exists(peer: &SockAddr) -> bool {
        LINES.try_with(|lines| lines.borrow().contains_key(peer)) == Ok(true)
    }

    fn join(peer: &SockAddr) -> PeerLine<'_> {
        let new = || Rc::new(Semaphore::new(1));
        let line =
            LINES.try_with(|it| it.borrow_mut().entry(peer.clone()).or_insert_with(new).clone());
        PeerLine(peer, line.unwrap_or_else(|_thread_is_ending| new()))
    }
}

impl Drop for PeerLine<'_> {
    fn drop(&mut self) {
        if Rc::strong_count(&self.1) == 2 {
            let _ = LINES.try_with(|lines| lines.borrow_mut().remove(self.0));
        }
    }
}

/// Repeats `call` until it gives anything but `WouldBlock`, or `limit` has passed. `is_own_buffer_full`
/// tells why it blocked.
#[track_caller]
pub(super) fn until_peer_has_room<T>(
    peer: &SockAddr,
    limit: Option<Duration>,
    is_own_buffer_full: impl Fn() -> bool,
    mut call: impl FnMut() -> io::Result<T>,
) -> io::Result<T> {
    checkpoint(SYSTEM_CALL)?;
    let mut attempt =
        || Some(call()).filter(|it| !matches!(it, Err(e) if e.kind() == ErrorKind::WouldBlock));
    if !(can_park() && PeerLine::exists(peer))
        && let Some(result) = attempt()
    {
        return result;
    }
    let start = time::now();
    let line = in_task().then(|| PeerLine::join(peer));
    let mut first_in_line =
        line.as_ref().map(|line| line.1.acquire_for(LABEL, 1, limit)).transpose()?;
    let left = limit.map(|limit| limit.saturating_sub(time::now() - start));
    retry_until(LABEL, left, || {
        let result = attempt();
        if result.is_none() {
            first_in_line.take_if(|_| is_own_buffer_full());
        }
        result.transpose()
    })
}
