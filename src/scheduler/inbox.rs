//! The only way from another thread into a scheduler.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering, fence};
use std::sync::{Arc, Weak};
use std::thread::{self, Thread};
use std::time::Instant;

use crossbeam_queue::SegQueue;

use super::token::Token;
use super::{clock, current};
use crate::sys::poller::Poller;

pub(crate) struct Inbox {
    tokens: SegQueue<Token>,
    /// Whether the dispatcher needs a `notify`. While it is awake it looks here by itself.
    asleep: AtomicBool,
    /// Weak, so that a waker which outlives the run keeps no descriptor open.
    poller: Weak<Poller>,
    notifications: AtomicU64,
}

impl Inbox {
    pub(super) fn new(poller: &Arc<Poller>) -> Arc<Inbox> {
        Arc::new(Inbox {
            tokens: SegQueue::new(),
            asleep: AtomicBool::new(false),
            poller: Arc::downgrade(poller),
            notifications: AtomicU64::new(0),
        })
    }

    fn post(&self, token: Token) {
        self.tokens.push(token);
        // Pairs with the fence in `fall_asleep`: one of us sees what the other wrote.
        fence(Ordering::SeqCst);
        if self.asleep.swap(false, Ordering::Relaxed)
            && let Some(poller) = self.poller.upgrade()
        {
            self.notifications.fetch_add(1, Ordering::Relaxed);
            poller.notify();
        }
    }

    /// Asks to be notified. False if there is mail already.
    pub(super) fn fall_asleep(&self) -> bool {
        self.asleep.store(true, Ordering::Relaxed);
        fence(Ordering::SeqCst);
        let empty = self.tokens.is_empty();
        if !empty {
            self.wake_up();
        }
        empty
    }

    pub(super) fn wake_up(&self) {
        self.asleep.store(false, Ordering::Relaxed);
    }

    pub(super) fn drain(&self, claim: impl Fn(Token) -> bool) {
        while let Some(token) = self.tokens.pop() {
            claim(token);
        }
    }

    pub fn notifications(&self) -> u64 {
        self.notifications.load(Ordering::Relaxed)
    }
}

/// A parked task or a blocked thread that any thread can wake.
#[derive(Clone)]
pub(crate) enum Sleeper {
    Task(Token, Arc<Inbox>),
    Thread(Thread),
}

impl Sleeper {
    /// The running task, which has just opened the wait that `token` ends.
    pub fn task(token: Token) -> Sleeper {
        let inbox = current::with_scheduler(|scheduler| scheduler.inbox.clone());
        Sleeper::Task(token, inbox.expect("only a task has a token"))
    }

    pub fn this_thread() -> Sleeper {
        Sleeper::Thread(thread::current())
    }

    /// Blocks a thread that has enlisted [`Sleeper::this_thread`]. It may return early.
    pub fn block_thread(until: Option<Instant>) {
        match until {
            Some(until) => thread::park_timeout(until.saturating_duration_since(clock::now())),
            None => thread::park(),
        }
    }

    pub fn wake(&self) {
        match self {
            Sleeper::Thread(thread) => thread.unpark(),
            Sleeper::Task(token, inbox) => {
                let claimed_at_home = current::with_scheduler(|scheduler| {
                    Arc::ptr_eq(&scheduler.inbox, inbox).then(|| scheduler.claim(*token))
                });
                if claimed_at_home.flatten().is_none() {
                    inbox.post(*token);
                }
            }
        }
    }
}

/// While this exists another thread could wake a task, so there is no deadlock.
///
/// It lives from an event's `enlist` to its `delist`.
pub(crate) struct Expecting(());

impl Expecting {
    #[inline]
    pub fn new() -> Expecting {
        current::with_scheduler(|scheduler| scheduler.remote_waits.update(|waits| waits + 1));
        Expecting(())
    }
}

impl Drop for Expecting {
    #[inline]
    fn drop(&mut self) {
        current::with_scheduler(|scheduler| scheduler.remote_waits.update(|waits| waits - 1));
    }
}
