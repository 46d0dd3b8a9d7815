//! Turns signals into bytes on a socket.

use std::ffi::c_int;
use std::io;
use std::sync::Arc;

use super::fork::{PerProcess, ProcessFlag};
use super::signal::{Catcher, Stream};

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
    _catcher: Catcher,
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
        // neither allocates nor panics.
        let _catcher = unsafe { Catcher::new(signal, action) }?;
        Ok(Relay { _catcher, has_arrived })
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
