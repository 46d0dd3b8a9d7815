//! A run's io_uring, and the calls that tasks have on it. Most runs have none.
//!
//! A call holds the first place in its descriptor's line, so a line has at most one. The call's tag on the ring is that
//! line's key, and its result is left in that place. `ring_call.rs` has the task's side.

use std::cell::{Cell, RefCell};
use std::io;
use std::time::Duration;

use super::descriptors::{Descriptors, Entry, Line, WaiterState, with_descriptors};
use crate::scheduler::base::current::{self, Current};
use crate::scheduler::task::{claim, in_task, with_tasks};
use crate::sys::descriptor::BorrowedFd;
use crate::sys::fork;
use crate::sys::poller::{LineKey, Poller};
use crate::sys::request::{INTERRUPTED, Request, outcome};
use crate::sys::ring::Ring;

thread_local! {
    static RING_CALLS: Current<RingCalls> = const { Current::none() };
}

#[derive(Default)]
pub(super) struct RingCalls {
    /// While there is a ring, the count of forks when it was made.
    forks_then: Cell<Option<u32>>,
    /// How many calls the kernel has yet to complete.
    pending: Cell<usize>,
    /// How many results their tasks have yet to take.
    completed: Cell<usize>,
    ring: RefCell<Option<Ring>>,
}

/// Calls `work` if this thread is inside a run. It must call no user code.
#[inline]
pub(super) fn with_ring_calls<T>(work: impl FnOnce(&RingCalls) -> T) -> Option<T> {
    current::with(&RING_CALLS, work)
}

/// Whether the caller is a task in a run that has a ring.
#[inline]
pub fn has_ring() -> bool {
    cfg!(feature = "io-uring") && with_ring_calls(RingCalls::is_on) == Some(true) && in_task()
}

/// Whether a call that is queued now would share its system call with others: other tasks have got their results and are
/// yet to run, or some calls are queued already.
#[inline]
pub fn has_ring_batch() -> bool {
    let has_queued =
        |calls: &RingCalls| calls.ring.borrow_mut().as_mut().is_some_and(Ring::has_queued);
    with_ring_calls(|calls| calls.completed.get() > 0 || has_queued(calls)) == Some(true)
}

/// Asks the kernel to end the call with this tag, if it is still pending. The request goes out at once, so that the call takes
/// nothing that comes later. The call may succeed all the same.
pub fn stop_ring_call(tag: u32) {
    if with_descriptors(|it| it.line(LineKey::from_tag(tag)).has_pending_call()) != Some(true) {
        return;
    }
    with_ring_calls(|calls| {
        calls.with_ring(|ring| {
            calls.make_room(ring);
            ring.cancel(tag);
            calls.drain(ring);
        })
    });
}

impl RingCalls {
    pub fn set_current(this: Option<&'static RingCalls>) {
        current::set(&RING_CALLS, this);
    }

    pub fn open(&self, poller: &Poller) -> io::Result<()> {
        self.ring.replace(Some(Ring::new(poller)?));
        self.forks_then.set(Some(fork::count()));
        Ok(())
    }

    pub fn close(&self) {
        let is_ours = self.forks_then.take().is_some_and(|forks| forks == fork::count());
        if let Some(ring) = self.ring.take().filter(|_| is_ours) {
            ring.close();
        }
    }

    /// Whether there is a ring. A forked child gives up its parent's here.
    #[inline]
    pub fn is_on(&self) -> bool {
        let Some(forks_then) = self.forks_then.get() else { return false };
        let is_ours = forks_then == fork::count();
        if !is_ours {
            self.give_up();
        }
        is_ours
    }

    /// Each pending call ends as if it had been interrupted, and its task makes it again without the ring.
    #[cold]
    fn give_up(&self) {
        self.close();
        with_descriptors(|descriptors| {
            for line in descriptors.entries.iter_mut().flat_map(Entry::lines) {
                if line.has_pending_call() {
                    self.complete(line, INTERRUPTED);
                }
            }
        });
    }

    fn with_ring<T>(&self, work: impl FnOnce(&mut Ring) -> T) -> Option<T> {
        if self.is_on() { self.ring.borrow_mut().as_mut().map(work) } else { None }
    }

    /// Leaves the result in the call's place in line, and wakes its task.
    #[inline(always)]
    fn complete(&self, line: &mut Line, result: i32) {
        let call = line.waiters.first().filter(|call| call.state == WaiterState::OnRing(None));
        let call = call.expect("a call keeps its place until it has its result");
        call.state = WaiterState::OnRing(Some(result));
        self.pending.update(|pending| pending - 1);
        self.completed.update(|completed| completed + 1);
        claim(call.token);
    }

    /// As [`Ring::run`].
    fn run(&self, ring: &mut Ring, limit: Option<Duration>) -> bool {
        let run = |descriptors: &mut Descriptors| {
            ring.run(limit, |tag, result| {
                self.complete(descriptors.line(LineKey::from_tag(tag)), result)
            })
        };
        with_descriptors(run) == Some(true)
    }

    /// Submits what is queued, and takes every result that there is.
    fn drain(&self, ring: &mut Ring) {
        while self.run(ring, Some(Duration::ZERO)) {}
    }

    /// Makes room in the ring's queue for one more call.
    #[inline]
    fn make_room(&self, ring: &mut Ring) {
        while ring.is_full() {
            self.run(ring, Some(Duration::ZERO));
        }
    }

    /// How many calls the kernel has yet to complete.
    #[inline]
    pub fn calls(&self) -> usize {
        self.pending.get()
    }

    /// Has `queue` put one call on the ring. There must be a ring, by [`has_ring`] in this same turn.
    #[inline]
    pub fn submit(&self, queue: impl FnOnce(&mut Ring)) {
        let ring = &mut *self.ring.borrow_mut();
        let ring = ring.as_mut().expect("the caller has checked that there is a ring");
        self.make_room(ring);
        self.pending.update(|pending| pending + 1);
        queue(ring);
    }

    /// As [`Ring::make_now`]. There must be a ring.
    pub fn make_now(
        &self,
        calls: &mut [(BorrowedFd<'_>, Request<'_>)],
    ) -> impl Iterator<Item = io::Result<usize>> + use<> {
        let ring = &mut *self.ring.borrow_mut();
        let ring = ring.as_mut().expect("the caller has checked that there is a ring");
        let results = with_descriptors(|descriptors| {
            ring.make_now(calls, |tag, result| {
                self.complete(descriptors.line(LineKey::from_tag(tag)), result)
            })
        });
        let results = results.expect("only a dispatcher uses the ring").into_iter();
        results.map(|result| outcome(result).unwrap_or(Err(io::ErrorKind::WouldBlock.into())))
    }

    #[inline]
    pub fn note_result_taken(&self) {
        self.completed.update(|completed| completed - 1);
    }

    /// Submits what is queued, and wakes all whose calls have completed, without waiting.
    #[inline]
    pub fn poll(&self) {
        if self.calls() > 0 {
            self.with_ring(|ring| self.drain(ring));
        }
    }

    /// Submits what is queued, and waits at most `limit` for results. Returns whether the poller may have events.
    ///
    /// It takes only the twenty results or so that one system call gives, so their tasks run while the sockets are still in
    /// the cache. That is for the benchmark row `serve-1500` on the ring. [`RingCalls::poll`] takes the rest.
    pub fn wait(&self, limit: Option<Duration>) -> bool {
        let wait = |ring: &mut Ring| {
            if limit != Some(Duration::ZERO) {
                self.make_room(ring);
                ring.watch_poller();
            }
            // Making room may have woken a task.
            let is_any_ready = with_tasks(|tasks| tasks.is_any_ready()) == Some(true);
            self.run(ring, if is_any_ready { Some(Duration::ZERO) } else { limit });
            !ring.is_watching_poller()
        };
        self.with_ring(wait).unwrap_or(true)
    }
}
