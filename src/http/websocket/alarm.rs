//! The waker of a WebSocket's input. It wakes a task that waits in `recv`, which then reads for itself, and otherwise the keeper.
//!
//! If the keeper always read, all the ready sockets would be read before any was answered, and each would have left the CPU's cache by
//! then. It is for the benchmark row `websocket-small`.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};

use crate::scheduler::Sleeper;
use crate::sys::lock;

/// The stream may use it during a poll, when the session is locked. So it has a lock of its own.
pub(super) struct Alarm {
    /// Whether somebody must poll the input. If not, the stream has this waker.
    is_read_due: AtomicBool,
    waiting: Mutex<Waiting>,
}

#[derive(Default)]
struct Waiting {
    receiver: Option<Sleeper>,
    /// A plain thread cannot poll the stream.
    can_receiver_read: bool,
    keeper: Option<Waker>,
}

impl Alarm {
    pub fn new() -> Arc<Alarm> {
        Arc::new(Alarm { is_read_due: AtomicBool::new(true), waiting: Mutex::default() })
    }

    pub fn is_read_due(&self) -> bool {
        self.is_read_due.load(Acquire)
    }

    /// If so, the caller must read until the stream is pending, or else call [`Alarm::put_read_off`].
    pub fn take_read(&self) -> bool {
        self.is_read_due() && self.is_read_due.swap(false, AcqRel)
    }

    pub fn put_read_off(&self) {
        self.is_read_due.store(true, Release);
    }

    pub fn set_receiver(&self, receiver: Option<Sleeper>, can_read: bool) {
        let mut waiting = lock(&self.waiting);
        (waiting.receiver, waiting.can_receiver_read) = (receiver, can_read);
    }

    pub fn wake_receiver(&self) {
        let receiver = lock(&self.waiting).receiver.take();
        if let Some(receiver) = receiver {
            receiver.wake();
        }
    }

    pub fn set_keeper(&self, keeper: Option<Waker>) {
        lock(&self.waiting).keeper = keeper;
    }

    pub fn wake_keeper(&self) {
        if let Some(keeper) = &lock(&self.waiting).keeper {
            keeper.wake_by_ref();
        }
    }
}

impl Wake for Alarm {
    fn wake(self: Arc<Alarm>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Alarm>) {
        self.put_read_off();
        let mut waiting = lock(&self.waiting);
        let can_read = waiting.can_receiver_read;
        let reader = waiting.receiver.take_if(|_| can_read);
        drop(waiting);
        reader.map_or_else(|| self.wake_keeper(), Sleeper::wake);
    }
}
