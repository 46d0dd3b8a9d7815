//! Linux and macOS.

mod blind_spots;
#[cfg_attr(not(target_os = "linux"), path = "no_cache.rs")]
pub(crate) mod cache;
pub(crate) mod child;
mod chosen_streams;
pub(crate) mod descriptor;
#[cfg(all(target_os = "linux", not(polling_test_poll_backend)))]
mod epoll_wait;
pub(crate) mod file;
pub(super) mod forks;
pub(super) mod guard;
pub(crate) mod memory;
#[cfg(target_os = "linux")]
mod mounts;
pub(super) mod overflow;
pub(crate) mod pipe;
pub(super) mod selector;
pub(crate) mod signal;
pub(crate) mod socket;
pub(crate) mod standard;
pub(crate) mod thread_clock;

use std::io;

/// Turns a system call's -1 into the error in `errno`.
fn check<T: PartialEq + From<i8>>(result: T) -> io::Result<T> {
    if result == T::from(-1) { Err(io::Error::last_os_error()) } else { Ok(result) }
}
