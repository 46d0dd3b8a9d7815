//! Turns signals into bytes on a socket.

use std::ffi::c_int;
use std::io;
pub(crate) use std::os::unix::net::UnixStream as Stream;
use std::sync::Arc;

pub(crate) use libc::{
    SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH,
};

use crate::sys::fork::{PerProcess, ProcessFlag, without_forks};

/// Two sockets that are connected to each other.
pub(crate) fn stream_pair() -> io::Result<(Stream, Stream)> {
    Stream::pair()
}

/// Two connected, non-blocking sockets.
pub(crate) struct Sockets<R> {
    pub sender: Stream,
    pub receiver: R,
}

/// Notes that its signal has arrived and sends a tag, then stays quiet until the signal is taken. So a storm
/// of one signal cannot fill the socket and crowd out another.
///
/// In a forked child it sends nothing until the child has sockets of its own.
pub(crate) struct Relay {
    id: signal_hook_registry::SigId,
    has_arrived: Arc<ProcessFlag>,
}

impl Relay {
    pub fn new<R: Send + Sync + 'static>(
        signal: c_int,
        tag: u8,
        sockets: Arc<PerProcess<Sockets<R>>>,
    ) -> io::Result<Relay> {
        let has_arrived = Arc::new(ProcessFlag::default());
        let flag = has_arrived.clone();
        let action = move || {
            if !flag.replace(true)
                && let Some(sockets) = sockets.existing()
            {
                let _ = super::socket::send(&sockets.sender, &[tag]);
            }
        };
        // SAFETY: the action uses atomics and calls `send`, both safe in a signal handler. It
        // neither allocates nor panics, and the registry restores `errno`.
        let id = without_forks(|| unsafe { signal_hook_registry::register(signal, action) })?;
        Ok(Relay { id, has_arrived })
    }

    /// As [`Relay::take`], but the signal stays.
    pub fn has_arrived(&self) -> bool {
        self.has_arrived.get()
    }

    /// Whether the signal has arrived since the last call.
    pub fn take(&self) -> bool {
        self.has_arrived.replace(false)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        without_forks(|| signal_hook_registry::unregister(self.id));
    }
}
