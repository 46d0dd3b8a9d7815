//! The tasks' calls on the ring. A run without a ring has none.
//!
//! A task has at most one, and waits for nothing else until it has the result. So the call's state lies in the
//! task's record, and its tag on the ring is the task's slot.

use std::cell::{Cell, RefCell};
use std::io;
use std::time::Duration;

use crate::scheduler::task::identity::Slot;
use crate::scheduler::task::record::Task;
use crate::scheduler::task::tasks::Tasks;
use crate::sys::fork;
use crate::sys::poller::Poller;
use crate::sys::request::INTERRUPTED;
use crate::sys::ring::Ring;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(in crate::scheduler) enum RingCall {
    #[default]
    None,
    /// The kernel may still use its memory.
    Pending,
    /// A count, or an error number below zero.
    Done(i32),
}

#[derive(Default)]
pub(in crate::scheduler) struct RingCalls {
    /// While there is a ring, the count of forks when it was made.
    forks_then: Cell<Option<u32>>,
    pending: Cell<usize>,
    /// How many results their tasks have yet to take.
    done: Cell<usize>,
    ring: RefCell<Option<Ring>>,
}

impl RingCalls {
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
    #[inline(always)]
    pub fn is_on(&self, tasks: &Tasks) -> bool {
        let Some(forks_then) = self.forks_then.get().filter(|_| cfg!(feature = "io-uring")) else {
            return false;
        };
        let is_ours = forks_then == fork::count();
        if !is_ours {
            self.give_up(tasks);
        }
        is_ours
    }

    /// Each pending call ends as if interrupted, and is made again without the ring.
    #[cold]
    fn give_up(&self, tasks: &Tasks) {
        self.close();
        for task in tasks.table().oldest_first() {
            if task.ring_call.get() == RingCall::Pending {
                self.complete(task.slot(), INTERRUPTED, tasks);
            }
        }
    }

    #[inline(always)]
    fn with_ring<T>(&self, tasks: &Tasks, work: impl FnOnce(&mut Ring) -> T) -> Option<T> {
        if self.is_on(tasks) { self.ring.borrow_mut().as_mut().map(work) } else { None }
    }

    #[inline(always)]
    fn complete(&self, slot: Slot, result: i32, tasks: &Tasks) {
        let task = tasks.table().living(slot);
        task.ring_call.set(RingCall::Done(result));
        self.pending.update(|pending| pending - 1);
        self.done.update(|done| done + 1);
        tasks.wake(task);
    }

    /// Makes one system call, which may leave some results for the next.
    #[inline(never)]
    fn run(&self, ring: &mut Ring, limit: Option<Duration>, tasks: &Tasks) {
        ring.run(limit, |tag, result| self.complete(Slot::new(tag as usize), result, tasks));
    }

    /// Submits what is queued, and takes every result that there is.
    fn drain(&self, ring: &mut Ring, tasks: &Tasks) {
        self.run(ring, Some(Duration::ZERO), tasks);
        while ring.may_have_more() {
            self.run(ring, Some(Duration::ZERO), tasks);
        }
    }

    /// Makes room in the queue for one more call.
    #[inline(always)]
    fn make_room(&self, ring: &mut Ring, tasks: &Tasks) {
        while ring.is_full() {
            self.run(ring, Some(Duration::ZERO), tasks);
        }
    }

    /// How many calls the kernel has yet to complete.
    #[inline(always)]
    pub fn calls(&self) -> usize {
        self.pending.get()
    }

    /// Whether a call that is queued now would share its system call with others: other tasks have got their
    /// results and are yet to run, or some calls are queued already.
    #[inline(always)]
    pub fn has_batch(&self) -> bool {
        self.done.get() > 0 || self.ring.borrow_mut().as_mut().is_some_and(Ring::has_queued)
    }

    /// Has `queue` put one call of `task` on the ring, with the tag that it is given. The completion will end the wait
    /// that the task is then in. There must be a ring, by [`RingCalls::is_on`] in this same turn.
    ///
    /// [`RingCalls::take_result`] gives a result only once the ring has given that tag back, or is another process's.
    /// Until then the task must queue no other call.
    #[inline(always)]
    pub(super) fn queue(&self, task: &Task, tasks: &Tasks, queue: impl FnOnce(&mut Ring, u32)) {
        let ring = &mut *self.ring.borrow_mut();
        let ring = ring.as_mut().expect("the caller has checked that there is a ring");
        self.make_room(ring, tasks);
        task.ring_call.set(RingCall::Pending);
        self.pending.update(|pending| pending + 1);
        queue(ring, task.slot().index() as u32);
    }

    /// Asks the kernel to end the task's call, if it has one. It does so at once, so that the call takes nothing
    /// that comes later. The call may succeed all the same.
    #[inline]
    pub fn cancel(&self, task: &Task, tasks: &Tasks) {
        if task.ring_call.get() == RingCall::Pending {
            self.with_ring(tasks, |ring| {
                self.make_room(ring, tasks);
                ring.cancel(task.slot().index() as u32);
                self.drain(ring, tasks);
            });
        }
    }

    #[inline(always)]
    pub(super) fn take_result(&self, task: &Task) -> Option<i32> {
        let RingCall::Done(result) = task.ring_call.get() else { return None };
        task.ring_call.set(RingCall::None);
        self.done.update(|done| done - 1);
        Some(result)
    }

    /// Submits what is queued, and wakes all whose calls have completed, without waiting.
    #[inline]
    pub fn poll(&self, tasks: &Tasks) {
        if self.calls() > 0 {
            self.with_ring(tasks, |ring| self.drain(ring, tasks));
        }
    }

    /// Submits what is queued, and waits at most `limit` for results. Returns whether the poller may have events.
    ///
    /// From Linux 6.13 that completes only twenty calls or so. Their tasks then run while the sockets and the buffers are still in
    /// the cache.
    pub fn wait(&self, limit: Option<Duration>, tasks: &Tasks) -> bool {
        let wait = |ring: &mut Ring| {
            if limit != Some(Duration::ZERO) {
                self.make_room(ring, tasks);
                ring.watch_poller();
            }
            // Making room may have woken a task.
            self.run(ring, if tasks.ready() > 0 { Some(Duration::ZERO) } else { limit }, tasks);
            !ring.is_watching_poller()
        };
        self.with_ring(tasks, wait).unwrap_or(true)
    }

    /// Whether the last wait may have left results behind.
    pub fn may_have_more(&self) -> bool {
        self.ring.borrow().as_ref().is_some_and(Ring::may_have_more)
    }
}
