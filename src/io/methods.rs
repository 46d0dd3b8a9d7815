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

        /// One write is nearly always enough, and needs no record of the caller's line. This is for the benchmark row
        /// `serve-1500`.
        #[inline]
        #[track_caller]
        fn write_all(&mut self, bytes: &[u8]) -> std::io::Result<()> {
            let count = if bytes.is_empty() { 0 } else { self.write(bytes)? };
            if count == bytes.len() {
                return Ok(());
            }
            let mut plain = $crate::io::methods::Plain(self);
            $crate::scheduler::on_behalf_of_caller(|| plain.write_all(&bytes[count..]))
        }
    };
    ($($name:ident($argument:ty) -> $output:ty;)+) => {$(
        #[inline]
        #[track_caller]
        fn $name(&mut self, argument: $argument) -> std::io::Result<$output> {
            let mut plain = $crate::io::methods::Plain(self);
            $crate::scheduler::on_behalf_of_caller(|| plain.$name(argument))
        }
    )+};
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
            fn event(&self) -> impl $crate::scheduler::Event<Output = std::io::Result<()>> {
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

/// Forwards `Debug` and the descriptor traits to the std type inside. `$family` is `Socket` or `Handle`. The type must
/// convert to and from the owned descriptor.
macro_rules! descriptor_traits {
    ($name:ident, $family:ident) => {
        $crate::sys::descriptor::lent_traits!($family, $name, |this| this.source.get());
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

pub(crate) use {compound_calls, descriptor_traits, forward, readiness, standard_stream};
