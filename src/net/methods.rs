//! The methods that sockets have in common.

use crate::io::source::Kind;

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
                $crate::net::timeouts::take_from_kernel(&source)?;
                source.note($crate::scheduler::Act::Made);
                Ok($name { source })
            }

            /// Turns this into std's socket, with the same timeouts and blocking mode.
            ///
            /// # Errors
            ///
            /// `ResourceBusy` while a clone exists, since the clone would become blocking too.
            pub fn into_std(self) -> io::Result<$std> {
                $crate::net::timeouts::give_to_kernel(&self.source)?;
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
        }

        $crate::io::methods::readiness!($name, Read);
        $crate::io::methods::descriptor_traits!($name, Socket);

        /// As `from_std`. If the descriptor is no socket, the first call on it says so.
        impl From<$crate::sys::socket::Owned> for $name {
            fn from(fd: $crate::sys::socket::Owned) -> $name {
                let source = Source::adopt_any(fd.into(), &$crate::net::methods::$kind);
                let _ = $crate::net::timeouts::take_from_kernel(&source);
                $name { source }
            }
        }

        /// As `into_std`, but while a clone exists the descriptor stays non-blocking.
        impl From<$name> for $crate::sys::socket::Owned {
            fn from(socket: $name) -> $crate::sys::socket::Owned {
                let _ = $crate::net::timeouts::give_to_kernel(&socket.source);
                socket.source.release_any().into()
            }
        }
    };
}

/// The further methods of a socket that carries data.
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
        }

        $crate::io::methods::readiness!($name, Write);
    };
}

/// The further methods of a socket that carries a stream.
macro_rules! stream_socket {
    ($name:ident, $std:ty) => {
        $crate::net::methods::data_socket!($name, $std);
        $crate::io::stream::reading_half!($name);
        $crate::io::stream::writing_half!($name);

        impl $name {
            /// Waits for data and copies it, leaving it to be read.
            #[track_caller]
            pub fn peek(&self, buffer: &mut [u8]) -> io::Result<usize> {
                let effect = $crate::io::operation::Effect::Peeks;
                self.source.perform(Direction::Read, effect, |_| self.try_peek(buffer))
            }

            /// Copies what is there, or fails with `WouldBlock`. It never switches tasks.
            pub fn try_peek(&self, buffer: &mut [u8]) -> io::Result<usize> {
                $crate::sys::socket::peek(self.source.get(), buffer)
            }
        }

        impl $crate::io::HalfClose for $name {
            fn half_close(&self) -> io::Result<()> {
                self.source.half_close()
            }

            fn as_plain_socket(&self) -> Option<$crate::io::splice::PlainSocket<'_>> {
                Some($crate::io::splice::PlainSocket(&self.source))
            }
        }

        /// As the conversion to `OwnedFd`: the child finds it blocking once no clone is left.
        #[cfg(unix)]
        impl From<$name> for std::process::Stdio {
            fn from(stream: $name) -> std::process::Stdio {
                std::os::fd::OwnedFd::from(stream).into()
            }
        }
    };
}

/// What only a listener has: its arm of `select!`, `incoming`, and its iterator.
macro_rules! listener {
    ($name:ident, $std:ty, $incoming:ident, $stream:ty) => {
        $crate::net::methods::socket!($name, $std, LISTENER);

        impl $crate::select::arms::AcceptArm for $name {
            type Client = ($stream, SocketAddr);

            fn event(&self) -> impl $crate::scheduler::Event<Output = io::Result<Self::Client>> {
                let effect = $crate::io::operation::Effect::Takes;
                self.source.operation(Direction::Read, effect, |_| self.try_accept())
            }
        }

        impl $name {
            /// Accepts connections for ever. A cancelled task gets errors for ever, so do not skip them all.
            pub fn incoming(&self) -> $incoming<'_> {
                $incoming(self)
            }
        }

        #[doc = concat!("The connections of a listener, from [`", stringify!($name), "::incoming`].")]
        #[derive(Debug)]
        #[must_use = "an iterator accepts nothing until it is used"]
        pub struct $incoming<'a>(&'a $name);

        impl Iterator for $incoming<'_> {
            type Item = io::Result<$stream>;

            #[track_caller]
            fn next(&mut self) -> Option<io::Result<$stream>> {
                Some(self.0.accept().map(|(stream, _)| stream))
            }

            fn size_hint(&self) -> (usize, Option<usize>) {
                (usize::MAX, None)
            }
        }

        impl std::iter::FusedIterator for $incoming<'_> {}

        impl<'a> IntoIterator for &'a $name {
            type Item = io::Result<$stream>;
            type IntoIter = $incoming<'a>;

            fn into_iter(self) -> $incoming<'a> {
                self.incoming()
            }
        }
    };
}

pub(super) use {data_socket, listener, socket, stream_socket};
