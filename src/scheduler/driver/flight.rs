//! One call on the ring, from the point of view of its task.
//!
//! The kernel uses the caller's own memory, so the call must not outlive the caller's frame. Nothing can take a
//! parked task's frames away. What remains is to stay parked: a cancel or a timeout only asks the kernel to
//! stop, and [`Flight::land`] waits for its answer.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use super::WaitingLine;
use super::descriptors::LineKey;
use super::ring_calls::CallKey;
use crate::panics::abort;
use crate::scheduler::task::record::Task;
use crate::scheduler::wait::{self, Event, Reason, Stoppable, Token};
use crate::scheduler::{Scheduler, current};
use crate::sys::request::Request;

/// Whether the caller is a task of a run that has a ring.
#[inline(always)]
pub(crate) fn has_ring() -> bool {
    cfg!(feature = "io-uring") && current::with_task(|it, _| it.ring.is_on(&it.tasks)) == Some(true)
}

/// Whether a call that could be made at once would cost less on the ring.
#[inline]
pub(crate) fn has_batch() -> bool {
    current::with_task(|it, _| it.ring.has_batch(&it.tasks)) == Some(true)
}

#[inline(always)]
fn with_task<T>(work: impl FnOnce(&Scheduler, &Task) -> T) -> T {
    current::with_task(work).expect("only a task has a token")
}

/// A call that the kernel may be working on. It heads its descriptor's line meanwhile.
pub(crate) struct Flight {
    call: CallKey,
    line: LineKey,
}

/// Only [`Flight::land`] may end it, or the kernel could write to memory that has been freed.
impl Drop for Flight {
    fn drop(&mut self) {
        abort("a call on the ring was abandoned");
    }
}

pub(crate) struct Landing {
    /// `None` if the call has done nothing, and could be made again.
    pub result: Option<io::Result<u32>>,
    /// Whether the line has waiters. The task must then see to it that the first is woken.
    pub others_wait: bool,
}

impl Flight {
    /// Queues a call, whose completion will claim `token`. `None` if others are in `line`, or there is no ring.
    ///
    /// # Safety
    ///
    /// The same task calls [`Flight::land`] before it closes `fd` or uses the memory of `request`.
    #[allow(unsafe_code)]
    #[inline(always)]
    pub unsafe fn begin(
        line: WaitingLine<'_>,
        fd: BorrowedFd<'_>,
        request: Request<'_>,
        token: Token,
    ) -> Option<Flight> {
        with_task(
            #[inline(always)]
            |Scheduler { descriptors, ring, tasks, .. }, task| {
                let line = descriptors.lead(line.descriptor, line.direction)?;
                // SAFETY: the caller's promise, as `land` returns only with the result.
                let Some(call) = (unsafe { ring.queue(fd.as_raw_fd(), request, token, tasks) })
                else {
                    descriptors.stop_leading(line);
                    return None;
                };
                task.ring_call.set(Some(call));
                Some(Flight { call, line })
            },
        )
    }

    /// Ends the call. If it has no result yet, it is stopped first, which may park the task.
    #[inline(always)]
    pub fn land(self, label: &'static str) -> Landing {
        let Flight { call, line } = self;
        let result =
            with_task(|it, _| it.ring.take_result(call)).unwrap_or_else(|| stop(call, label));
        std::mem::forget(self);
        let result = match -result {
            libc::ECANCELED | libc::EINTR | libc::EAGAIN => None,
            error @ 1.. => Some(Err(io::Error::from_raw_os_error(error))),
            _ => Some(Ok(result as u32)),
        };
        with_task(|it, task| {
            task.ring_call.set(None);
            Landing { result, others_wait: it.descriptors.stop_leading(line) }
        })
    }
}

#[cold]
fn stop(call: CallKey, label: &'static str) -> i32 {
    with_task(|it, _| it.ring.cancel(call, &it.tasks));
    wait::wait_to_end(&mut Stopping { call, label })
}

/// The completion of a call that the kernel has been asked to stop.
struct Stopping {
    call: CallKey,
    label: &'static str,
}

impl Event for Stopping {
    type Output = i32;

    fn label(&self) -> &'static str {
        self.label
    }

    fn attempt(&mut self) -> Option<i32> {
        with_task(|it, _| it.ring.take_result(self.call))
    }

    fn enlist(&mut self, token: Token) {
        with_task(|it, _| it.ring.wake_with(self.call, token, &it.tasks));
    }

    fn delist(&mut self, _: Reason) -> Option<i32> {
        None
    }
}

impl Stoppable for Stopping {
    /// It has been asked already.
    fn ask_to_stop(&mut self) {}
}
