//! What a task can wait for, and how a wait can fail.

use std::time::Instant;
use std::{error, fmt, io};

use super::token::{Reason, Token};
use crate::scheduler::current;

/// Something that a task can wait for. User code could begin another wait, so it must not run in
/// `enlist`, nor in the `delist` of an arm of a select.
///
/// It is `pub` for the sake of `select!`, but users have no path to it.
pub trait Event {
    type Output;

    /// Completes "waits for ..." in a dump.
    fn label(&self) -> &'static str;

    /// The share of the budget that an attempt takes.
    #[inline(always)]
    fn cost(&self) -> u8 {
        1
    }

    /// Whether an attempt runs user code, which may make other events happen.
    fn runs_user_code(&self) -> bool {
        false
    }

    /// Whether it is a call on a descriptor, so that a wait which times out may leave an exchange half done.
    fn is_transfer(&self) -> bool {
        false
    }

    /// Does the operation if that needs no waiting.
    fn attempt(&mut self) -> Option<Self::Output>;

    /// Arranges for `token` to be claimed. It may claim it at once.
    fn enlist(&mut self, token: Token);

    /// Undoes `enlist`, and returns the result if the claim handed one over.
    fn delist(&mut self, reason: Reason) -> Option<Self::Output>;

    /// Outside a task: blocks the thread until another attempt is worthwhile, or `until`.
    #[track_caller]
    fn block_thread(&mut self, _until: Option<Instant>) -> Option<Self::Output> {
        current::needs_task(&format!("waiting for {}", self.label()))
    }
}

/// The end of some work that cannot be abandoned, only asked to stop.
pub(crate) trait Stoppable: Event {
    /// The event must still happen afterwards, to confirm that the work has stopped.
    fn ask_to_stop(&mut self);
}

/// Why a wait gave up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GaveUp {
    /// The task is cancelled, or is unwinding and so cannot park.
    Cancelled,
    /// The wait's own limit has passed.
    TimedOut,
}

/// What the `io::Error` of a cancelled call holds.
#[derive(Debug)]
struct Cancelled;

impl fmt::Display for Cancelled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("cancelled")
    }
}

impl error::Error for Cancelled {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        cause_if_cancelled(true)
    }
}

/// The source of every error that a cancellation causes. Many wrappers show only their inner error's source,
/// so the mark must lie that deep.
#[derive(Debug)]
pub(crate) struct AskedToStop;

impl fmt::Display for AskedToStop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the caller was asked to stop")
    }
}

impl error::Error for AskedToStop {}

pub(crate) fn cause_if_cancelled(
    is_cancelled: bool,
) -> Option<&'static (dyn error::Error + 'static)> {
    is_cancelled.then_some(&AskedToStop)
}

impl From<GaveUp> for io::Error {
    #[cold]
    fn from(cause: GaveUp) -> io::Error {
        match cause {
            // Not `Interrupted` or `WouldBlock`: std, rustls and tungstenite retry those.
            GaveUp::Cancelled => io::Error::other(Cancelled),
            GaveUp::TimedOut => io::ErrorKind::TimedOut.into(),
        }
    }
}
