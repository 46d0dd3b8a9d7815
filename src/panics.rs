//! Catching panics, for places that call user code and must not unwind.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::task::Waker;

/// What a panic carries.
pub(crate) type Payload = Box<dyn Any + Send>;

#[inline]
pub(crate) fn catch<T>(work: impl FnOnce() -> T) -> Result<T, Payload> {
    panic::catch_unwind(AssertUnwindSafe(work))
}

/// Runs `work` and drops its panic, which the panic hook has already shown.
#[cold]
#[inline(never)]
pub(crate) fn ignore_panic(work: impl FnOnce()) {
    if let Err(payload) = catch(work) {
        // The payload's destructor can panic too. That second payload is leaked, to end the chain.
        let _ = catch(|| drop(payload)).map_err(std::mem::forget);
    }
}

/// The text of a panic, if it has one.
pub(crate) fn message(payload: &Payload) -> Option<&str> {
    let literal = payload.downcast_ref::<&str>().copied();
    literal.or_else(|| payload.downcast_ref::<String>().map(String::as_str))
}

/// Says why, and ends the process.
pub(crate) fn abort(cause: &str) -> ! {
    ignore_panic(|| eprintln!("turnwise: {cause}; aborting"));
    std::process::abort();
}

/// Aborts if it is dropped. It guards code whose frame other tasks borrow from: forget it at the end.
pub(crate) struct AbortOnUnwind(pub &'static str);

impl Drop for AbortOnUnwind {
    fn drop(&mut self) {
        abort(self.0);
    }
}

/// A waker is user code, and may panic.
#[inline]
pub(crate) fn wake_ignoring_panic(waker: Waker) {
    if let Err(payload) = catch(|| waker.wake()) {
        ignore_panic(|| drop(payload));
    }
}
