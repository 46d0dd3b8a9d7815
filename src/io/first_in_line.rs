//! The short way for the usual call on a socket: one that finds nobody in line, and waits at most once.
//!
//! Such a call *leads* its line while it waits, on the poller or on the ring. In any other case it goes on as an
//! [`Operation`]. The short way exists for speed: the kernel's work empties the processor's caches, so each line of
//! code between two system calls is dear.

use std::io;
use std::time::Duration;

use super::operation::{Call, Effect, Kind, Operation};
use crate::scheduler::driver::{self, Landing, LastCall, Vacancy, WaitingLine, WokenBy};
use crate::scheduler::time::alarm::Alarm;
use crate::scheduler::wait::{self, SYSTEM_CALL};
use crate::sys::descriptor::{AsFd, BorrowedFd, Direction};
use crate::sys::pollable::Pollable;
use crate::sys::request::Request;
use crate::sys::socket;

/// A transfer of this much suggests that more will follow.
pub(super) const BULK: usize = 16 << 10;

/// A call that takes data or room, and that the ring can make or wait for.
pub(crate) trait SocketCall<T>: Call<T> {
    /// Only a read may wait in edge mode.
    const IS_READ: bool = false;

    fn direction(&self) -> Direction;

    /// Whether to begin with the wait, and not with a try.
    fn skips_try(&self, is_on_ring: bool) -> bool;

    /// Whether it is a read that may not have taken all there was.
    #[inline(always)]
    fn may_have_left_data(&self, _: &io::Result<Self::Output>) -> bool {
        false
    }

    fn request(&mut self) -> Request<'_>;

    /// The output of a request that has moved so many bytes.
    fn output(count: usize) -> Self::Output;
}

/// Makes `call` as a blocking socket would, and waits for no longer than `limit`.
///
/// A debug build does not share stack slots, so inlining there would cost each parked task another page.
#[cfg_attr(not(debug_assertions), inline(always))]
#[track_caller]
pub(super) fn perform<T: AsFd, C: SocketCall<T>>(
    socket: &Pollable<T>,
    kind: &'static Kind,
    mut call: C,
    limit: Option<Duration>,
) -> io::Result<C::Output> {
    wait::checkpoint(SYSTEM_CALL)?;
    let direction = call.direction();
    let line = WaitingLine { descriptor: socket.registrations(), direction };
    let (vacancy, is_on_ring) = line.vacancy();
    if let Vacancy::Taken = vacancy {
        return go_on(socket, kind, call, limit.map(Alarm::after), None);
    }
    let is_wait_cheap = is_on_ring || matches!(vacancy, Vacancy::Prepared(_));
    if !(call.skips_try(is_on_ring) && is_wait_cheap && wait::can_park())
        && let Some(result) = call.try_on(socket.get())
    {
        return result;
    }

    let (label, mut alarm) = (kind.labels[direction as usize], limit.map(Alarm::after));
    let Some(key) = line.prepare(vacancy, is_on_ring, C::IS_READ) else {
        return go_on(socket, kind, call, alarm, None);
    };
    let woken = if is_on_ring {
        let fd = socket.registrations().fd();
        let Landing { result, others_wait } =
            driver::fly(key, fd, call.request(), label, &mut alarm)?;
        if let Some(result) = result {
            if others_wait {
                line.wake_next(LastCall::Took);
            }
            return result.map(C::output);
        }
        (WokenBy::OtherTask, others_wait)
    } else {
        let others_wait = driver::lead(key, label, &mut alarm)?;
        if !others_wait && let Some(result) = call.try_on(socket.get()) {
            // Another reader may be about to skip its try, on a guess that it made before this read.
            if call.may_have_left_data(&result) {
                driver::note_undrained(key);
            }
            return result;
        }
        (WokenBy::Poller, others_wait)
    };
    go_on(socket, kind, call, alarm, Some(woken))
}

/// The long way. If the call has led its line, `woken` says by whom it was woken, and whether others wait.
#[cold]
#[inline(never)]
#[track_caller]
fn go_on<T: AsFd, C: SocketCall<T>>(
    socket: &Pollable<T>,
    kind: &'static Kind,
    call: C,
    mut alarm: Option<Alarm>,
    woken: Option<(WokenBy, bool)>,
) -> io::Result<C::Output> {
    let mut operation = Operation::new(socket, kind, call.direction(), Effect::Takes, call);
    if let Some((by, others_wait)) = woken {
        operation.stay_first(by, others_wait);
    }
    wait::go_on_waiting(&mut operation, alarm.as_mut())?
}

pub(super) struct Receive<'a> {
    pub fd: BorrowedFd<'a>,
    pub buffer: &'a mut [u8],
    /// Whether the last read probably took all there was.
    pub seems_drained: bool,
}

impl<T> Call<T> for Receive<'_> {
    type Output = usize;

    #[inline(always)]
    fn make(&mut self, _: &T) -> io::Result<usize> {
        socket::receive(self.fd, self.buffer)
    }
}

impl<T> SocketCall<T> for Receive<'_> {
    const IS_READ: bool = true;

    #[inline(always)]
    fn direction(&self) -> Direction {
        Direction::Read
    }

    #[inline(always)]
    fn skips_try(&self, _: bool) -> bool {
        self.seems_drained
    }

    #[inline(always)]
    fn may_have_left_data(&self, result: &io::Result<usize>) -> bool {
        !result.as_ref().is_ok_and(|&count| count < self.buffer.len())
    }

    #[inline(always)]
    fn request(&mut self) -> Request<'_> {
        Request::Receive(self.buffer)
    }

    #[inline(always)]
    fn output(count: usize) -> usize {
        count
    }
}

pub(super) struct Send<'a> {
    pub fd: BorrowedFd<'a>,
    pub bytes: &'a [u8],
}

impl<T> Call<T> for Send<'_> {
    type Output = usize;

    #[inline(always)]
    fn make(&mut self, _: &T) -> io::Result<usize> {
        socket::send(self.fd, self.bytes)
    }
}

impl<T> SocketCall<T> for Send<'_> {
    #[inline(always)]
    fn direction(&self) -> Direction {
        Direction::Write
    }

    /// Beside the copying of a large write, the system call that a batch saves is nothing.
    #[inline(always)]
    fn skips_try(&self, is_on_ring: bool) -> bool {
        is_on_ring && self.bytes.len() < BULK && driver::has_batch()
    }

    #[inline(always)]
    fn request(&mut self) -> Request<'_> {
        Request::Send(self.bytes)
    }

    #[inline(always)]
    fn output(count: usize) -> usize {
        count
    }
}

/// An accept, or the end of a connect. The ring only waits for these. Its own accept wakes one waiter, so
/// cancelling that one would leave a client unseen by the rest.
pub(crate) struct Handshake<F>(pub Direction, pub F);

impl<T, F: Call<T>> Call<T> for Handshake<F> {
    type Output = F::Output;

    fn make(&mut self, socket: &T) -> io::Result<F::Output> {
        self.1.make(socket)
    }
}

impl<T, F: Call<T>> SocketCall<T> for Handshake<F> {
    fn direction(&self) -> Direction {
        self.0
    }

    fn skips_try(&self, _: bool) -> bool {
        false
    }

    fn request(&mut self) -> Request<'_> {
        Request::Ready(self.0)
    }

    fn output(_: usize) -> F::Output {
        unreachable!("waiting until a socket is ready moves no bytes")
    }
}
