//! Socket calls that can go through the ring.
//!
//! Such a call is an [`Operation`] that, where it would first park, is handed to the kernel instead. If others
//! are in line, or the kernel hands it back undone, it goes on as any other.

#![allow(unsafe_code)]

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use super::operation::{Call, Operation};
use crate::scheduler::driver::{Flight, Landing, LastCall};
use crate::scheduler::wait::{self, Event, Reason, Token, wait_within};
use crate::sys::descriptor::Direction;
use crate::sys::request::Request;
use crate::sys::socket;

/// # Safety
///
/// The memory that a request borrows lies outside `self`. The kernel writes to it while `self` is borrowed.
pub(crate) unsafe trait RingCall<T>: Call<T> {
    fn request(&mut self) -> Request<'_>;

    /// Makes sense of the kernel's answer to the request. `None` if the call should now be tried directly.
    fn finish(&mut self, count: u32) -> Option<Self::Output>;
}

/// Waits for `operation`, for no longer than `limit`. If it `skips_first_try`, it goes straight to the ring.
#[inline(always)]
#[track_caller]
pub(super) fn perform<T: AsFd, C: RingCall<T>>(
    operation: Operation<'_, T, C>,
    skips_first_try: bool,
    limit: Option<Duration>,
) -> io::Result<C::Output> {
    let skips_try = skips_first_try && wait::can_park() && operation.line().is_empty();
    wait_within(&mut OnRing { operation, skips_try, has_flown: false, flight: None }, limit)?
}

/// It is never an arm of a select, because its `delist` may park.
struct OnRing<'a, T, C> {
    operation: Operation<'a, T, C>,
    skips_try: bool,
    has_flown: bool,
    flight: Option<Flight>,
}

impl<T: AsFd, C: RingCall<T>> Event for OnRing<'_, T, C> {
    type Output = io::Result<C::Output>;

    #[inline(always)]
    fn label(&self) -> &'static str {
        self.operation.label()
    }

    #[inline(always)]
    fn cost(&self) -> u8 {
        self.operation.cost()
    }

    #[inline(always)]
    fn attempt(&mut self) -> Option<Self::Output> {
        if std::mem::take(&mut self.skips_try) { None } else { self.operation.attempt() }
    }

    #[inline(always)]
    fn enlist(&mut self, token: Token) {
        if !std::mem::replace(&mut self.has_flown, true) {
            let (line, (inner, call)) = (self.operation.line(), self.operation.parts());
            // SAFETY: `delist` follows every `enlist`, in the same task and with only a pause between them, and
            // it lands the flight before it uses the call. `self` stays borrowed meanwhile.
            self.flight = unsafe { Flight::begin(line, inner.as_fd(), call.request(), token) };
        }
        if self.flight.is_none() {
            self.operation.enlist(token);
        }
    }

    #[inline(always)]
    fn delist(&mut self, reason: Reason) -> Option<Self::Output> {
        let label = self.label();
        let Some(flight) = self.flight.take() else { return self.operation.delist(reason) };
        let Landing { result, others_wait } = flight.land(label);
        let finish = |count| self.operation.parts().1.finish(count);
        let output = result.and_then(|result| result.map(finish).transpose());
        if output.is_none() && reason == Reason::EVENT {
            self.operation.stay_first(others_wait);
        } else if others_wait {
            self.operation.line().wake_next(LastCall::Took);
        }
        output
    }

    fn block_thread(&mut self, until: Option<Instant>) -> Option<Self::Output> {
        self.operation.block_thread(until)
    }
}

pub(super) struct Receive<'a>(pub &'a mut [u8]);

impl<T> Call<T> for Receive<'_>
where
    for<'a> &'a T: Read,
{
    type Output = usize;

    #[inline(always)]
    fn make(&mut self, mut inner: &T) -> io::Result<usize> {
        inner.read(self.0)
    }
}

// SAFETY: the bytes are the caller's.
unsafe impl<T> RingCall<T> for Receive<'_>
where
    for<'a> &'a T: Read,
{
    #[inline(always)]
    fn request(&mut self) -> Request<'_> {
        Request::Receive(self.0)
    }

    #[inline(always)]
    fn finish(&mut self, count: u32) -> Option<usize> {
        Some(count as usize)
    }
}

pub(super) struct Send<'a>(pub &'a [u8]);

impl<T: AsFd> Call<T> for Send<'_> {
    type Output = usize;

    #[inline(always)]
    fn make(&mut self, inner: &T) -> io::Result<usize> {
        socket::send(inner, self.0)
    }
}

// SAFETY: the bytes are the caller's.
unsafe impl<T: AsFd> RingCall<T> for Send<'_> {
    #[inline(always)]
    fn request(&mut self) -> Request<'_> {
        Request::Send(self.0)
    }

    #[inline(always)]
    fn finish(&mut self, count: u32) -> Option<usize> {
        Some(count as usize)
    }
}

/// A call that is made directly, once the ring has found the socket ready.
pub(super) struct WhenReady<F>(pub Direction, pub F);

impl<T, F: Call<T>> Call<T> for WhenReady<F> {
    type Output = F::Output;

    fn make(&mut self, inner: &T) -> io::Result<F::Output> {
        self.1.make(inner)
    }
}

// SAFETY: the request borrows no memory.
unsafe impl<T, F: Call<T>> RingCall<T> for WhenReady<F> {
    fn request(&mut self) -> Request<'_> {
        Request::Ready(self.0)
    }

    fn finish(&mut self, _: u32) -> Option<F::Output> {
        None
    }
}
