//! Linux and macOS.

mod blind_spots;
pub(crate) mod child;
pub(crate) mod descriptor;
#[cfg(all(target_os = "linux", not(polling_test_poll_backend)))]
mod epoll_wait;
pub(crate) mod fork;
pub(crate) mod heap;
pub(crate) mod memory;
mod plain_wait;
pub(crate) mod pollable;
pub(crate) mod poller;
pub(crate) mod request;
#[cfg_attr(not(all(target_os = "linux", feature = "io-uring")), path = "no_ring.rs")]
pub(crate) mod ring;
pub(crate) mod room;
pub(crate) mod signal;
pub(crate) mod socket;
