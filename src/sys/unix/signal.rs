//! Turns signals into bytes on a socket.

use std::ffi::c_int;
use std::io;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

pub(crate) use libc::{
    SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH,
};

/// Sends a tag when its signal arrives, then stays quiet until it is rearmed. So a storm of one
/// signal cannot fill the socket and crowd out another.
pub(crate) struct Relay {
    id: signal_hook_registry::SigId,
    sent: Arc<AtomicBool>,
}

impl Relay {
    /// `socket` must be non-blocking.
    pub fn new(signal: c_int, tag: u8, socket: Arc<UnixStream>) -> io::Result<Relay> {
        let sent = Arc::new(AtomicBool::new(false));
        let flag = sent.clone();
        let action = move || {
            if !flag.swap(true, SeqCst) {
                let _ = super::socket::send(&socket, &[tag]);
            }
        };
        // SAFETY: the action swaps an atomic and calls `send`, both safe in a signal handler. It
        // neither allocates nor panics, and the registry restores `errno`.
        let id = unsafe { signal_hook_registry::register(signal, action) }?;
        Ok(Relay { id, sent })
    }

    pub fn rearm(&self) {
        self.sent.store(false, SeqCst);
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        signal_hook_registry::unregister(self.id);
    }
}
