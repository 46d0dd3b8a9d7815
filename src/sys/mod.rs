//! Everything that depends on the system or the processor. Nothing here knows of tasks.
//!
//! Only this layer uses corosensei, `polling`, `io-uring`, rustix and raw system calls.

#![allow(unsafe_code)]

pub(crate) mod blocks;
pub(crate) mod fifo;
pub(crate) mod parker;
pub(crate) mod prefetch;
pub(crate) mod stack;
pub(crate) mod sync;
pub(crate) mod ticks;
mod unix;

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use unix::{
    cache, child, descriptor, file, fork, heap, memory, pollable, poller, request, ring, room,
    signal, socket,
};

/// Turns a system call's -1 into the error in `errno`.
fn check<T: PartialEq + From<i8>>(result: T) -> io::Result<T> {
    if result == T::from(-1) { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Puts `what` failed in front of an error's message, and keeps its kind.
pub(crate) fn explain(what: impl std::fmt::Display, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{what}: {error}"))
}

/// Locks a mutex and ignores poisoning. Use it for data that no panic can leave half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
