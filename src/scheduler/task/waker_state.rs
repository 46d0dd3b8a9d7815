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
mod models {
    use loom::thread;

    use super::*;

    #[test]
    fn of_two_wakers_one_ends_the_wait_unless_it_never_began() {
        loom::model(|| {
            let flag = Arc::new(WakerFlag::default());
            let wakers = [flag.clone(), flag.clone()].map(|flag| thread::spawn(move || flag.set()));
            let is_waiting = flag.begin_wait(7);
            let ended = Vec::from_iter(wakers.into_iter().filter_map(|it| it.join().unwrap()));
            assert_eq!(ended, Vec::from_iter(is_waiting.then_some(7)));
            assert!(flag.take() && !flag.take());
        });
    }

    #[test]
    fn a_wake_up_that_races_with_the_end_of_a_wait_is_kept_and_shows_what_came_before_it() {
        loom::model(|| {
            let shared = Arc::new((WakerFlag::default(), AtomicU64::new(0)));
            let (theirs, (flag, message)) = (shared.clone(), &*shared);
            assert!(flag.begin_wait(7));
            let waker = thread::spawn(move || (theirs.1.store(1, Relaxed), theirs.0.set()).1);
            flag.end_wait();
            let is_waiting = flag.begin_wait(8);
            assert!(is_waiting || flag.take() && message.load(Relaxed) == 1);
            assert_eq!(waker.join().unwrap() == Some(8), is_waiting);
        });
    }
}
