//! The handles to standard output and error.

use std::fmt;
use std::io::{self, IoSlice, Write};
use std::marker::PhantomData;
use std::process::Stdio;
use std::task::{Context, Poll, ready};

use super::methods::standard_stream;
use super::output::{Hold, Output, Writer};
use super::polled::{PollWrite, Waits, gather};
use crate::scheduler::is_caller_cancelled;
use crate::sys::fork::PerProcess;
use crate::sys::standard;
use crate::{shield, task};

/// How much one polled write takes. It is what a pipe holds on Linux.
const MOST_COPIED: usize = 64 << 10;

/// A run that is ending cancels each new task. This shields the helper's write if its caller was not cancelled.
fn despite_shutdown<T>(write: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let is_wanted = !is_caller_cancelled();
    move || if is_wanted && is_caller_cancelled() { shield(write) } else { write() }
}

macro_rules! output_stream {
    ($(#[$doc:meta])+ $function:ident -> $name:ident, $lock:ident) => {
        $(#[$doc])+
        pub fn $function() -> $name {
            $name { stream: io::$function() }
        }

        #[doc = concat!("A handle from [`", stringify!($function), "`].")]
        pub struct $name {
            stream: io::$name,
        }

        #[doc = concat!("Sole use of the stream, from [`", stringify!($name), "::lock`].")]
        pub struct $lock<'a> {
            stream: io::$name,
            owner: Writer,
            hold: Option<Hold>,
            stays_on_thread: PhantomData<&'a *const ()>,
        }

        impl $name {
            /// A `Write` that keeps other tasks and threads out, from its first write until it is dropped.
            /// The task that made it may still write through other handles. One that is made outside a task
            /// belongs to the whole thread.
            pub fn lock(&self) -> $lock<'static> {
                let (stream, owner) = (io::$function(), Writer::current());
                $lock { stream, owner, hold: None, stays_on_thread: PhantomData }
            }

            fn output() -> &'static Output {
                static OUTPUT: PerProcess<Output> = PerProcess::new();
                OUTPUT.get(|| Output::new(standard::Output::$function()))
            }
        }

        output_stream!(@write $name, $name, |self| (Writer::current(), &mut None));
        output_stream!(@write $name, &$name, |self| (Writer::current(), &mut None));
        output_stream!(@write $name, $lock<'_>, |self| (self.owner, &mut self.hold));
        standard_stream!($name);
        standard_stream!($lock<'_>);

        /// A helper writes a copy, and the next poll waits for it.
        impl PollWrite for $name {
            fn poll_send(
                &self,
                waits: &mut Waits,
                context: &Context<'_>,
                slices: &[IoSlice<'_>],
            ) -> Poll<io::Result<usize>> {
                ready!(waits.output.poll(context))?;
                let copy = gather(slices, MOST_COPIED);
                let (count, helper) = (copy.len(), task::Builder::new().name(stringify!($function)));
                waits.output.start(helper, despite_shutdown(move || $function().write_all(&copy)))?;
                Poll::Ready(Ok(count))
            }

            fn poll_finish(&self, waits: &mut Waits, context: &Context<'_>, _: bool) -> Poll<io::Result<()>> {
                waits.output.poll(context).map_ok(drop)
            }
        }

        impl From<$name> for Stdio {
            fn from(handle: $name) -> Stdio {
                handle.stream.into()
            }
        }
    };
    (@write $name:ident, $type:ty, |$self:ident| $hold:expr) => {
        impl Write for $type {
            #[track_caller]
            fn write(&mut $self, bytes: &[u8]) -> io::Result<usize> {
                $name::output().while_held($hold, |output| output.write(bytes))
            }

            #[track_caller]
            fn write_all(&mut $self, bytes: &[u8]) -> io::Result<()> {
                $name::output().while_held($hold, |output| output.write_all(bytes))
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
    /// the bytes of one `write_all` or `writeln!` are never mixed with another task's. If the stream is
    /// closed, writes succeed and go nowhere.
    ///
    /// On Windows, a thread writes to a pipe. So a write that is cancelled may count as done while it is still on its way.
    ///
    /// ```
    /// use std::io::Write;
    ///
    /// turnwise::run(|| writeln!(turnwise::io::stdout(), "{} green threads", 1000))?;
    /// # Ok::<(), std::io::Error>(())
    /// ```
    stdout -> Stdout, StdoutLock
}

output_stream! {
    /// The process's standard error. It works as [`stdout`] does.
    stderr -> Stderr, StderrLock
}
