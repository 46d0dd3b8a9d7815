//! The ends of a pipe. With O_NONBLOCK set, std's need nothing more.

pub(crate) use std::io::{PipeReader as Reader, PipeWriter as Writer, pipe as new};
/// What std turns any end into, and back.
pub(crate) use std::os::fd::OwnedFd as Owned;

pub(crate) trait End {
    /// Takes our end of a child's stream.
    fn of_child(end: Owned) -> Self;
}

impl<T: From<Owned>> End for T {
    fn of_child(end: Owned) -> T {
        end.into()
    }
}
