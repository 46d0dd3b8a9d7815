//! Pipes, the standard streams and any other descriptor that can be polled.
//!
//! The types here implement std's `Read` and `Write`. A call that would block parks only its task,
//! and fails on [cancellation](crate#cancellation). Outside a task it blocks the thread.
//!
//! For files, see [`fs`](crate::fs).

mod errand;
mod false_alarms;
#[cfg(unix)]
mod fd;
pub(crate) mod first_in_line;
pub(crate) mod methods;
pub(crate) mod operation;
mod output;
mod pipe;
pub(crate) mod polled;
mod relay;
pub(crate) mod source;
mod stdin;
mod stdout;

#[cfg(unix)]
pub use fd::Fd;
pub use pipe::{PipeReader, PipeWriter, pipe};
pub use relay::{HalfClose, copy_bidirectional};
pub use stdin::{Stdin, StdinLock, stdin};
pub use stdout::{Stderr, StderrLock, Stdout, StdoutLock, stderr, stdout};
