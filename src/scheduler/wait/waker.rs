//! The wakers that this crate gives to the futures that it polls.
//!
//! Other code may take a clone to any thread. So a wait counts as one that another thread could end if, and only if,
//! there is a clone.

#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};

use crate::scheduler::task::{
    Inbox, KeptWaker, Mail, Slot, Tasks, Token, WakerFlag, WakerOwner, WakerState, in_task,
    with_owner_of, with_task, with_tasks,
};
use crate::sys::prefetch;
use crate::sys::sync;
use crate::sys::sync::atomic::fence;

impl WakerState {
    #[inline]
    fn wake(&self) {
        match (self.flag.set(), &self.owner) {
            (None, _) => {}
            (Some(_), WakerOwner::Thread(thread)) => thread.unpark(),
            (Some(wait), WakerOwner::Task { slot, inbox, .. }) => {
                wake_task(Token::of_wait(wait, *slot), inbox);
            }
        }
    }
}

#[inline(never)]
fn wake_task(token: Token, inbox: &Inbox) {
    let claim = |tasks: &Tasks| (!tasks.host.is_between_steps.get()).then(|| tasks.claim(token));
    match with_owner_of(inbox, claim) {
        Some(Some(_)) => {}
        Some(None) => claim_between_steps(token),
        None => inbox.post(Mail::Wake(token)),
    }
}

/// A host that wakes a task has its own waker called at once, and not by way of the poller and another thread. That is for the
/// benchmark row `inside-trip`.
#[cold]
fn claim_between_steps(token: Token) {
    let hosts_waker = with_tasks(|tasks| {
        let waker = tasks.host.waker.take();
        if waker.is_some() {
            tasks.inbox.end_idle();
        }
        tasks.claim(token);
        waker
    });
    if let Some(waker) = hosts_waker.flatten() {
        waker.wake_by_ref();
    }
}

/// `std::task::Wake` would need no `unsafe`. But its wakers can be neither told from others' nor lent without
/// being counted.
///
/// A waker's data comes from `Arc::<WakerState>::as_ptr`. It owns one reference, or else it is only ever borrowed.
static VTABLE: RawWakerVTable = RawWakerVTable::new(
    |data| {
        // SAFETY: the waker that is being cloned keeps the count above zero.
        unsafe { Arc::increment_strong_count(data.cast::<WakerState>()) };
        RawWaker::new(data, &VTABLE)
    },
    // SAFETY: a waker that is used up was not borrowed, and this takes its reference.
    |data| unsafe { Arc::from_raw(data.cast::<WakerState>()) }.wake(),
    // SAFETY: the waker keeps it alive.
    |data| unsafe { &*data.cast::<WakerState>() }.wake(),
    // SAFETY: a waker that is dropped was not borrowed, and this takes its reference.
    |data| unsafe { Arc::decrement_strong_count(data.cast::<WakerState>()) },
);

/// The owner's end of a waker. Making one and dropping one run no user code.
pub struct OwnWaker(Arc<WakerState>);

impl OwnWaker {
    /// Makes a waker for the running task or, outside one, for this thread.
    pub fn for_caller() -> OwnWaker {
        match with_task(|_, task| task.slot()) {
            Some(slot) => OwnWaker::for_task(slot),
            None => OwnWaker::new(WakerOwner::Thread(sync::current_thread())),
        }
    }

    /// Makes a waker for a task of the current scheduler.
    #[inline]
    pub fn for_task(slot: Slot) -> OwnWaker {
        let inbox = with_tasks(|tasks| tasks.inbox.clone()).expect("a task has a scheduler");
        OwnWaker::new(WakerOwner::Task { slot, inbox, is_counted: AtomicBool::new(false) })
    }

    #[inline]
    fn new(owner: WakerOwner) -> OwnWaker {
        OwnWaker(Arc::new(WakerState { flag: WakerFlag::default(), owner }))
    }

    /// False once a coroutine has carried it to another task, or into a task or out of one.
    #[inline]
    pub fn is_callers(&self) -> bool {
        let WakerOwner::Task { slot, inbox, .. } = &self.0.owner else { return !in_task() };
        with_task(|tasks, task| Arc::ptr_eq(&tasks.inbox, inbox) && task.slot() == *slot)
            == Some(true)
    }

    /// Polls `future` with this waker. That is user code.
    #[inline]
    pub fn poll<F: Future + ?Sized>(&self, future: Pin<&mut F>) -> Poll<F::Output> {
        // SAFETY: the functions in the table may be called from any thread, as `WakerState` is `Send` and `Sync`. This
        // waker is only lent, and for no longer than `self` is.
        let waker = ManuallyDrop::new(unsafe { Waker::new(Arc::as_ptr(&self.0).cast(), &VTABLE) });
        future.poll(&mut Context::from_waker(&waker))
    }

    #[inline]
    pub(super) fn flag(&self) -> &WakerFlag {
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
        if let WakerOwner::Task { is_counted, .. } = &self.0.owner
            && is_counted.load(Relaxed) != can_be_ended_outside
        {
            is_counted.store(can_be_ended_outside, Relaxed);
            with_tasks(|tasks| tasks.count_outside_wait(can_be_ended_outside));
        }
    }
}

const _: () = {
    const fn can_cross_threads<T: Send + Sync>() {}
    can_cross_threads::<WakerState>();
};

/// `None` unless `waker` is one of this crate's.
#[inline]
fn look_inside<T>(waker: &Waker, look: impl FnOnce(&Arc<WakerState>) -> Option<T>) -> Option<T> {
    // SAFETY: the data of a waker with our table is an `Arc`'s, and this copy is never dropped.
    let shared = || ManuallyDrop::new(unsafe { Arc::from_raw(waker.data().cast::<WakerState>()) });
    ptr::eq(waker.vtable(), &VTABLE).then(|| look(&shared()))?
}

/// Begins to load what `waker` points to, as if it were one of this crate's.
#[inline]
pub fn prefetch_waker(waker: &Waker) {
    prefetch::counted::<WakerState>(waker.data().addr());
}

/// The slot of the task that `waker` was made for, in whichever scheduler.
#[inline]
pub fn slot_of_waker(waker: &Waker) -> Option<Slot> {
    look_inside(
        waker,
        |it| if let WakerOwner::Task { slot, .. } = it.owner { Some(slot) } else { None },
    )
}

/// Whether `waker` is that of a `block_on` outside any task.
pub fn is_waker_of_thread(waker: &Waker) -> bool {
    look_inside(waker, |it| Some(matches!(it.owner, WakerOwner::Thread(_)))) == Some(true)
}

impl KeptWaker {
    /// Making one, waking it and dropping it may all be user code.
    pub fn new(waker: &Waker) -> KeptWaker {
        let is_here = |inbox: &Inbox| with_owner_of(inbox, |_| ()).is_some();
        let own = look_inside(waker, |shared| match &shared.owner {
            WakerOwner::Task { inbox, .. } if is_here(inbox) => Some(Arc::downgrade(shared)),
            _ => None,
        });
        own.map_or_else(|| KeptWaker::Other(waker.clone()), KeptWaker::Own)
    }

    pub fn wake(self) {
        match self {
            KeptWaker::Own(state) => {
                if let Some(state) = state.upgrade() {
                    state.wake();
                }
            }
            KeptWaker::Other(waker) => waker.wake(),
        }
    }
}
