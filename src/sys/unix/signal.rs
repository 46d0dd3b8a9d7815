//! Catching signals.

use std::ffi::c_int;
use std::io;
pub(crate) use std::os::unix::net::UnixStream as Stream;

pub(crate) use libc::{
    SIGALRM, SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH,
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

/// Ends the process as a SIGINT that nobody catches does. A signal handler may call it.
pub(crate) fn end_as_interrupted() -> ! {
    // SAFETY: zeros are a valid set, each pointer is to a local, and each call is safe in a signal handler.
    unsafe {
        let mut blocked = std::mem::zeroed();
        libc::sigemptyset(&mut blocked);
        libc::sigaddset(&mut blocked, SIGINT);
        libc::signal(SIGINT, libc::SIG_DFL);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &blocked, std::ptr::null_mut());
        libc::raise(SIGINT);
        // The first process of a container is immune to that.
        libc::_exit(128 + SIGINT)
    }
}
