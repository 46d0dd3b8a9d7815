//! Putting a thread to sleep until another wakes it: one system call on each side, where a poller takes up to five. It is for the
//! benchmark row `cores-spawn-one`.
//!
//! std's `thread::park` would do the same, but it would use up an `unpark` that is meant for the user's code.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::{fork, lock};

pub(crate) struct Parker {
    is_woken: Mutex<bool>,
    changed: Condvar,
    forks_then: u32,
}

impl Parker {
    pub fn new() -> Parker {
        Parker { is_woken: Mutex::new(false), changed: Condvar::new(), forks_then: fork::count() }
    }

    /// Whether this is a forked child. It must not park, since it may find the lock taken for ever.
    #[inline]
    pub fn is_inherited(&self) -> bool {
        fork::count() != self.forks_then
    }

    /// Waits for [`Parker::unpark`] or the limit. It may return sooner.
    pub fn park(&self, limit: Option<Duration>) {
        let mut is_woken = lock(&self.is_woken);
        if !*is_woken {
            is_woken = match limit {
                Some(limit) => {
                    self.changed
                        .wait_timeout(is_woken, limit)
                        .unwrap_or_else(PoisonError::into_inner)
                        .0
                }
                None => self.changed.wait(is_woken).unwrap_or_else(PoisonError::into_inner),
            };
        }
        *is_woken = false;
    }

    /// Ends the current or the next wait.
    pub fn unpark(&self) {
        if !self.is_inherited() {
            *lock(&self.is_woken) = true;
            self.changed.notify_one();
        }
    }
}
