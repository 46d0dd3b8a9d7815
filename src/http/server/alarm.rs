//! The waker of an HTTP/1 connection's reads.
//!
//! A service may make a blocking call in the task that polls hyper. The connection's own task must then look after the client,
//! so it is woken too.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Wake, Waker};

pub(super) struct Alarm {
    talk: Waker,
    owner: Waker,
    pub is_talk_in_poll: AtomicBool,
    /// Whether a read waits with this waker, which has not been woken since. Another read would find nothing.
    pub is_set: AtomicBool,
}

impl Alarm {
    pub fn new(talk: Waker, owner: Waker) -> Arc<Alarm> {
        Arc::new(Alarm { talk, owner, is_talk_in_poll: false.into(), is_set: false.into() })
    }
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.is_set.store(false, Relaxed);
        self.talk.wake_by_ref();
        if self.is_talk_in_poll.load(Relaxed) {
            self.owner.wake_by_ref();
        }
    }
}
