//! The methods and traits that descriptor types have in common. Most macros expect a field `source`.

use std::io::{self, Read, Write};

/// A stream with nothing but std's own compound calls, such as `read_exact` and `write_all`.
pub(crate) struct Plain<S>(pub S);

impl<S: Read> Read for Plain<S> {
    #[inline]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl<S: Write> Write for Plain<S> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Wraps std's calls that are made of several reads or writes, so that a dump shows the caller's line.
macro_rules! compound_calls {
    (Read) => {
        $crate::io::methods::compound_calls! {
            read_exact(&mut [u8]) -> ();
            read_to_end(&mut Vec<u8>) -> usize;
            read_to_string(&mut String) -> usize;
        }
    };
    (Write) => {
        $crate::io::methods::compound_calls!(write_fmt(std::fmt::Arguments<'_>) -> (););

        /// One write nearly always does it, and that needs no bookkeeping.
        #[inline]
        #[track_caller]
        fn write_all(&mut self, bytes: &[u8]) -> std::io::Result<()> {
            let count = if bytes.is_empty() { 0 } else { self.write(bytes)? };
            if count == bytes.len() {
                return Ok(());
            }
            let mut plain = $crate::io::methods::Plain(self);
            $crate::scheduler::wait::on_behalf_of_caller(|| plain.write_all(&bytes[count..]))
        }
    };
    ($($name:ident($argument:ty) -> $output:ty;)+) => {$(
        #[inline]
        #[track_caller]
        fn $name(&mut self, argument: $argument) -> std::io::Result<$output> {
            let mut plain = $crate::io::methods::Plain(self);
            $crate::scheduler::wait::on_behalf_of_caller(|| plain.$name(argument))
        }
    )+};
}

/// `Read` for the type and for a reference to it, and the other calls of a stream's reading half.
macro_rules! reading_half {
    ($name:ident $(<$generic:ident>)?) => {
        impl$(<$generic>)? $name$(<$generic>)? {
            /// Reads what is there, or fails with `WouldBlock`. It never switches tasks.
            pub fn try_read(&self, buffer: &mut [u8]) -> std::io::Result<usize> {
                self.source.try_read(buffer)
            }

            #[cfg(feature = "tls")]
            pub(crate) fn retry_read(
                &self,
                call: impl $crate::io::source::LayerCall,
            ) -> impl $crate::scheduler::wait::Event<Output = std::io::Result<()>> {
                self.source.retry($crate::sys::descriptor::Direction::Read, call)
            }
        }
        impl$(<$generic>)? $crate::io::polled::PollRead for $name$(<$generic>)? {
            #[inline]
            fn poll_receive(
                &self,
                waits: &mut $crate::io::polled::Waits,
                context: &std::task::Context<'_>,
                room: &mut (impl $crate::sys::room::Room + ?Sized),
            ) -> std::task::Poll<std::io::Result<usize>> {
                self.source.poll_read(waits, context, room)
            }
        }
        $crate::io::methods::reading_half!(@for [$($generic)?] $name$(<$generic>)?);
        $crate::io::methods::reading_half!(@for [$($generic)?] &$name$(<$generic>)?);
    };
    (@for [$($generic:ident)?] $type:ty) => {
        impl$(<$generic>)? std::io::Read for $type {
            #[inline]
            #[track_caller]
            fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
                self.source.read(buffer)
            }

            #[track_caller]
            fn read_vectored(
                &mut self,
                buffers: &mut [std::io::IoSliceMut<'_>],
            ) -> std::io::Result<usize> {
                self.source.read_vectored(buffers)
            }

            $crate::io::methods::compound_calls!(Read);
        }
    };
}

/// `Write` for the type and for a reference to it, and the other calls of a stream's writing half.
macro_rules! writing_half {
    ($name:ident $(<$generic:ident>)?) => {
        impl$(<$generic>)? $name$(<$generic>)? {
            /// Writes what fits, or fails with `WouldBlock`. It never switches tasks.
            pub fn try_write(&self, bytes: &[u8]) -> std::io::Result<usize> {
                self.source.try_write(bytes)
            }

            #[cfg(feature = "tls")]
            pub(crate) fn retry_write(
                &self,
                call: impl $crate::io::source::LayerCall,
            ) -> impl $crate::scheduler::wait::Event<Output = std::io::Result<()>> {
                self.source.retry($crate::sys::descriptor::Direction::Write, call)
            }
        }
        impl$(<$generic>)? $crate::io::polled::PollWrite for $name$(<$generic>)? {
            #[inline]
            fn poll_send(
                &self,
                waits: &mut $crate::io::polled::Waits,
                context: &std::task::Context<'_>,
                slices: &[std::io::IoSlice<'_>],
            ) -> std::task::Poll<std::io::Result<usize>> {
                self.source.poll_write(waits, context, slices)
            }

            #[inline]
            fn poll_finish(
                &self,
                _: &mut $crate::io::polled::Waits,
                _: &std::task::Context<'_>,
                shuts: bool,
            ) -> std::task::Poll<std::io::Result<()>> {
                std::task::Poll::Ready(if shuts { self.source.half_close() } else { Ok(()) })
            }
        }
        $crate::io::methods::writing_half!(@for [$($generic)?] $name$(<$generic>)?);
        $crate::io::methods::writing_half!(@for [$($generic)?] &$name$(<$generic>)?);
    };
    (@for [$($generic:ident)?] $type:ty) => {
        impl$(<$generic>)? std::io::Write for $type {
            #[inline]
            #[track_caller]
            fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
                self.source.write(bytes)
            }

            #[track_caller]
            fn write_vectored(&mut self, slices: &[std::io::IoSlice<'_>]) -> std::io::Result<usize> {
                self.source.write_vectored(slices)
            }

            fn flush(&mut self) -> std::io::Result<()> {
                Ok(())
            }

            $crate::io::methods::compound_calls!(Write);
        }
    };
}

/// `readable` or `writable`, and its arm of `select!`.
macro_rules! readiness {
    ($name:ident $(<$generic:ident>)?, Read) => {
        $crate::io::methods::readiness!($name$(<$generic>)?, Read readable ReadableArm "read or accept");
    };
    ($name:ident $(<$generic:ident>)?, Write) => {
        $crate::io::methods::readiness!($name$(<$generic>)?, Write writable WritableArm "write");
    };
    ($name:ident $(<$generic:ident>)?, $direction:ident $method:ident $arm:ident $call:literal) => {
        impl$(<$generic>)? $name$(<$generic>)? {
            #[doc = concat!("Waits until a ", $call, " would not have to wait, and consumes nothing.")]
            ///
            /// Another task may get there first, so follow it with a call that cannot wait.
            #[track_caller]
            pub fn $method(&self) -> std::io::Result<()> {
                self.source.ready($crate::sys::descriptor::Direction::$direction)
            }
        }

        impl$(<$generic>)? $crate::select::arms::$arm for $name$(<$generic>)? {
            fn event(&self) -> impl $crate::scheduler::wait::Event<Output = std::io::Result<()>> {
                self.source.readiness($crate::sys::descriptor::Direction::$direction)
            }
        }
    };
}

/// What a handle to a standard stream has. It expects std's handle in a field `stream`.
macro_rules! standard_stream {
    ($name:ident $(<$lifetime:lifetime>)?) => {
        impl $name$(<$lifetime>)? {
            /// Whether the stream is a terminal. std's `IsTerminal` is sealed.
            pub fn is_terminal(&self) -> bool {
                std::io::IsTerminal::is_terminal(&self.stream)
            }
        }

        $crate::sys::descriptor::lent_traits!(Handle, $name$(<$lifetime>)?, |this| &this.stream);

        impl std::fmt::Debug for $name$(<$lifetime>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}

/// `Debug` and the descriptor traits of the std type inside, which is a `Socket` or has a `Handle`. It expects the two
/// `From`s of the owned descriptor.
macro_rules! descriptor_traits {
    ($name:ident, $family:ident) => {
        $crate::sys::descriptor::lent_traits!($family, $name, |this| this.source.expose());
        $crate::sys::descriptor::owned_traits!($family, $name);

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.source.get().fmt(f)
            }
        }
    };
}

/// Methods that never wait, passed on to the std type inside.
macro_rules! forward {
    ($($(#[$doc:meta])+ fn $name:ident($($argument:ident: $type:ty),*) -> $output:ty;)+) => {$(
        $(#[$doc])+
        pub fn $name(&self $(, $argument: $type)*) -> std::io::Result<$output> {
            self.source.get().$name($($argument),*)
        }
    )+};
}

pub(crate) use {
    compound_calls, descriptor_traits, forward, readiness, reading_half, standard_stream,
    writing_half,
};
