//! Telling whether a peer is still there.

use std::mem;

/// What has happened since the last look.
#[derive(Default)]
pub(super) struct Signs {
    pub has_read: bool,
    pub has_waited_to_write: bool,
    /// How many bytes the kernel had sent at that look.
    sent: u64,
}

impl Signs {
    /// Whether the peer has shown that it is there. Of the bytes that have ever been `written`, the kernel still has `unsent`.
    pub fn look(&mut self, written: u64, unsent: usize, is_write_waiting: bool) -> bool {
        let sent = written.saturating_sub(unsent as u64);
        let next =
            Signs { has_read: false, has_waited_to_write: unsent > 0 || is_write_waiting, sent };
        let past = mem::replace(self, next);
        // Any write goes through while the peer's kernel has room. One that has had to wait shows whether the peer reads.
        if past.has_waited_to_write { past.sent < sent } else { past.has_read }
    }
}
