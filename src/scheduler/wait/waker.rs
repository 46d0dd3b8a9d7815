//! The wakers that this crate gives to the futures that it polls.
//!
//! A waker sets a flag, which stays set until its owner has seen it. While the owner waits, the flag holds the
//! number of that wait, and whoever sets it makes a token of that number. So a waker can end no other wait, and
//! however often it is used, it ends this one once.
//!
//! Other code may take a clone to any thread. So a wait counts as one that another thread could end if, and only if,
//! there is a clone.

#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};

use super::token::Token;
use crate::scheduler::current;
use crate::scheduler::driver::inbox::{Inbox, Mail};
use crate::scheduler::task::identity::Slot;
use crate::sys::prefetch;
use crate::sys::sync::atomic::{AtomicU64, fence};
use crate::sys::sync::{self, Thread};

/// The lowest bit says whether it is set. The others hold the number of the owner's wait, or zero.
#[derive(Default)]
pub(super) struct Flag(AtomicU64);

const SET: u64 = 1;

impl Flag {
    /// Returns the number of the wait that the caller must now end.
    #[inline]
    fn set(&self) -> Option<u64> {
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

    /// False if it is set already.
    #[inline]
    pub fn begin_wait(&self, wait: u64) -> bool {
        self.0.compare_exchange(0, wait << 1, AcqRel, Acquire).is_ok()
    }

    /// If it is set, it stays so.
    #[inline]
    pub fn end_wait(&self) {
        if self.0.load(Relaxed) > SET {
            self.0.fetch_and(SET, Relaxed);
        }
    }
}

/// What all clones of one waker share.
struct Shared {
    flag: Flag,
    owner: Owner,
}

enum Owner {
    Task {
        slot: Slot,
        inbox: Arc<Inbox>,
        /// Whether the scheduler counts the open wait as one that other threads could end.
        is_counted: AtomicBool,
    },
    Thread(Thread),
}

impl Shared {
    #[inline]
    fn wake(&self) {
        match (self.flag.set(), &self.owner) {
            (None, _) => {}
            (Some(_), Owner::Thread(thread)) => thread.unpark(),
            (Some(wait), Owner::Task { slot, inbox, .. }) => {
                let token = Token::of_wait(wait, *slot);
                if current::with_owner_of(inbox, |it| it.tasks.claim(token)).is_none() {
                    inbox.post(Mail::Wake(token));
                }
            }
        }
    }
}

/// `std::task::Wake` would need no `unsafe`. But its wakers can be neither told from others' nor lent without
/// being counted.
///
/// A waker's data comes from `Arc::<Shared>::as_ptr`. It owns one reference, or else it is only ever borrowed.
static VTABLE: RawWakerVTable = RawWakerVTable::new(
    |data| {
        // SAFETY: the waker that is being cloned keeps the count above zero.
        unsafe { Arc::increment_strong_count(data.cast::<Shared>()) };
        RawWaker::new(data, &VTABLE)
    },
    // SAFETY: a waker that is used up was not borrowed, and this takes its reference.
    |data| unsafe { Arc::from_raw(data.cast::<Shared>()) }.wake(),
    // SAFETY: the waker keeps it alive.
    |data| unsafe { &*data.cast::<Shared>() }.wake(),
    // SAFETY: a waker that is dropped was not borrowed, and this takes its reference.
    |data| unsafe { Arc::decrement_strong_count(data.cast::<Shared>()) },
);

/// The owner's end of a waker. Making one, dropping one and waking through one run no user code.
pub(crate) struct OwnWaker(Arc<Shared>);

impl OwnWaker {
    /// For the running task or, outside one, for this thread.
    pub fn for_caller() -> OwnWaker {
        match current::with_task(|_, task| task.slot()) {
            Some(slot) => OwnWaker::for_task(slot),
            None => OwnWaker::new(Owner::Thread(sync::current_thread())),
        }
    }

    /// For a task of the current scheduler.
    #[inline]
    pub fn for_task(slot: Slot) -> OwnWaker {
        let inbox = current::with_scheduler(|it| it.inbox.clone()).expect("a task has a scheduler");
        OwnWaker::new(Owner::Task { slot, inbox, is_counted: AtomicBool::new(false) })
    }

    #[inline]
    fn new(owner: Owner) -> OwnWaker {
        OwnWaker(Arc::new(Shared { flag: Flag::default(), owner }))
    }

    /// False once a coroutine has carried it to another task, or into a task or out of one.
    #[inline]
    pub fn is_callers(&self) -> bool {
        let Owner::Task { slot, inbox, .. } = &self.0.owner else { return !current::in_task() };
        current::with_task(|it, task| Arc::ptr_eq(&it.inbox, inbox) && task.slot() == *slot)
            == Some(true)
    }

    /// Polls `future` with this waker. That is user code.
    #[inline]
    pub fn poll<F: Future + ?Sized>(&self, future: Pin<&mut F>) -> Poll<F::Output> {
        // SAFETY: the functions in the table may be called from any thread, as `Shared` is `Send` and `Sync`. This
        // waker is only lent, and for no longer than `self` is.
        let waker = ManuallyDrop::new(unsafe { Waker::new(Arc::as_ptr(&self.0).cast(), &VTABLE) });
        future.poll(&mut Context::from_waker(&waker))
    }

    #[inline]
    pub(super) fn flag(&self) -> &Flag {
        &self.0.flag
    }

    /// Whether other code has a clone. If not, the flag shows all that the last clone did.
    #[inline]
    pub(super) fn has_clones(&self) -> bool {
        let has_clones = Arc::strong_count(&self.0) > 1;
        fence(Acquire);
        has_clones
    }

    /// Tells the scheduler whether another thread could end the wait that is open now.
    #[inline]
    pub(super) fn count_wait(&self, can_be_ended_outside: bool) {
        if let Owner::Task { is_counted, .. } = &self.0.owner
            && is_counted.load(Relaxed) != can_be_ended_outside
        {
            is_counted.store(can_be_ended_outside, Relaxed);
            current::with_scheduler(|it| it.tasks.count_outside_wait(can_be_ended_outside));
        }
    }
}

const _: () = {
    const fn can_cross_threads<T: Send + Sync>() {}
    can_cross_threads::<Shared>();
};

/// `None` unless `waker` is one of this crate's.
#[inline(always)]
fn look_inside<T>(waker: &Waker, look: impl FnOnce(&Arc<Shared>) -> Option<T>) -> Option<T> {
    // SAFETY: the data of a waker with our table is an `Arc`'s, and this copy is never dropped.
    let shared = || ManuallyDrop::new(unsafe { Arc::from_raw(waker.data().cast::<Shared>()) });
    ptr::eq(waker.vtable(), &VTABLE).then(|| look(&shared()))?
}

/// Begins to load what `waker` points to, as if it were one of this crate's.
#[inline(always)]
pub(in crate::scheduler) fn prefetch(waker: &Waker) {
    prefetch::counted::<Shared>(waker.data().addr());
}

/// The slot of the task that `waker` was made for, in whichever scheduler.
#[inline(always)]
pub(in crate::scheduler) fn slot_of(waker: &Waker) -> Option<Slot> {
    look_inside(waker, |it| if let Owner::Task { slot, .. } = it.owner { Some(slot) } else { None })
}

/// A waker that never leaves this scheduler. If it is one of the scheduler's own, it does not count as a clone, so
/// tasks that wait for each other through it are seen to be deadlocked.
pub(crate) struct KeptWaker(Kept);

enum Kept {
    Own(Weak<Shared>),
    Other(Waker),
}

impl KeptWaker {
    /// Making one, waking it and dropping it may all be user code.
    pub fn new(waker: &Waker) -> KeptWaker {
        let is_here = |inbox: &Inbox| current::with_owner_of(inbox, |_| ()).is_some();
        let own = look_inside(waker, |shared| match &shared.owner {
            Owner::Task { inbox, .. } if is_here(inbox) => Some(Arc::downgrade(shared)),
            _ => None,
        });
        KeptWaker(own.map_or_else(|| Kept::Other(waker.clone()), Kept::Own))
    }

    pub fn wake(self) {
        match self.0 {
            Kept::Own(shared) => shared.upgrade().into_iter().for_each(|shared| shared.wake()),
            Kept::Other(waker) => waker.wake(),
        }
    }
}

#[cfg(all(test, turnwise_loom))]
mod models {
    use loom::thread;

    use super::*;

    #[test]
    fn of_two_wakers_one_ends_the_wait_unless_it_never_began() {
        loom::model(|| {
            let flag = Arc::new(Flag::default());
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
            let shared = Arc::new((Flag::default(), AtomicU64::new(0)));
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
