//! What UDP and Unix datagram sockets have in common.

use std::io::{self, ErrorKind};
use std::mem;

use crate::io::operation::Effect;
use crate::io::source::Source;
use crate::scheduler::Act;
use crate::sys::descriptor::Direction;
use crate::sys::pollable::KeepsDescriptor;
use crate::sys::socket::is_shut_for_reading;

/// What a receive gives once the socket is shut for reading and empty, as std's does.
pub(super) trait Received: Sized {
    fn at_end() -> io::Result<Self>;
}

impl Received for usize {
    fn at_end() -> io::Result<usize> {
        Ok(0)
    }
}

#[cfg(unix)]
impl Received for (usize, std::os::unix::net::SocketAddr) {
    fn at_end() -> io::Result<Self> {
        Ok((0, std::os::unix::net::SocketAddr::from_pathname("")?))
    }
}

impl Received for (usize, std::net::SocketAddr) {
    fn at_end() -> io::Result<Self> {
        Err(io::Error::new(ErrorKind::InvalidInput, "the socket was shut down for reading"))
    }
}

fn receive_once<T: KeepsDescriptor, R>(
    source: &Source<T>,
    call: impl FnOnce(&T) -> io::Result<R>,
) -> io::Result<R> {
    // A datagram is received whole, so its size says nothing of what is to come. It is noted as one byte.
    call(source.get()).inspect(|_| source.note(Act::Read(1)))
}

/// Makes `call` once, and tells a socket that is shut for reading from one that would block.
pub(super) fn try_receive<T: KeepsDescriptor, R: Received>(
    source: &Source<T>,
    call: impl FnOnce(&T) -> io::Result<R>,
) -> io::Result<R> {
    match receive_once(source, call) {
        Err(error)
            if error.kind() == ErrorKind::WouldBlock && is_shut_for_reading(source.get()) =>
        {
            R::at_end()
        }
        result => result,
    }
}

/// Repeats `call` until it does not block. Finding out whether the socket is shut takes a system call, so that is left
/// until a wake-up finds nothing.
#[track_caller]
pub(super) fn receive<T: KeepsDescriptor, R: Received>(
    source: &Source<T>,
    effect: Effect,
    mut call: impl FnMut(&T) -> io::Result<R>,
) -> io::Result<R> {
    let mut is_first = true;
    source.perform(Direction::Read, effect, |_| match mem::take(&mut is_first) {
        true => receive_once(source, &mut call),
        false => try_receive(source, &mut call),
    })
}

macro_rules! datagram_socket {
    ($name:ident, $std:ty, $address:ty) => {
        $crate::net::methods::data_socket!($name, $std);

        impl $name {
            /// Sends one datagram to the connected peer.
            #[track_caller]
            pub fn send(&self, bytes: &[u8]) -> io::Result<usize> {
                self.source.perform(Direction::Write, Effect::Takes, |_| self.try_send(bytes))
            }

            /// Like `send`, but fails with `WouldBlock` and never switches tasks.
            pub fn try_send(&self, bytes: &[u8]) -> io::Result<usize> {
                let result = $crate::sys::socket::send(self.source.get(), bytes);
                self.source.note_moved(Direction::Write, &result);
                result
            }

            /// Receives one datagram. What does not fit is dropped, which on Windows is an error. Once the socket is
            /// shut for reading and empty, it gives 0.
            #[track_caller]
            pub fn recv(&self, buffer: &mut [u8]) -> io::Result<usize> {
                receive(&self.source, Effect::Takes, |socket| socket.recv(buffer))
            }

            /// Like `recv`, but fails with `WouldBlock` and never switches tasks.
            pub fn try_recv(&self, buffer: &mut [u8]) -> io::Result<usize> {
                try_receive(&self.source, |socket| socket.recv(buffer))
            }

            /// Receives one datagram and its sender's address. What does not fit is dropped.
            #[track_caller]
            pub fn recv_from(&self, buffer: &mut [u8]) -> io::Result<(usize, $address)> {
                receive(&self.source, Effect::Takes, |socket| socket.recv_from(buffer))
            }

            /// Like `recv_from`, but fails with `WouldBlock` and never switches tasks.
            pub fn try_recv_from(&self, buffer: &mut [u8]) -> io::Result<(usize, $address)> {
                try_receive(&self.source, |socket| socket.recv_from(buffer))
            }

            /// Like `recv`, but leaves the datagram to be received.
            #[track_caller]
            pub fn peek(&self, buffer: &mut [u8]) -> io::Result<usize> {
                receive(&self.source, Effect::Peeks, |it| $crate::sys::socket::peek(it, buffer))
            }

            /// Like `peek`, but fails with `WouldBlock` and never switches tasks.
            pub fn try_peek(&self, buffer: &mut [u8]) -> io::Result<usize> {
                try_receive(&self.source, |it| $crate::sys::socket::peek(it, buffer))
            }
        }
    };
}

pub(super) use datagram_socket;
