//! Why a join has no result.

use std::any::Any;
use std::sync::{Mutex, PoisonError};
use std::{error, fmt, io};

use super::Identity;
use crate::panics::{self, Payload};
use crate::scheduler::{GaveUp, cause_if_cancelled};
use crate::time::TimeoutError;

/// Why `join` has no result. `Cancelled` and `TimedOut` speak of the caller, not of the task.
///
/// ```
/// use turnwise::JoinError;
///
/// match turnwise::run(|| turnwise::spawn(|| panic!("boom")).join()) {
///     Err(JoinError::Panicked(panic)) => assert_eq!(panic.message(), Some("boom")),
///     _ => unreachable!(),
/// }
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub enum JoinError {
    /// The task panicked.
    Panicked(Panic),
    /// The caller was [cancelled](crate#cancellation) before the task ended.
    Cancelled,
    /// The caller's [`timeout`](crate::timeout) expired before the task ended.
    TimedOut,
}

/// A task's panic. It prints with the task's name and spawn site.
pub struct Panic(Box<Details>);

struct Details {
    task: Identity,
    message: Option<String>,
    /// The mutex only makes the error `Sync`.
    payload: Mutex<Payload>,
}

impl Panic {
    pub(super) fn new(task: Identity, payload: Payload) -> Panic {
        let message = panics::message(&payload).map(str::to_owned);
        Panic(Box::new(Details { task, message, payload: Mutex::new(payload) }))
    }

    /// The task that panicked.
    pub fn task(&self) -> &Identity {
        &self.0.task
    }

    /// The panic's text, if its payload is a string.
    pub fn message(&self) -> Option<&str> {
        self.0.message.as_deref()
    }

    /// The payload, as for [`std::panic::resume_unwind`].
    pub fn into_payload(self) -> Box<dyn Any + Send> {
        self.0.payload.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Display for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} panicked", self.task())?;
        match self.message() {
            Some(message) => write!(f, ": {message}"),
            None => Ok(()),
        }
    }
}

impl fmt::Debug for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            JoinError::Panicked(panic) => panic.fmt(f),
            JoinError::Cancelled => f.write_str("cancelled while joining a task"),
            JoinError::TimedOut => f.write_str("timed out while joining a task"),
        }
    }
}

impl error::Error for JoinError {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        cause_if_cancelled(matches!(self, JoinError::Cancelled))
    }
}

/// A panic stays a panic, so that its payload is not lost.
impl TimeoutError for JoinError {
    fn elapsed() -> JoinError {
        JoinError::TimedOut
    }

    fn timed_out(self) -> JoinError {
        match self {
            JoinError::Cancelled => JoinError::TimedOut,
            other => other,
        }
    }
}

impl From<JoinError> for io::Error {
    fn from(error: JoinError) -> io::Error {
        match error {
            JoinError::Cancelled => GaveUp::Cancelled.into(),
            JoinError::TimedOut => GaveUp::TimedOut.into(),
            JoinError::Panicked(_) => io::Error::other(error),
        }
    }
}
