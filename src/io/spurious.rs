//! Noticing spurious wake-ups: a descriptor that the poller keeps calling ready while its call would block.
//!
//! Urgent data does that to a `peek`, an unread error queue to a receive, and a user's call can do it to itself. So that the
//! wait does not spin, it then backs off: it stops listening to the poller, and tries again after longer and longer pauses.

use std::time::Duration;

use crate::back_off::BackOff;
use crate::sys::descriptor::{self, AsFd, AsRawFd, BorrowedFd, Direction};

/// A few in a row can be races with another thread.
const TOLERATED: u8 = 4;

/// A user's call may make progress that does not show, such as skipping datagrams of one size.
const TOLERATED_FROM_USER: u8 = 32;

/// The wake-ups in a row that have brought one wait nothing.
#[derive(Default)]
pub(super) struct SpuriousWakeUps {
    count: u8,
    /// How many bytes the kernel held before the last try.
    queued: u32,
    back_off: BackOff,
}

impl SpuriousWakeUps {
    /// Call this when the wait has been woken, before it tries its call.
    #[inline]
    pub fn before_try(&mut self, descriptor: &impl AsFd, direction: Direction) {
        if self.count > 0 {
            self.queued = descriptor::queued_bytes(descriptor.as_fd(), direction);
        }
    }

    /// Call this when that try would block. Returns how long to back off, if the poller is not to be trusted.
    #[cold]
    pub fn after_failed_try(
        &mut self,
        fd: BorrowedFd<'_>,
        direction: Direction,
        is_users_call: bool,
    ) -> Option<Duration> {
        // A user's call may move some bytes and still not be done. That is progress, and the count starts again.
        let is_stuck = self.count > 0
            && descriptor::is_ready(fd.as_raw_fd(), direction)
            && descriptor::queued_bytes(fd, direction) == self.queued;
        if !is_stuck {
            *self = SpuriousWakeUps::default();
        }
        self.count = self.count.saturating_add(1);
        let tolerated = if is_users_call { TOLERATED_FROM_USER } else { TOLERATED };
        (self.count > tolerated).then(|| self.back_off.next_pause())
    }
}
