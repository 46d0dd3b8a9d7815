//! Pipes, the standard streams and any other descriptor that can be polled.
//!
//! The types here implement std's `Read` and `Write`. A call that would block parks only its task,
//! and fails on [cancellation](crate#cancellation). Outside a task it blocks the thread.
//!
//! For files, see [`fs`](crate::fs).

pub(crate) mod batched;
#[cfg(unix)]
mod fd;
mod helper_call;
pub(crate) mod methods;
pub(crate) mod operation;
mod output;
mod pipe;
pub(crate) mod polled;
pub(crate) mod readiness;
mod relay;
mod ring;
pub(crate) mod source;
pub(crate) mod splice;
mod spurious;
mod stdin;
mod stdout;
pub(crate) mod stream;

#[cfg(unix)]
pub use fd::Fd;
pub use pipe::{PipeReader, PipeWriter, pipe};
pub use relay::{HalfClose, copy_bidirectional};
pub use stdin::{Stdin, StdinLock, stdin};
pub use stdout::{Stderr, StderrLock, Stdout, StdoutLock, stderr, stdout};
