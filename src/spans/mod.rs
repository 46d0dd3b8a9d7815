//! Keeping the `tracing` spans of tasks and coroutines apart.
//!
//! A subscriber has one stack of entered spans for each thread. So when a task or a coroutine switches
//! out, its spans are left, and when it comes back they are entered again. Any subscriber that knows its
//! current span will do.
//!
//! A subscriber is user code. Call it with no part of the scheduler borrowed.

#[cfg_attr(not(feature = "tracing"), path = "without_tracing.rs")]
mod subscriber;

use std::mem;

pub(crate) use subscriber::{Floor, Spans, is_anyone_listening};

/// The spans that a suspended coroutine has entered. While it runs, they lie on top of its resumer's.
///
/// A subscriber does not show a span that is entered twice, and a coroutine will often enter one of its
/// resumer's. So all spans are counted, by leaving them, before and after each resume.
#[derive(Default)]
pub(crate) struct CoroutineSpans(Spans);

impl CoroutineSpans {
    /// Calls `resume`, which must not unwind, inside these spans.
    #[inline(always)]
    pub fn resume_inside<T>(&mut self, floor: fn() -> Floor, resume: impl FnOnce() -> T) -> T {
        let is_needed = |spans: &Spans| is_anyone_listening() | !spans.is_empty();
        if is_needed(&self.0) {
            self.enter(floor());
        }
        let value = resume();
        if is_needed(&self.0) {
            self.leave(floor());
        }
        value
    }

    /// Until [`CoroutineSpans::leave`], `self` holds the resumer's spans instead.
    #[cold]
    fn enter(&mut self, floor: Floor) {
        let own = mem::replace(&mut self.0, Spans::leave(&floor));
        self.0.enter();
        own.enter();
    }

    #[cold]
    fn leave(&mut self, floor: Floor) {
        let resumers = mem::replace(&mut self.0, Spans::leave(&floor));
        self.0.take_those_in(&resumers).enter();
    }
}
