//! Waiting for a descriptor to be ready, and retrying a call that the user or a layer such as TLS supplies.

use std::io;

use super::operation::Effect;
use super::source::Source;
use crate::scheduler::{Event, wait_within};
use crate::sys::descriptor::{self, Direction};
use crate::sys::pollable::KeepsDescriptor;

impl<T: KeepsDescriptor> Source<T> {
    /// The event of being ready, which consumes nothing.
    pub fn readiness(&self, direction: Direction) -> impl Event<Output = io::Result<()>> {
        let check = move |inner: &T| descriptor::require_ready(inner.as_fd(), direction);
        self.operation(direction, Effect::Peeks, check)
    }

    /// The event of `call` giving anything but `WouldBlock`. It is tried at once, and whenever the descriptor is ready.
    #[cfg(feature = "tls")]
    pub fn retry(
        &self,
        direction: Direction,
        mut call: impl LayerCall,
    ) -> impl Event<Output = io::Result<()>> {
        self.operation(direction, Effect::Unknown, move |_| call.make(self.as_fd()))
    }

    /// Waits until the descriptor is ready, even in non-blocking mode.
    #[track_caller]
    pub fn ready(&self, direction: Direction) -> io::Result<()> {
        wait_within(&mut self.readiness(direction), self.timeout(direction))?
    }

    /// As [`Source::perform`], for a call of the user's. That cannot simply queue, as it might succeed
    /// without the descriptor. So if others wait, the first of them gets a try, and then this call does.
    #[track_caller]
    #[cfg(unix)]
    pub fn perform_user_call<R>(
        &self,
        direction: Direction,
        call: impl FnMut(&T) -> io::Result<R>,
    ) -> io::Result<R> {
        use crate::scheduler::{Arrival, LastCall};

        let line = self.line(direction);
        if line.arrive() == Arrival::BehindOthers {
            line.wake_next(LastCall::Nothing);
            crate::scheduler::yield_at_next_call();
        }
        self.perform(direction, Effect::Unknown, call)
    }
}

/// A call of a layer above a descriptor, which may succeed from that layer's own buffers.
///
/// It is `pub` for the sake of a sealed trait. Users have no path to it, so they have no such call to pass.
#[cfg(feature = "tls")]
pub trait LayerCall {
    fn make(&mut self, lowest: descriptor::BorrowedFd<'_>) -> io::Result<()>;
}
