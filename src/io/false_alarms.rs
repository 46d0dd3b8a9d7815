//! Noticing a descriptor that the poller keeps calling ready while its call would block.
//!
//! Urgent data does that to a `peek`, an unread error queue to a receive, and a user's call can do it to
//! itself. The wait then stops listening to the poller, and tries again at longer and longer intervals.

use std::time::Duration;

use crate::sys::descriptor::{self, AsFd, AsRawFd, BorrowedFd, Direction};

/// A few in a row can be races with another thread.
const TOLERATED: u8 = 4;

/// A user's call may make progress that does not show, such as skipping datagrams of one size.
const TOLERATED_FROM_USER: u8 = 32;

/// The rest doubles from the first to the longest, which is the most that data can be noticed late.
const FIRST_REST: Duration = Duration::from_millis(1);
const LONGEST_REST: Duration = Duration::from_millis(100);

/// The wake-ups in a row that have brought one wait nothing.
#[derive(Default)]
pub(super) struct FalseAlarms {
    count: u8,
    /// How many bytes the kernel held before the last try.
    queued: u32,
}

impl FalseAlarms {
    /// Call this when the wait has been woken, before it tries its call.
    #[inline(always)]
    pub fn before_try(&mut self, descriptor: &impl AsFd, direction: Direction) {
        if self.count > 0 {
            self.queued = descriptor::queued_bytes(descriptor.as_fd(), direction);
        }
    }

    /// Call this when that try would block. Returns how long to rest, if the poller is not to be trusted.
    ///
    /// A user's call may move some bytes and still not be done. That is progress, and ends the row.
    #[cold]
    pub fn after_failed_try(
        &mut self,
        fd: BorrowedFd<'_>,
        direction: Direction,
        is_users_call: bool,
    ) -> Option<Duration> {
        let is_stuck = self.count > 0
            && descriptor::is_ready(fd.as_raw_fd(), direction)
            && descriptor::queued_bytes(fd, direction) == self.queued;
        self.count = if is_stuck { self.count.saturating_add(1) } else { 1 };
        let rests = self
            .count
            .checked_sub(1 + if is_users_call { TOLERATED_FROM_USER } else { TOLERATED })?;
        Some(LONGEST_REST.min(FIRST_REST.saturating_mul(2_u32.saturating_pow(rests.into()))))
    }
}
