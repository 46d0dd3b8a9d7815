//! Why a send or a receive failed.

use std::{error, fmt, io};

use crate::scheduler::{GaveUp, cause_if_cancelled};
use crate::time::TimeoutError;

const NO_RECEIVER: &str = "every receiver of the channel is gone";
const NO_SENDER: &str = "the channel is empty and every sender is gone";

/// A send did not happen. The error of a send gives the value back.
///
/// As an `io::Error`, `Disconnected` has the kind `BrokenPipe`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum SendError<T> {
    /// Every receiver is gone.
    Disconnected(T),
    /// The caller was [cancelled](crate#cancellation).
    Cancelled(T),
    /// The caller's time ran out.
    TimedOut(T),
    /// A [`timeout`](crate::timeout) has cut its closure short, which then returned `Ok`. So there is no value to give
    /// back. No send gives this. As an `io::Error`, it has the kind `TimedOut`.
    Elapsed,
}

/// A send could not happen at once. Each variant gives the value back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TrySendError<T> {
    /// There is no room, and no receiver is waiting.
    Full(T),
    /// Every receiver is gone.
    Disconnected(T),
}

/// A receive did not happen.
///
/// As an `io::Error`, `Disconnected` has the kind `UnexpectedEof`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RecvError {
    /// The channel is empty and every sender is gone.
    Disconnected,
    /// The caller was [cancelled](crate#cancellation).
    Cancelled,
    /// The caller's time ran out.
    TimedOut,
}

/// A receive could not happen at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TryRecvError {
    /// No value is queued, and no sender is waiting.
    Empty,
    /// The channel is empty and every sender is gone.
    Disconnected,
}

impl<T> SendError<T> {
    pub(super) fn new(cause: GaveUp, value: T) -> Self {
        match cause {
            GaveUp::Cancelled => SendError::Cancelled(value),
            GaveUp::TimedOut => SendError::TimedOut(value),
        }
    }

    /// The value that was not sent.
    ///
    /// # Panics
    ///
    /// On [`SendError::Elapsed`], which no send gives.
    #[track_caller]
    pub fn into_inner(self) -> T {
        match self {
            Self::Disconnected(value) | Self::Cancelled(value) | Self::TimedOut(value) => value,
            Self::Elapsed => {
                panic!("`SendError::Elapsed` comes from a timeout, and holds no value")
            }
        }
    }
}

impl<T> TrySendError<T> {
    /// The value that was not sent.
    pub fn into_inner(self) -> T {
        let (Self::Full(value) | Self::Disconnected(value)) = self;
        value
    }

    /// What a `try_send` means to a wait: its result, or `None` with the value put back in `place`.
    #[inline]
    pub(super) fn as_attempt(
        tried: Result<(), Self>,
        place: &mut Option<T>,
    ) -> Option<Result<(), SendError<T>>> {
        match tried {
            Ok(()) => Some(Ok(())),
            Err(Self::Disconnected(value)) => Some(Err(SendError::Disconnected(value))),
            Err(Self::Full(value)) => {
                *place = Some(value);
                None
            }
        }
    }
}

impl RecvError {
    #[inline]
    pub(super) fn new(cause: GaveUp) -> Self {
        match cause {
            GaveUp::Cancelled => RecvError::Cancelled,
            GaveUp::TimedOut => RecvError::TimedOut,
        }
    }
}

impl TryRecvError {
    /// What a `try_recv` means to a wait.
    #[inline]
    pub(super) fn as_attempt<T>(tried: Result<T, Self>) -> Option<Result<T, RecvError>> {
        match tried {
            Ok(value) => Some(Ok(value)),
            Err(Self::Disconnected) => Some(Err(RecvError::Disconnected)),
            Err(Self::Empty) => None,
        }
    }
}

impl<T> TimeoutError for SendError<T> {
    fn elapsed() -> Self {
        SendError::Elapsed
    }

    fn timed_out(self) -> Self {
        match self {
            SendError::Elapsed => SendError::Elapsed,
            unsent => SendError::TimedOut(unsent.into_inner()),
        }
    }
}

impl TimeoutError for RecvError {
    fn elapsed() -> Self {
        RecvError::TimedOut
    }

    fn timed_out(self) -> Self {
        RecvError::TimedOut
    }
}

/// Leaves the value out, so that `unwrap` works for any `T`.
impl<T> fmt::Debug for SendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Disconnected(_) => "Disconnected(..)",
            Self::Cancelled(_) => "Cancelled(..)",
            Self::TimedOut(_) => "TimedOut(..)",
            Self::Elapsed => "Elapsed",
        })
    }
}

impl<T> fmt::Debug for TrySendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if let Self::Full(_) = self { "Full(..)" } else { "Disconnected(..)" })
    }
}

impl<T> fmt::Display for SendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Disconnected(_) => NO_RECEIVER,
            Self::Cancelled(_) => "cancelled while sending",
            Self::TimedOut(_) => "timed out while sending",
            Self::Elapsed => "timed out",
        })
    }
}

impl<T> fmt::Display for TrySendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if let Self::Full(_) = self { "the channel is full" } else { NO_RECEIVER })
    }
}

impl fmt::Display for RecvError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Disconnected => NO_SENDER,
            Self::Cancelled => "cancelled while receiving",
            Self::TimedOut => "timed out while receiving",
        })
    }
}

impl fmt::Display for TryRecvError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if let Self::Empty = self { "the channel is empty" } else { NO_SENDER })
    }
}

impl<T> error::Error for SendError<T> {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        cause_if_cancelled(matches!(self, SendError::Cancelled(_)))
    }
}

impl error::Error for RecvError {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        cause_if_cancelled(*self == RecvError::Cancelled)
    }
}

impl<T> error::Error for TrySendError<T> {}
impl error::Error for TryRecvError {}

impl<T> From<SendError<T>> for io::Error {
    fn from(error: SendError<T>) -> io::Error {
        match error {
            SendError::Disconnected(_) => io::Error::new(io::ErrorKind::BrokenPipe, NO_RECEIVER),
            SendError::Cancelled(_) => GaveUp::Cancelled.into(),
            SendError::TimedOut(_) | SendError::Elapsed => GaveUp::TimedOut.into(),
        }
    }
}

impl From<RecvError> for io::Error {
    fn from(error: RecvError) -> io::Error {
        match error {
            RecvError::Disconnected => io::Error::new(io::ErrorKind::UnexpectedEof, NO_SENDER),
            RecvError::Cancelled => GaveUp::Cancelled.into(),
            RecvError::TimedOut => GaveUp::TimedOut.into(),
        }
    }
}
