//! The only users of corosensei, `polling` and raw system calls. Nothing here knows of tasks.

#![allow(unsafe_code)]

pub(crate) mod child;
pub(crate) mod descriptor;
pub(crate) mod fibre;
mod guard;
mod mapping;
mod overflow;
pub(crate) mod poller;
pub(crate) mod pool;
pub(crate) mod signal;
pub(crate) mod socket;
pub(crate) mod stack;
pub(crate) mod ticks;

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Turns a system call's -1 into the error in `errno`.
fn check<T: PartialEq + From<i8>>(result: T) -> io::Result<T> {
    if result == T::from(-1) { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Puts `what` failed in front of an error's message, and keeps its kind.
pub(crate) fn explain(what: impl std::fmt::Display, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{what}: {error}"))
}

/// Locks a mutex whose data no panic can leave half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
