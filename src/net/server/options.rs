//! The options that a server gives to its TCP connections.
//!
//! On Linux a connection gets its listener's, which saves up to six system calls. That is for the benchmark row `handler-close`. But
//! clients that were in the queue already have missed them.

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::time::Duration;

use socket2::SockRef;

use super::Listener;
use super::listener::{Accepted, Internal};
use crate::net::keep_alive;

#[derive(Clone, Copy, Debug)]
pub(super) struct TcpOptions {
    pub keep_alive: Option<Duration>,
    pub no_delay: bool,
}

impl TcpOptions {
    /// Errors are ignored, as for keep-alive.
    fn set_on(self, socket: SockRef<'_>) {
        if self.no_delay {
            let _ = socket.set_tcp_nodelay(true);
        }
        keep_alive::enable(socket, self.keep_alive);
    }
}

/// A listener whose clients come with their options.
pub(super) struct WithOptions<L> {
    listener: L,
    /// `None` once each client is sure to have them.
    options: Cell<Option<TcpOptions>>,
}

const ARE_INHERITED: bool = cfg!(target_os = "linux");

impl<L: Listener> WithOptions<L> {
    pub fn new(listener: L, options: TcpOptions) -> WithOptions<L> {
        let options = listener.tcp_socket(Internal).map(|socket| {
            if ARE_INHERITED {
                options.set_on(socket);
            }
            options
        });
        WithOptions { listener, options: Cell::new(options) }
    }

    #[track_caller]
    pub fn next_client(&self) -> io::Result<Accepted<L::Stream>> {
        if ARE_INHERITED && self.options.get().is_some() {
            match self.try_next_client() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.options.set(None),
                accepted => return accepted,
            }
        }
        self.listener.next_client(Internal).inspect(|client| self.prepare(client))
    }

    pub fn try_next_client(&self) -> io::Result<Accepted<L::Stream>> {
        self.listener.try_next_client(Internal).inspect(|client| self.prepare(client))
    }

    fn prepare(&self, (stream, _): &Accepted<L::Stream>) {
        if let Some(options) = self.options.get() {
            options.set_on(L::socket_of(stream, Internal));
        }
    }
}
