//! TCP keep-alive, which finds a peer that has vanished without a word.

use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};

use super::TcpStream;
use crate::sys::socket;

pub(crate) const DEFAULT: Duration = Duration::from_secs(180);

/// The first probe goes after a third of the limit, and the others share the rest.
const PROBES: u32 = 8;

/// The longest limit whose parts Linux takes.
const LONGEST: Duration = Duration::from_secs(24 * 60 * 60);

/// Has the connection fail about `limit` after its peer was last heard of.
///
/// Errors are ignored. The calls fail for a connection that is over already, and its next read will say so.
pub(crate) fn enable(stream: &TcpStream, limit: Option<Duration>) {
    let Some(limit) = limit else { return };
    let part = |parts: u32| (limit.min(LONGEST) / parts).max(Duration::from_secs(1));
    let probes =
        TcpKeepalive::new().with_time(part(3)).with_interval(part(12)).with_retries(PROBES);
    let stream = SockRef::from(stream);
    let _ = stream.set_tcp_keepalive(&probes);
    // No probe is sent while data is unacknowledged. Linux gives up on that after about eleven of its longest pauses.
    socket::limit_retransmission_pause(&stream, part(15));
}
