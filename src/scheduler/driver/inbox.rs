//! The only way from another thread into a scheduler.
//!
//! A dispatcher that is awake reads its mail at each poll. One that is asleep must be notified, which
//! takes a system call. So the sender posts and then checks for sleep, and the dispatcher announces sleep
//! and then checks for mail. With a fence between the two steps of each, at least one sees the other.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::descriptors::LineKey;
use crate::scheduler::backlog::DumpRequest;
use crate::scheduler::task::group::Member;
use crate::scheduler::time::timers::TimerKey;
use crate::scheduler::wait::gate::Gate;
use crate::scheduler::wait::token::Token;
use crate::sys::parker::Parker;
use crate::sys::poller::Poller;
use crate::sys::sync::SegQueue;
use crate::sys::sync::atomic::{AtomicU8, AtomicU64, Ordering, fence};

/// What another thread can ask of a scheduler. The dispatcher carries it out, on its own thread.
pub(in crate::scheduler) enum Mail {
    Wake(Token),
    /// A future has let go of this timer elsewhere. If it was reset there, someone still waits, so the waker is called.
    FireTimer(TimerKey, Instant),
    /// A future no longer watches this line here. By now another may, so the waker is called and not just dropped.
    WakeWatcher(LineKey),
    /// Something in the backlog has changed. The dispatcher looks there whenever it has read its mail.
    Look,
    Cancel(Member),
    ShutDown,
    Dump(Arc<DumpRequest>),
}

/// Where a dispatcher sleeps, which says how to wake it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::scheduler) enum Bed {
    /// In the poller, or in the ring, which watches the poller.
    Poller = 1,
    /// In [`Inbox::park`].
    Parker,
}

const AWAKE: u8 = 0;

pub(in crate::scheduler) struct Inbox {
    mail: SegQueue<Mail>,
    /// [`AWAKE`], or a [`Bed`].
    bed: AtomicU8,
    parker: Parker,
    /// Weak, so that a waker which outlives the run keeps no descriptor open.
    poller: Weak<Poller>,
    notifications: AtomicU64,
}

impl Inbox {
    pub fn new(poller: Weak<Poller>) -> Arc<Inbox> {
        Arc::new(Inbox {
            mail: SegQueue::new(),
            bed: AtomicU8::new(AWAKE),
            parker: Parker::new(),
            poller,
            notifications: AtomicU64::new(0),
        })
    }

    pub fn post(&self, mail: Mail) {
        self.mail.push(mail);
        fence(Ordering::SeqCst);
        let bed = self.bed.swap(AWAKE, Ordering::Relaxed);
        if bed == AWAKE {
            return;
        }
        self.notifications.fetch_add(1, Ordering::Relaxed);
        if bed == Bed::Parker as u8 {
            self.parker.unpark();
        } else if let Some(poller) = self.poller.upgrade() {
            poller.notify();
        }
    }

    /// Asks to be notified of the next mail. False if there is some already.
    pub fn fall_asleep(&self, bed: Bed) -> bool {
        self.bed.store(bed as u8, Ordering::Relaxed);
        fence(Ordering::SeqCst);
        let is_empty = self.mail.is_empty();
        if !is_empty {
            self.wake_up();
        }
        is_empty
    }

    pub fn can_park(&self) -> bool {
        !self.parker.is_inherited()
    }

    /// Sleeps until there is mail, or for `limit`. It may return sooner.
    pub fn park(&self, limit: Option<Duration>) {
        self.parker.park(limit);
    }

    pub fn wake_up(&self) {
        self.bed.store(AWAKE, Ordering::Relaxed);
    }

    /// Whether its scheduler has gone.
    pub fn is_orphaned(&self) -> bool {
        self.poller.strong_count() == 0
    }

    #[inline]
    pub fn take(&self) -> Option<Mail> {
        // There is nearly always none, and asking that is cheaper than a `pop`.
        if self.mail.is_empty() { None } else { self.mail.pop() }
    }

    /// How many times a sender has had to wake the dispatcher.
    pub fn notifications(&self) -> u64 {
        self.notifications.load(Ordering::Relaxed)
    }
}

/// All that another thread needs to end a wait of one task.
pub(in crate::scheduler) struct Address {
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
mod models {
    use std::panic::Location;

    use super::*;
    use crate::scheduler::task::identity::Slot;
    use crate::scheduler::wait::token::WaitState;

    #[test]
    fn a_dispatcher_never_sleeps_on_mail_and_a_burst_notifies_it_once() {
        let (poller, site) = (Poller::new().unwrap(), Location::caller());
        let token = WaitState::new(site).open(1, Slot::new(0), "", site);
        loom::model(move || {
            let inbox = Inbox::new(Arc::downgrade(&poller));
            let senders = [inbox.clone(), inbox.clone()]
                .map(|inbox| loom::thread::spawn(move || inbox.post(Mail::Wake(token))));
            let read = std::iter::from_fn(|| inbox.take()).count();
            let is_asleep = inbox.fall_asleep(Bed::Poller);
            senders.into_iter().for_each(|sender| sender.join().unwrap());
            let unread = std::iter::from_fn(|| inbox.take()).count();
            assert_eq!(read + unread, 2);
            assert!(inbox.notifications() <= 1);
            assert!(!(is_asleep && unread > 0 && inbox.notifications() == 0), "a wake-up was lost");
        });
    }
}
