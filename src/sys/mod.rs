//! Everything that depends on the system or the processor. Nothing here knows of tasks.
//!
//! Only this layer uses corosensei, `polling`, `io-uring`, rustix, windows-sys and raw system calls.

#![allow(unsafe_code)]

pub(crate) mod blocks;
pub(crate) mod buffers;
mod findings;
pub(crate) mod fork;
pub(crate) mod open_settings;
pub(crate) mod parker;
#[cfg(any(not(target_os = "linux"), polling_test_poll_backend))]
mod plain_wait;
pub(crate) mod pollable;
pub(crate) mod poller;
pub(crate) mod prefetch;
pub(crate) mod read_buffer;
pub(crate) mod relay;
pub(crate) mod request;
#[cfg_attr(all(target_os = "linux", feature = "io-uring"), path = "unix/ring.rs")]
#[cfg_attr(not(all(target_os = "linux", feature = "io-uring")), path = "no_ring.rs")]
pub(crate) mod ring;
pub(crate) mod second_interrupt;
pub(crate) mod socket_name;
#[cfg_attr(target_os = "linux", path = "unix/splice.rs")]
#[cfg_attr(not(target_os = "linux"), path = "no_splice.rs")]
pub(crate) mod splice;
pub(crate) mod stack;
pub(crate) mod sync;
/// Each system's folder has these modules, with the same items: those below, and `forks`, `guard`, `overflow` and
/// `selector`, which only this layer uses.
#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod system;
pub(crate) mod ticks;

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use system::{
    cache, child, descriptor, file, memory, pipe, signal, socket, standard, thread_clock,
};

/// The half of a descriptor that a call needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Direction {
    Read,
    Write,
}

impl Direction {
    pub const BOTH: [Direction; 2] = [Direction::Read, Direction::Write];
}

/// Puts `what` failed in front of an error's message, and keeps its kind.
pub(crate) fn explain(what: impl std::fmt::Display, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{what}: {error}"))
}

/// Locks a mutex and ignores poisoning. Use it for data that no panic can leave half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
