//! Linux and macOS.

mod blind_spots;
#[cfg_attr(not(target_os = "linux"), path = "no_cache.rs")]
pub(crate) mod cache;
pub(crate) mod child;
pub(crate) mod descriptor;
#[cfg(all(target_os = "linux", not(polling_test_poll_backend)))]
mod epoll_wait;
pub(crate) mod file;
pub(crate) mod fork;
pub(crate) mod heap;
pub(crate) mod memory;
#[cfg(target_os = "linux")]
mod mounts;
mod plain_wait;
pub(crate) mod pollable;
pub(crate) mod poller;
pub(crate) mod request;
#[cfg_attr(not(all(target_os = "linux", feature = "io-uring")), path = "no_ring.rs")]
pub(crate) mod ring;
pub(crate) mod room;
pub(crate) mod signal;
pub(crate) mod socket;
