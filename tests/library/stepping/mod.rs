//! A `Dispatcher` in a loop of the test's own.

mod between_steps;
mod endings;
mod executors;
mod services;
mod signs;
mod steps;

use turnwise::{Builder, Idle};

/// Each way of waiting.
fn builders() -> Vec<Builder> {
    #[cfg(feature = "io-uring")]
    let ring = Some(Builder::new().prefer_io_uring());
    #[cfg(not(feature = "io-uring"))]
    let ring = None;
    [Builder::new(), Builder::new().idle(Idle::Spin)].into_iter().chain(ring).collect()
}
