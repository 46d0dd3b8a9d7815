//! What lies behind the wakers that this crate gives to futures. `wait/waker.rs` makes and uses them.
//!
//! A waker sets a flag, which stays set until its owner has seen it. While the owner waits, the flag holds the
//! number of that wait, and whoever sets it makes a token of that number. So a waker can end no other wait, and
//! however often it is used, it ends this one once.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::{Arc, Weak};
use std::task::Waker;

use super::identity::Slot;
use super::inbox::Inbox;
use crate::sys::sync::Thread;
use crate::sys::sync::atomic::AtomicU64;

/// The lowest bit says whether it is set. The others hold the number of the owner's wait, or zero.
#[derive(Default)]
pub struct WakerFlag(AtomicU64);

const SET: u64 = 1;

impl WakerFlag {
    /// Returns the number of the wait that the caller must now end.
    #[inline]
    pub fn set(&self) -> Option<u64> {
        Some(self.0.swap(SET, AcqRel) >> 1).filter(|&wait| wait != 0)
    }

    #[inline]
    pub fn is_set(&self) -> bool {
        self.0.load(Relaxed) == SET
    }

    /// Clears it, and ends any wait. Returns whether it was set.
    #[inline]
    pub fn take(&self) -> bool {
        self.0.load(Relaxed) != 0 && self.0.swap(0, Acquire) == SET
    }

    /// Stores the number of the owner's wait. False if the flag is set already.
    #[inline]
    pub fn begin_wait(&self, wait: u64) -> bool {
        self.0.compare_exchange(0, wait << 1, AcqRel, Acquire).is_ok()
    }

    /// Clears the wait's number. A flag that is set stays set.
    #[inline]
    pub fn end_wait(&self) {
        if self.0.load(Relaxed) > SET {
            self.0.fetch_and(SET, Relaxed);
        }
    }
}

/// What all clones of one waker share.
pub struct WakerState {
    pub flag: WakerFlag,
    pub owner: WakerOwner,
}

pub enum WakerOwner {
    Task {
        slot: Slot,
        inbox: Arc<Inbox>,
        /// Whether the scheduler counts the open wait as one that other threads could end.
        is_counted: AtomicBool,
    },
    Thread(Thread),
}

/// A waker that never leaves this scheduler. If it is one of the scheduler's own, it does not count as a clone, so
/// tasks that wait for each other through it are seen to be deadlocked.
pub enum KeptWaker {
    Own(Weak<WakerState>),
    Other(Waker),
}

#[cfg(all(test, turnwise_loom))]
mod models;
