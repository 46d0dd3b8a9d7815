//! Calls that borrow from the task which waits for them.
//!
//! The work and its result stay in the caller's frame, and the pool gets only a pointer. That is sound because the
//! caller neither returns nor unwinds until the call has ended or has been withdrawn. Nothing can take a parked task's
//! frames away.

#![allow(unsafe_code)]

use std::sync::Arc;
use std::{io, mem, panic};

use super::pool::{ThreadPool, Ticket};
use super::{LABEL, THREADS, needs_thread};
use crate::panics::{AbortOnUnwind, catch};
use crate::scheduler::{
    self, ClockHold, Event, FlagSet, Reason, Stoppable, Token, WakeFlag, wait_to_end,
};

/// As [`unblock`](super::unblock), for `work` that borrows. So a blocking client can stay with its owner.
///
/// ```
/// let mut numbers = vec![3, 1, 2];
/// turnwise::run(|| turnwise::unblock_scoped(|| numbers.sort()))?;
/// assert_eq!(numbers, [1, 2, 3]);
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// Other tasks run meanwhile, so `work` must be `Send`. It cannot share a `Cell` with them:
///
/// ```compile_fail,E0277
/// let count = std::cell::Cell::new(0);
/// turnwise::unblock_scoped(|| count.set(1));
/// ```
///
/// Nor can its result be tied to the other thread:
///
/// ```compile_fail,E0277
/// turnwise::unblock_scoped(|| std::rc::Rc::new(1));
/// ```
///
/// What it borrows cannot escape to a thread that outlives the call, or outlive its owner in the result:
///
/// ```compile_fail,E0597
/// let text = String::new();
/// let text = &text;
/// turnwise::unblock_scoped(move || drop(std::thread::spawn(move || text.len())));
/// ```
///
/// ```compile_fail,E0597
/// let word = {
///     let text = String::new();
///     turnwise::unblock_scoped(|| text.as_str())
/// };
/// ```
///
/// # Errors
///
/// If the pool has no thread and none can be started, or on [cancellation](crate#cancellation) before the call has
/// started. A started call is waited for, however long it takes, and its result stands. To stop it, use
/// [`unblock_interruptible`](super::unblock_interruptible).
///
/// # Panics
///
/// If `work` panics, the panic is passed on to the caller.
#[track_caller]
pub fn unblock_scoped<T: Send>(work: impl FnOnce() -> T + Send) -> io::Result<T> {
    if !needs_thread()? {
        return Ok(work());
    }
    lend_to(&THREADS, LABEL, IfCancelled::Fail, work)
}

/// What becomes of a call that has not started when its task is cancelled.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfCancelled {
    Fail,
    GoThrough,
}

/// Has a thread of `pool` do `work`. The caller must be a task that can park. `label` is what it waits for, in a dump.
#[track_caller]
pub(crate) fn lend_to<T: Send>(
    pool: &'static ThreadPool,
    label: &'static str,
    if_cancelled: IfCancelled,
    work: impl FnOnce() -> T + Send,
) -> io::Result<T> {
    lend_and_interrupt(pool, label, if_cancelled, work, &mut || {})
}

/// As [`lend_to`]. If the caller is cancelled once a thread has taken `work`, it calls `interrupt`, which may wait and
/// must not unwind.
#[track_caller]
pub(super) fn lend_and_interrupt<T: Send>(
    pool: &'static ThreadPool,
    label: &'static str,
    if_cancelled: IfCancelled,
    work: impl FnOnce() -> T + Send,
    interrupt: &mut dyn FnMut(),
) -> io::Result<T> {
    let (mut work, mut outcome) = (Some(work), None);
    lend_and_wait(pool, label, if_cancelled, &mut || outcome = work.take().map(catch), interrupt)?;
    match outcome {
        Some(Ok(value)) => Ok(value),
        Some(Err(payload)) => panic::resume_unwind(payload),
        None => Err(scheduler::fail_call().into()),
    }
}

/// This is a pointer because a reference would have to be valid until the pool's closure has returned, and the caller
/// may be gone by then.
struct BorrowedCall(*mut (dyn FnMut() + Send));

// SAFETY: it stands for a `&mut` to what is `Send`.
unsafe impl Send for BorrowedCall {}

/// `work` must not unwind.
#[track_caller]
fn lend_and_wait(
    pool: &'static ThreadPool,
    label: &'static str,
    if_cancelled: IfCancelled,
    work: &mut (dyn FnMut() + Send + '_),
    interrupt: &mut dyn FnMut(),
) -> io::Result<()> {
    // SAFETY: only the lifetime changes. The one use of the pointer is argued below.
    let borrowed = BorrowedCall(unsafe {
        mem::transmute::<*mut (dyn FnMut() + Send + '_), *mut (dyn FnMut() + Send)>(work)
    });
    let has_ended = Arc::new(WakeFlag::default());
    let flag = has_ended.clone();
    let borrowed_call = move || {
        let borrowed = borrowed;
        // SAFETY: a thread has taken the call, so the caller waits for the flag, and leaves `work` alone until then.
        unsafe { (*borrowed.0)() };
        flag.set();
    };
    let guard = AbortOnUnwind("a task could not wait for a call that borrows from it");
    // A pool that refuses the call has dropped it.
    let waited = pool.submit(Box::new(borrowed_call)).map(|ticket| {
        let (end, _hold) = (FlagSet::new(&has_ended, label), ClockHold::new());
        let is_withdrawn = false;
        wait_to_end(&mut CallEnd { end, pool, ticket, if_cancelled, interrupt, is_withdrawn });
    });
    mem::forget(guard);
    waited
}

/// The event of a call having ended, or having been taken out of the queue.
struct CallEnd<'a> {
    end: FlagSet<'a>,
    pool: &'static ThreadPool,
    ticket: Ticket,
    if_cancelled: IfCancelled,
    interrupt: &'a mut dyn FnMut(),
    is_withdrawn: bool,
}

impl Event for CallEnd<'_> {
    type Output = ();

    fn label(&self) -> &'static str {
        self.end.label()
    }

    fn attempt(&mut self) -> Option<()> {
        if self.is_withdrawn { Some(()) } else { self.end.attempt() }
    }

    fn enlist(&mut self, token: Token) {
        self.end.enlist(token);
    }

    fn delist(&mut self, reason: Reason) -> Option<()> {
        self.end.delist(reason)
    }
}

impl Stoppable for CallEnd<'_> {
    fn ask_to_stop(&mut self) {
        self.is_withdrawn =
            self.if_cancelled == IfCancelled::Fail && self.pool.withdraw(self.ticket).is_some();
        if !self.is_withdrawn {
            (self.interrupt)();
        }
    }
}
