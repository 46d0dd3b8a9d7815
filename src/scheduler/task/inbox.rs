//! The only way from another thread into a scheduler.
//!
//! A busy dispatcher reads its mail at each poll. An idle one must be notified, which takes a system call.
//! So the sender posts and then checks whether the dispatcher is idle, and the dispatcher announces that it is idle
//! and then checks for mail. With a fence between the two steps of each, at least one sees the other.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::gate::Gate;
use super::group::Member;
use super::token::Token;
use crate::scheduler::base::TimerKey;
use crate::sys::parker::Parker;
use crate::sys::poller::{LineKey, Poller};
use crate::sys::sync::SegQueue;
use crate::sys::sync::atomic::{AtomicU8, AtomicU64, Ordering, fence};

/// What another thread can ask of a scheduler. The dispatcher carries it out, on its own thread.
pub enum Mail {
    Wake(Token),
    /// A future has let go of this timer on another thread. If it was reset there, someone still waits, so the waker is
    /// called.
    FireTimer(TimerKey, Instant),
    /// A future no longer watches this line here. Another future may watch it by now, so the waker is called and not
    /// just dropped.
    WakeWatcher(LineKey),
    /// Something has changed in the backlog, where sent tasks wait. The dispatcher looks there whenever it has read its
    /// mail.
    Look,
    Cancel(Member),
    ShutDown,
    /// Another thread has left a request for a dump in the backlog.
    Dump,
}

/// Where an idle dispatcher waits, which says how to wake it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IdleIn {
    /// In the poller, or in the ring, which watches the poller.
    Poller = 1,
    /// In [`Inbox::park`].
    Parker,
}

const BUSY: u8 = 0;

pub struct Inbox {
    mail: SegQueue<Mail>,
    /// [`BUSY`], or an [`IdleIn`].
    idle_in: AtomicU8,
    parker: Parker,
    /// Weak, so that a waker which outlives the run keeps no descriptor open.
    poller: Weak<Poller>,
    notifications: AtomicU64,
}

impl Inbox {
    pub fn new(poller: Weak<Poller>) -> Arc<Inbox> {
        Arc::new(Inbox {
            mail: SegQueue::new(),
            idle_in: AtomicU8::new(BUSY),
            parker: Parker::new(),
            poller,
            notifications: AtomicU64::new(0),
        })
    }

    pub fn post(&self, mail: Mail) {
        self.mail.push(mail);
        fence(Ordering::SeqCst);
        self.notify();
    }

    /// Ends the dispatcher's wait, if it is idle.
    #[inline]
    pub fn notify(&self) {
        let idle_in = self.idle_in.swap(BUSY, Ordering::Relaxed);
        if idle_in == BUSY {
            return;
        }
        self.notifications.fetch_add(1, Ordering::Relaxed);
        if idle_in == IdleIn::Parker as u8 {
            self.parker.unpark();
        } else if let Some(poller) = self.poller.upgrade() {
            poller.notify();
        }
    }

    /// Asks to be notified of the next mail. False if there is some already.
    pub fn begin_idle(&self, idle_in: IdleIn) -> bool {
        self.idle_in.store(idle_in as u8, Ordering::Relaxed);
        fence(Ordering::SeqCst);
        let is_empty = self.mail.is_empty();
        if !is_empty {
            self.end_idle();
        }
        is_empty
    }

    /// True from [`Inbox::begin_idle`] until it is notified.
    pub fn is_idle(&self) -> bool {
        self.idle_in.load(Ordering::Relaxed) != BUSY
    }

    pub fn has_mail(&self) -> bool {
        !self.mail.is_empty()
    }

    pub fn can_park(&self) -> bool {
        !self.parker.is_inherited()
    }

    /// Waits until there is mail, or for `limit`. It may return sooner.
    pub fn park(&self, limit: Option<Duration>) {
        self.parker.park(limit);
    }

    pub fn end_idle(&self) {
        self.idle_in.store(BUSY, Ordering::Relaxed);
    }

    /// Whether its scheduler has gone.
    pub fn is_orphaned(&self) -> bool {
        self.poller.strong_count() == 0
    }

    #[inline]
    pub fn take(&self) -> Option<Mail> {
        self.mail.pop()
    }

    /// How many times a sender has had to wake the dispatcher.
    pub fn notifications(&self) -> u64 {
        self.notifications.load(Ordering::Relaxed)
    }
}

/// All that another thread needs to end a wait of one task.
pub struct Address {
    gate: Gate,
    inbox: Arc<Inbox>,
}

impl Address {
    pub fn new(inbox: Arc<Inbox>) -> Address {
        Address { gate: Gate::default(), inbox }
    }

    #[inline]
    pub fn gate(&self) -> &Gate {
        &self.gate
    }

    #[inline]
    pub fn inbox(&self) -> &Arc<Inbox> {
        &self.inbox
    }
}

#[cfg(all(test, turnwise_loom))]
mod models;
