//! The methods that sockets have in common.

use crate::io::operation::Kind;

pub(super) static CONNECTION: Kind =
    Kind { labels: ["data on a socket", "room in a socket"], is_socket: true, holds_clock: false };

pub(super) static LISTENER: Kind =
    Kind { labels: ["a connection to accept"; 2], is_socket: true, holds_clock: false };

/// What every socket has.
macro_rules! socket {
    ($name:ident, $std:ty, $kind:ident) => {
        impl $name {
            /// Takes over std's socket, with its timeouts, and makes it non-blocking. Its clones
            /// will notice that too.
            pub fn from_std(socket: $std) -> io::Result<$name> {
                let source = Source::adopt(socket, &$crate::net::methods::$kind)?;
                let options = socket2::SockRef::from(source.get());
                source.set_timeout(Direction::Read, options.read_timeout()?)?;
                source.set_timeout(Direction::Write, options.write_timeout()?)?;
                Ok($name { source })
            }

            /// Turns this into std's socket, with the same timeouts and blocking mode.
            ///
            /// # Errors
            ///
            /// `ResourceBusy` while a clone exists, since that would block too.
            pub fn into_std(self) -> io::Result<$std> {
                let options = socket2::SockRef::from(self.source.get());
                // The kernel counts microseconds, and takes zero for none.
                let timeout = |direction| {
                    let least = std::time::Duration::from_micros(1);
                    self.source.timeout(direction).map(|limit| limit.max(least))
                };
                options.set_read_timeout(timeout(Direction::Read))?;
                options.set_write_timeout(timeout(Direction::Write))?;
                self.source.release()
            }

            /// Another handle to the same socket. A reference or an `Rc` does as well, and saves
            /// a descriptor.
            pub fn try_clone(&self) -> io::Result<$name> {
                Ok($name { source: self.source.sibling(self.source.get().try_clone()?) })
            }

            /// Makes calls fail with `WouldBlock` instead of waiting. They may still yield.
            pub fn set_nonblocking(&self, nonblocking: bool) -> io::Result<()> {
                self.source.set_nonblocking(nonblocking);
                Ok(())
            }

            $crate::io::methods::forward! {
                /// Takes the socket's pending error, if it has one.
                fn take_error() -> Option<io::Error>;
            }

            $crate::io::methods::readiness!(Read);
        }

        $crate::io::methods::descriptor_traits!($name);
    };
}

/// What a socket that carries data has besides.
macro_rules! data_socket {
    ($name:ident, $std:ty) => {
        $crate::net::methods::socket!($name, $std, CONNECTION);

        impl $name {
            /// Makes each read fail with `TimedOut` after `limit`. Zero is `InvalidInput`.
            pub fn set_read_timeout(&self, limit: Option<std::time::Duration>) -> io::Result<()> {
                self.source.set_timeout(Direction::Read, limit)
            }

            /// Makes each write fail with `TimedOut` after `limit`. Zero is `InvalidInput`.
            pub fn set_write_timeout(&self, limit: Option<std::time::Duration>) -> io::Result<()> {
                self.source.set_timeout(Direction::Write, limit)
            }

            /// The limit on each read.
            pub fn read_timeout(&self) -> io::Result<Option<std::time::Duration>> {
                Ok(self.source.timeout(Direction::Read))
            }

            /// The limit on each write.
            pub fn write_timeout(&self) -> io::Result<Option<std::time::Duration>> {
                Ok(self.source.timeout(Direction::Write))
            }

            /// Waits for data and copies it, leaving it to be read.
            #[track_caller]
            pub fn peek(&self, buffer: &mut [u8]) -> io::Result<usize> {
                self.source.perform_as(
                    Direction::Read,
                    $crate::io::operation::Effect::Peeks,
                    |_| self.try_peek(buffer),
                )
            }

            /// Copies what is there, or fails with `WouldBlock`. It never switches tasks.
            pub fn try_peek(&self, buffer: &mut [u8]) -> io::Result<usize> {
                $crate::sys::socket::peek(self.source.get(), buffer)
            }

            $crate::io::methods::readiness!(Write);
        }
    };
}

/// What a socket that carries datagrams has besides.
macro_rules! datagram_socket {
    ($name:ident, $std:ty, $address:ty) => {
        $crate::net::methods::data_socket!($name, $std);

        impl $name {
            /// Sends one datagram to the connected peer.
            #[track_caller]
            pub fn send(&self, bytes: &[u8]) -> io::Result<usize> {
                self.source.perform(Direction::Write, |_| self.try_send(bytes))
            }

            /// Like `send`, but fails with `WouldBlock` and never switches tasks.
            pub fn try_send(&self, bytes: &[u8]) -> io::Result<usize> {
                $crate::sys::socket::send(self.source.get(), bytes)
            }

            /// Receives one datagram. What does not fit is dropped.
            #[track_caller]
            pub fn recv(&self, buffer: &mut [u8]) -> io::Result<usize> {
                self.source.perform(Direction::Read, |socket| socket.recv(buffer))
            }

            /// Receives one datagram and its sender's address. What does not fit is dropped.
            #[track_caller]
            pub fn recv_from(&self, buffer: &mut [u8]) -> io::Result<(usize, $address)> {
                self.source.perform(Direction::Read, |socket| socket.recv_from(buffer))
            }

            /// Like `recv_from`, but fails with `WouldBlock` and never switches tasks.
            pub fn try_recv_from(&self, buffer: &mut [u8]) -> io::Result<(usize, $address)> {
                self.source.get().recv_from(buffer)
            }
        }
    };
}

pub(super) use {data_socket, datagram_socket, socket};
