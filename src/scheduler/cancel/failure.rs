//! How a call fails because it is cancelled, and which node it blames for that.

use std::rc::Rc;
use std::{error, fmt, io};

use super::nodes::{innermost, innermost_so_far};
use crate::scheduler::task::{Node, with_task};

/// Why a wait gave up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GaveUp {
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
pub struct AskedToStop;

impl fmt::Display for AskedToStop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the caller was asked to stop")
    }
}

impl error::Error for AskedToStop {}

pub fn cause_if_cancelled(is_cancelled: bool) -> Option<&'static (dyn error::Error + 'static)> {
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

/// Code outside any task can be cancelled too: a dropped coroutine is.
#[inline]
pub fn is_caller_cancelled() -> bool {
    with_task(|_, task| task.position.is_cancelled())
        .unwrap_or_else(|| innermost_so_far().is_some_and(|node| node.is_cancelled()))
}

/// The error of a call that fails because its task is cancelled. It notes which node is to blame. None is if
/// the task is only unwinding.
#[cold]
pub fn fail_call() -> GaveUp {
    if let Some(node) = cancelled_node() {
        node.blame();
    }
    cut_short(GaveUp::Cancelled)
}

/// Call this if a wait has just failed as cancelled, but the call that made it succeeds all the same. Otherwise a
/// timeout round that call would drop its result.
#[cold]
pub fn take_back_failure() {
    if let Some(node) = cancelled_node() {
        node.take_back_failure();
    }
}

/// Tells one cancellation from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cause(Option<u64>);

impl Cause {
    /// The cause of the call that has just failed. Calls that fail only because their task unwinds all have the same one.
    #[cold]
    pub fn current() -> Cause {
        Cause(innermost().filter(|node| node.is_cancelled()).map(|node| node.number_of_cause()))
    }
}

/// The running task's innermost node, if that is cancelled.
fn cancelled_node() -> Option<Rc<Node>> {
    with_task(|_, task| task.position.node())?.filter(|node| node.is_cancelled())
}

/// Passes on why a call fails, and tells any `Region::witness` that the calling code is in.
#[cold]
pub fn cut_short(why: GaveUp) -> GaveUp {
    if let Some(node) = innermost_so_far() {
        node.note_call_cut_short();
    }
    why
}
