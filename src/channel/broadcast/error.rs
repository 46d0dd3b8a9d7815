//! Why a receive from a broadcast failed.

use std::{error, fmt, io};

use crate::channel;
use crate::scheduler::{GaveUp, cause_if_cancelled};

/// A receive did not happen. As an `io::Error`, `Disconnected` has the kind `UnexpectedEof`, and `Lagged` has `ConnectionAborted`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RecvError {
    /// The receiver has fallen behind, and has missed so many values.
    Lagged(u64),
    /// It has had every value, and every sender is gone.
    Disconnected,
    /// The caller was [cancelled](crate#cancellation).
    Cancelled,
    /// The caller's time ran out.
    TimedOut,
}

/// A receive could not happen at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TryRecvError {
    /// The receiver has had every value so far.
    Empty,
    /// It has fallen behind, and has missed so many values.
    Lagged(u64),
    /// It has had every value, and every sender is gone.
    Disconnected,
}

impl RecvError {
    pub(super) fn new(cause: GaveUp) -> RecvError {
        match cause {
            GaveUp::Cancelled => RecvError::Cancelled,
            GaveUp::TimedOut => RecvError::TimedOut,
        }
    }

    /// The same error of any other channel, or else how many values were missed.
    fn as_plain(self) -> Result<channel::RecvError, u64> {
        match self {
            RecvError::Lagged(count) => Err(count),
            RecvError::Disconnected => Ok(channel::RecvError::Disconnected),
            RecvError::Cancelled => Ok(channel::RecvError::Cancelled),
            RecvError::TimedOut => Ok(channel::RecvError::TimedOut),
        }
    }
}

impl crate::time::TimeoutError for RecvError {
    fn elapsed() -> RecvError {
        RecvError::TimedOut
    }

    fn timed_out(self) -> RecvError {
        RecvError::TimedOut
    }
}

impl fmt::Display for RecvError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_plain() {
            Ok(plain) => plain.fmt(f),
            Err(count) => write!(f, "the receiver is too slow, and has missed {count} values"),
        }
    }
}

impl fmt::Display for TryRecvError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            TryRecvError::Empty => channel::TryRecvError::Empty.fmt(f),
            TryRecvError::Lagged(count) => RecvError::Lagged(count).fmt(f),
            TryRecvError::Disconnected => RecvError::Disconnected.fmt(f),
        }
    }
}

impl error::Error for RecvError {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        cause_if_cancelled(*self == RecvError::Cancelled)
    }
}

impl error::Error for TryRecvError {}

impl From<RecvError> for io::Error {
    fn from(error: RecvError) -> io::Error {
        match error.as_plain() {
            Ok(plain) => plain.into(),
            // A server logs this kind as routine, which a slow client is.
            Err(_) => io::Error::new(io::ErrorKind::ConnectionAborted, error),
        }
    }
}
