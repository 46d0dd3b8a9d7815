//! The ends of a pipe. With O_NONBLOCK set, std's need nothing more.

pub(crate) use std::io::{PipeReader as Reader, PipeWriter as Writer, pipe as new};
/// What std turns any end into, and back.
pub(crate) use std::os::fd::OwnedFd as Owned;
