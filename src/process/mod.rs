//! Child processes, with the methods of [`std::process`], and a pool of workers.
//!
//! Waiting for a child or its streams parks only the task. No child is left a zombie, even if it is
//! dropped while it runs.
//!
//! ```ignore-windows
//! use turnwise::process::Command;
//!
//! let output = turnwise::run(|| Command::new("echo").arg("hello").output())?;
//! assert_eq!(output.stdout, b"hello\n");
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! On Linux 5.3 and later a wait is a pidfd in the poller. Elsewhere it takes a small thread, as it does
//! once the process has used half of its descriptors.

mod child;
mod command;
mod exit;
mod pool;
mod reaper;
mod running;

#[doc(no_inline)]
pub use std::process::{ExitStatus, Output, Stdio};

pub use child::{Child, ChildStderr, ChildStdin, ChildStdout};
pub use command::Command;
pub use pool::{Pool, Worker};
