//! Catching signals.

use std::ffi::c_int;
use std::io;
pub(crate) use std::os::unix::net::UnixStream as Stream;

pub(crate) use libc::{
    SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH,
};

use crate::sys::fork::without_forks;

/// Two sockets that are connected to each other.
pub(crate) fn stream_pair() -> io::Result<(Stream, Stream)> {
    Stream::pair()
}

/// Makes a call in the handler of its signal, until it is dropped.
pub(crate) struct Catcher(signal_hook_registry::SigId);

impl Catcher {
    /// # Safety
    ///
    /// `action` does only what is safe in a signal handler, and does not panic. The registry restores `errno`.
    pub unsafe fn new(
        signal: c_int,
        action: impl Fn() + Send + Sync + 'static,
    ) -> io::Result<Catcher> {
        // SAFETY: the caller's promise.
        without_forks(|| unsafe { signal_hook_registry::register(signal, action) }).map(Catcher)
    }
}

impl Drop for Catcher {
    fn drop(&mut self) {
        without_forks(|| signal_hook_registry::unregister(self.0));
    }
}
