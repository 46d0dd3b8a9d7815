//! One call on the ring, as an event that its task waits for.
//!
//! The kernel uses the caller's own memory, so the call must not outlive the caller's frame. Nothing can take a parked task's
//! frames away, so it is enough to stay parked. A cancellation or a timeout therefore only asks the kernel to stop, and the
//! task waits for the kernel's answer.

use std::{io, mem};

use super::descriptors::{
    LastCall, Line, Waiter, WaiterState, WaitingLine, WokenBy, with_descriptors,
};
use super::ring::{stop_ring_call, with_ring_calls};
use crate::panics::AbortOnUnwind;
use crate::scheduler::base::Ticket;
use crate::scheduler::cancel::GaveUp;
use crate::scheduler::task::{Reason, Token, with_task};
use crate::scheduler::wait::{Alarm, Event, Stoppable, go_on_waiting, wait_to_end};
use crate::sys::descriptor::AsRawFd;
use crate::sys::poller::LineKey;
use crate::sys::request::{Request, outcome};

impl WaitingLine<'_> {
    /// Whether a call could take the first place in this line, and keep it.
    #[inline]
    pub fn is_vacant(self) -> bool {
        with_descriptors(|it| it.find_line(self).is_none_or(|line| line.waiters.is_vacant()))
            == Some(true)
    }

    /// Has the kernel carry out `request`. In this same turn, the task must have found that there is a ring and that this line
    /// is vacant. If the call wins against a cancellation or the alarm, its result stands.
    ///
    /// It gives `None` if the ring has given the call back undone, as it does after a fork. The task is then still the first
    /// in line, and must see to it that those behind are woken.
    #[cfg_attr(not(debug_assertions), inline(always))]
    #[track_caller]
    pub fn call_on_ring(
        self,
        request: &mut Request<'_>,
        label: &'static str,
        alarm: Option<&mut Alarm>,
    ) -> Result<Option<io::Result<usize>>, GaveUp> {
        let key = with_descriptors(|it| it.find_or_add(self)).expect("only a task uses the ring");
        let completion = Completion { key, label };
        go_on_waiting(&mut RingCall { line: self, request, completion, in_kernel: None }, alarm)
    }
}

/// Only [`WaitingLine::call_on_ring`] makes one. It could not be an arm of a select, because its `delist` may park.
struct RingCall<'a, 'b> {
    line: WaitingLine<'a>,
    request: &'a mut Request<'b>,
    completion: Completion,
    /// Were the task to unwind from here, the kernel could write to memory that has been freed.
    in_kernel: Option<(Ticket, AbortOnUnwind)>,
}

#[inline]
fn with_line<T>(key: LineKey, work: impl FnOnce(&mut Line) -> T) -> T {
    with_descriptors(|descriptors| work(descriptors.line(key))).expect("only a task uses the ring")
}

impl Event for RingCall<'_, '_> {
    type Output = Option<io::Result<usize>>;

    #[inline]
    fn label(&self) -> &'static str {
        self.completion.label
    }

    #[inline]
    fn is_transfer(&self) -> bool {
        true
    }

    #[inline]
    fn attempt(&mut self) -> Option<Self::Output> {
        None
    }

    #[allow(unsafe_code)]
    #[inline]
    fn enlist(&mut self, token: Token) {
        let (key, fd) = (self.completion.key, self.line.descriptor.fd().as_raw_fd());
        let ticket = with_descriptors(|descriptors| {
            if descriptors.new_ring_calls.is_some() {
                descriptors.note_new_ring_call(key);
            }
            let line = descriptors.line(key);
            assert!(line.waiters.is_vacant(), "a line has one call on the ring, and that is first");
            line.last_call = LastCall::Nothing;
            line.waiters.push(Waiter { token, state: WaiterState::OnRing(None) })
        });
        let ticket = ticket.expect("only a task uses the ring");
        self.in_kernel = Some((ticket, AbortOnUnwind("a call on the ring was abandoned")));
        with_task(|_, task| task.ring_call.set(Some(key.tag())));
        with_ring_calls(|calls| {
            // SAFETY: `call_on_ring` borrows the descriptor and the request until it returns. Before that, `delist` has got
            // the call's result, or `in_kernel` has aborted the process. The result is this call's, because the line was vacant
            // and so no other call has its tag.
            calls.submit(|ring| unsafe { ring.queue(fd, self.request, key.tag()) })
        });
    }

    #[inline]
    fn delist(&mut self, reason: Reason) -> Option<Self::Output> {
        let result = self.completion.attempt().unwrap_or_else(|| self.completion.stop());
        let (ticket, guard) = self.in_kernel.take().expect("it has been enlisted");
        mem::forget(guard);
        with_task(|_, task| task.ring_call.set(None));
        with_ring_calls(|calls| calls.note_result_taken());
        let outcome = outcome(result);
        let is_given_back = outcome.is_none() && reason == Reason::EVENT;
        with_line(self.completion.key, |line| {
            line.waiters.remove(ticket);
            if !is_given_back && !line.waiters.is_empty() {
                line.last_call = LastCall::Took;
                line.wake_first(WokenBy::OtherTask);
            }
        });
        (outcome.is_some() || is_given_back).then_some(outcome)
    }
}

/// The event of the kernel's answer to the call that is first in a line.
struct Completion {
    key: LineKey,
    label: &'static str,
}

impl Completion {
    #[cold]
    fn stop(&mut self) -> i32 {
        self.ask_to_stop();
        wait_to_end(self)
    }
}

impl Event for Completion {
    type Output = i32;

    fn label(&self) -> &'static str {
        self.label
    }

    #[inline]
    fn attempt(&mut self) -> Option<i32> {
        with_line(self.key, |line| match line.waiters.first()?.state {
            WaiterState::OnRing(result) => result,
            _ => None,
        })
    }

    fn enlist(&mut self, token: Token) {
        with_line(self.key, |line| {
            line.waiters.first().expect("the call has a place").token = token
        });
    }

    fn delist(&mut self, _: Reason) -> Option<i32> {
        None
    }
}

impl Stoppable for Completion {
    fn ask_to_stop(&mut self) {
        stop_ring_call(self.key.tag());
    }
}
