//! What a scheduler shows the watchdog, besides its running task.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};
use std::thread::Thread;

/// The values of [`Signs::pulse`] that are no count.
pub(super) const IDLE: u64 = 0;
pub(super) const FORGOTTEN: u64 = 1;

pub(super) struct Signs {
    /// [`IDLE`], [`FORGOTTEN`], or a number that changes every few turns, and whenever the dispatcher polls or wakes.
    pub pulse: AtomicU64,
    /// The names of the tasks that have one, by number.
    pub names: Mutex<BTreeMap<u64, Arc<str>>>,
    pub watchdog: Thread,
}
