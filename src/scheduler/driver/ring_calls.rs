//! Which tasks wait for which calls on the ring. A run without a ring has none.
//!
//! A call keeps its place here from when it is queued until its task has taken the result. Its tag on the ring
//! is the number of that place.

use std::cell::{Cell, RefCell};
use std::io;
use std::os::fd::RawFd;
use std::time::Duration;

use slab::Slab;

use crate::scheduler::task::tasks::Tasks;
use crate::scheduler::wait::token::Token;
use crate::sys::poller::Poller;
use crate::sys::request::Request;
use crate::sys::ring::Ring;

/// Names one call, until its result has been taken.
#[derive(Clone, Copy)]
pub(in crate::scheduler) struct CallKey(u32);

enum Call {
    /// The kernel may still use its memory.
    Pending(Token),
    /// A count, or an error number below zero.
    Done(i32),
}

#[derive(Default)]
struct State {
    ring: Option<Ring>,
    calls: Slab<Call>,
}

#[derive(Default)]
pub(in crate::scheduler) struct RingCalls {
    state: RefCell<State>,
    pending: Cell<usize>,
}

impl RingCalls {
    pub fn open(&self, poller: &Poller) -> io::Result<()> {
        Ring::new(poller).map(|ring| self.state.borrow_mut().ring = Some(ring))
    }

    /// Lets `work` use the ring, if there is one. A forked child gives up its parent's here: each pending call
    /// ends as if interrupted, and is made again without the ring.
    #[inline(always)]
    fn with_ring<T>(
        &self,
        tasks: &Tasks,
        work: impl FnOnce(&mut Ring, &mut Slab<Call>) -> T,
    ) -> Option<T> {
        let State { ring, calls } = &mut *self.state.borrow_mut();
        if ring.take_if(|ring| ring.is_inherited()).is_some() {
            calls.iter_mut().for_each(|(_, call)| self.complete(call, -libc::EINTR, tasks));
        }
        Some(work(ring.as_mut()?, calls))
    }

    #[inline(always)]
    fn complete(&self, call: &mut Call, result: i32, tasks: &Tasks) {
        if let Call::Pending(token) = *call {
            *call = Call::Done(result);
            self.pending.update(|pending| pending - 1);
            tasks.claim(token);
        }
    }

    #[inline]
    fn run(
        &self,
        ring: &mut Ring,
        calls: &mut Slab<Call>,
        limit: Option<Duration>,
        tasks: &Tasks,
    ) -> bool {
        ring.run(limit, |tag, result| self.complete(&mut calls[tag as usize], result, tasks))
    }

    #[inline]
    pub fn is_on(&self, tasks: &Tasks) -> bool {
        self.with_ring(tasks, |_, _| ()).is_some()
    }

    /// How many calls the kernel has yet to complete.
    #[inline(always)]
    pub fn calls(&self) -> usize {
        self.pending.get()
    }

    /// Whether a call that is queued now would share its system call with others: some are queued already, or
    /// other tasks have got their results and are yet to run.
    #[inline]
    pub fn has_batch(&self, tasks: &Tasks) -> bool {
        self.with_ring(tasks, |ring, calls| calls.len() > self.calls() || ring.has_queued())
            == Some(true)
    }

    /// Queues a call, whose completion will claim `token`. `None` if there is no ring.
    ///
    /// # Safety
    ///
    /// Until [`RingCalls::take_result`] gives a result, `fd` stays open and the memory of `request` borrowed.
    #[allow(unsafe_code)]
    #[inline]
    pub(super) unsafe fn queue(
        &self,
        fd: RawFd,
        request: Request<'_>,
        token: Token,
        tasks: &Tasks,
    ) -> Option<CallKey> {
        self.with_ring(tasks, |ring, calls| {
            // The ring would submit a full queue by itself, but leave the results unread. After a fork, the
            // child would then make those calls again.
            if ring.is_full() {
                self.run(ring, calls, Some(Duration::ZERO), tasks);
            }
            let tag = calls.insert(Call::Pending(token)) as u32;
            self.pending.update(|pending| pending + 1);
            // SAFETY: there is a result only once the ring has given this tag back, or is another process's.
            unsafe { ring.queue(fd, request, tag) };
            CallKey(tag)
        })
    }

    /// Asks the kernel to end a call. It does so at once, so that the call takes nothing that comes later. The
    /// call may succeed all the same.
    #[cold]
    pub fn cancel(&self, key: CallKey, tasks: &Tasks) {
        self.with_ring(tasks, |ring, calls| {
            if let Call::Pending(_) = calls[key.0 as usize] {
                ring.cancel(key.0);
                self.run(ring, calls, Some(Duration::ZERO), tasks);
            }
        });
    }

    /// Makes the call's completion claim `token` in place of the last one.
    pub(super) fn wake_with(&self, key: CallKey, token: Token, tasks: &Tasks) {
        match &mut self.state.borrow_mut().calls[key.0 as usize] {
            Call::Pending(old) => *old = token,
            Call::Done(_) => drop(tasks.claim(token)),
        }
    }

    #[inline]
    pub(super) fn take_result(&self, key: CallKey) -> Option<i32> {
        let calls = &mut self.state.borrow_mut().calls;
        let Call::Done(result) = calls[key.0 as usize] else { return None };
        calls.remove(key.0 as usize);
        Some(result)
    }

    /// Submits what is queued, and wakes those whose calls have completed, without waiting.
    #[inline]
    pub fn poll(&self, tasks: &Tasks) {
        if self.calls() > 0 {
            self.wait(Some(Duration::ZERO), tasks);
        }
    }

    /// As [`RingCalls::poll`], but it waits at most `limit`. Returns whether the poller may have events.
    #[inline(never)]
    pub fn wait(&self, limit: Option<Duration>, tasks: &Tasks) -> bool {
        self.with_ring(tasks, |ring, calls| self.run(ring, calls, limit, tasks)).unwrap_or(true)
    }

    /// Frees the capacity that has been unused since a peak.
    pub fn shrink(&self) {
        let calls = &mut self.state.borrow_mut().calls;
        if calls.len() < calls.capacity() / 4 {
            calls.shrink_to_fit();
        }
    }
}
