//! One call on the ring, from the point of view of its task.
//!
//! The kernel uses the caller's own memory, so the call must not outlive the caller's frame. Nothing can take a
//! parked task's frames away. What remains is to stay parked: a cancel or a timeout only asks the kernel to
//! stop, and [`fly`] waits for its answer.

use std::io;

use super::descriptors::LineKey;
use super::line::{LastCall, Leader};
use crate::panics::abort;
use crate::scheduler::task::record::Task;
use crate::scheduler::time::alarm::Alarm;
use crate::scheduler::wait::{self, Event, GaveUp, Reason, Stoppable, Token};
use crate::scheduler::{Scheduler, current};
use crate::sys::descriptor::{AsRawFd, BorrowedFd};
use crate::sys::request::{Request, outcome};

/// Whether a call that could be made at once would cost less on the ring.
#[inline(always)]
pub(crate) fn has_batch() -> bool {
    with_task(|it, _| it.ring.has_batch())
}

#[inline(always)]
fn with_task<T>(work: impl FnOnce(&Scheduler, &Task) -> T) -> T {
    current::with_task(work).expect("only a task uses the ring")
}

pub(crate) struct Landing {
    /// How many bytes were moved. `None` if the call has done nothing, and should now be made directly.
    pub result: Option<io::Result<usize>>,
    /// Whether the line has waiters. The task must then see to it that the first is woken.
    pub others_wait: bool,
}

/// Has the kernel make a call, as the leader of `line`. The task must just have found that vacant, and
/// the ring on. If the call wins against a cancel or the alarm, its result stands.
#[cfg_attr(not(debug_assertions), inline(always))]
#[track_caller]
pub(crate) fn fly(
    line: LineKey,
    fd: BorrowedFd<'_>,
    request: Request<'_>,
    label: &'static str,
    alarm: &mut Option<Alarm>,
) -> Result<Landing, GaveUp> {
    let moves_bytes = !matches!(request, Request::Ready(_));
    let mut flight = Flight { line, fd, request, label, moves_bytes, in_kernel: None };
    wait::go_on_waiting(&mut flight, alarm.as_mut())
}

/// It is never an arm of a select, because its `delist` may park.
struct Flight<'a> {
    line: LineKey,
    fd: BorrowedFd<'a>,
    request: Request<'a>,
    label: &'static str,
    moves_bytes: bool,
    in_kernel: Option<MustLand>,
}

/// Were a flight to unwind, the kernel could write to memory that has been freed.
struct MustLand;

impl Drop for MustLand {
    fn drop(&mut self) {
        abort("a call on the ring was abandoned");
    }
}

impl Event for Flight<'_> {
    type Output = Landing;

    #[inline(always)]
    fn label(&self) -> &'static str {
        self.label
    }

    #[inline(always)]
    fn is_transfer(&self) -> bool {
        true
    }

    #[inline(always)]
    fn attempt(&mut self) -> Option<Landing> {
        None
    }

    #[allow(unsafe_code)]
    #[inline(always)]
    fn enlist(&mut self, _: Token) {
        self.in_kernel = Some(MustLand);
        with_task(
            #[inline(always)]
            |Scheduler { descriptors, ring, tasks, .. }, task| {
                descriptors.lead(self.line, Leader::OnRing);
                ring.queue(
                    task,
                    tasks,
                    #[inline(always)]
                    // SAFETY: `fly` borrows both until it returns. Before that, `delist` takes the result, or
                    // `MustLand` aborts.
                    |ring, tag| unsafe { ring.queue(self.fd.as_raw_fd(), &mut self.request, tag) },
                );
            },
        );
    }

    #[inline(always)]
    fn delist(&mut self, reason: Reason) -> Option<Landing> {
        let result = take_result().unwrap_or_else(|| stop(self.label));
        std::mem::forget(self.in_kernel.take());
        let result = outcome(result).filter(|result| self.moves_bytes || result.is_err());
        let others_wait = with_task(
            #[inline(always)]
            |it, _| it.descriptors.stop_leading(self.line),
        );
        if result.is_some() || reason == Reason::EVENT {
            return Some(Landing { result, others_wait });
        }
        let line = self.line;
        if others_wait {
            with_task(|it, _| it.descriptors.wake_next(line, LastCall::Took, &it.tasks));
        }
        None
    }
}

#[inline(always)]
fn take_result() -> Option<i32> {
    with_task(
        #[inline(always)]
        |it, task| it.ring.take_result(task),
    )
}

#[cold]
fn stop(label: &'static str) -> i32 {
    with_task(|it, task| it.ring.cancel(task, &it.tasks));
    wait::wait_to_end(&mut Completion { label })
}

/// The kernel's answer to the task's call.
struct Completion {
    label: &'static str,
}

impl Event for Completion {
    type Output = i32;

    fn label(&self) -> &'static str {
        self.label
    }

    fn attempt(&mut self) -> Option<i32> {
        take_result()
    }

    /// A completion ends whatever wait its task is in.
    fn enlist(&mut self, _: Token) {}

    fn delist(&mut self, _: Reason) -> Option<i32> {
        None
    }
}

impl Stoppable for Completion {
    /// Cancelling a task asks the kernel already.
    fn ask_to_stop(&mut self) {}
}
