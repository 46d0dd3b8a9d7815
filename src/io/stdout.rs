//! Standard output and error. The parent shares their flags, so they stay blocking.

use std::fmt;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::LazyLock;

use super::fair_lock::FairLock;
use super::operation::Kind;
use super::source::Source;
use crate::scheduler::wait::on_behalf_of_caller;
use crate::scheduler::{in_run, in_task};
use crate::sys::descriptor::{self, ATOMIC_WRITE, Direction};
use crate::sys::pollable::StandardOutput;

static KIND: Kind =
    Kind { labels: ["room in a standard stream"; 2], is_socket: false, holds_clock: false };

struct Output {
    source: Source<StandardOutput>,
    /// Whether a write could block, and so must be small and wait until there is room.
    may_block: bool,
    /// Held for a whole `write_all`, so that lines do not mingle.
    lock: FairLock<()>,
}

impl Output {
    fn new(stream: StandardOutput) -> Output {
        // A terminal that polls writable may have room for just one byte, so it needs non-blocking writes.
        let terminal = descriptor::reopen_terminal(stream.as_fd());
        let is_file = descriptor::is_storage(stream.as_fd()).unwrap_or(false);
        let may_block = terminal.is_none() && !is_file;
        let inner = terminal.map_or(stream, StandardOutput::Terminal);
        Output { source: Source::new(inner, &KIND), may_block, lock: FairLock::new(()) }
    }

    #[track_caller]
    fn while_locked<T>(
        &self,
        mut call: impl FnMut(&mut &Output) -> io::Result<T>,
    ) -> io::Result<T> {
        // The dispatcher gets here through a logger. It must not wait for a task that it would resume.
        let in_dispatcher = in_run() && !in_task();
        let _guard = if in_dispatcher { self.lock.try_lock() } else { Some(self.lock.lock()?) };
        on_behalf_of_caller(|| call(&mut &*self))
    }
}

impl Write for &Output {
    fn write(&mut self, mut bytes: &[u8]) -> io::Result<usize> {
        self.source.perform(Direction::Write, |stream| {
            if self.may_block {
                descriptor::require_ready(stream.as_fd(), Direction::Write)?;
                bytes = &bytes[..bytes.len().min(ATOMIC_WRITE)];
            }
            descriptor::write(stream.as_fd(), bytes)
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

macro_rules! output_stream {
    ($(#[$doc:meta])+ $function:ident -> $name:ident) => {
        $(#[$doc])+
        pub fn $function() -> $name {
            static OUTPUT: LazyLock<Output> = LazyLock::new(|| Output::new(StandardOutput::$name(io::$function())));
            $name(&OUTPUT)
        }

        #[doc = concat!("A handle from [`", stringify!($function), "`].")]
        pub struct $name(&'static Output);

        output_stream!(@write $name);
        output_stream!(@write &$name);

        impl AsFd for $name {
            fn as_fd(&self) -> BorrowedFd<'_> {
                self.0.source.as_fd()
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
    (@write $type:ty) => {
        impl Write for $type {
            #[track_caller]
            fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
                self.0.while_locked(|output| output.write(bytes))
            }

            #[track_caller]
            fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
                self.0.while_locked(|output| output.write_all(bytes))
            }

            /// Formats first, since a `Display` may itself print.
            #[track_caller]
            fn write_fmt(&mut self, text: fmt::Arguments<'_>) -> io::Result<()> {
                self.write_all(fmt::format(text).as_bytes())
            }

            fn flush(&mut self) -> io::Result<()> {
                Ok(())
            }
        }
    };
}

output_stream! {
    /// The process's standard output: a terminal, a pipe, a socket or a file.
    ///
    /// Unlike `println!`, a write parks only its task when the reader is slow. It has no buffer, and
    /// the bytes of one `write_all` or `writeln!` are never mixed with another task's.
    ///
    /// ```
    /// use std::io::Write;
    ///
    /// turnwise::run(|| writeln!(turnwise::io::stdout(), "{} green threads", 1000))?;
    /// # Ok::<(), std::io::Error>(())
    /// ```
    stdout -> Stdout
}

output_stream! {
    /// The process's standard error. It works as [`stdout`] does.
    stderr -> Stderr
}
