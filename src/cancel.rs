//! Recognising cancellation, holding it off, and passing it on from an iterator.

use std::error::Error;
use std::{io, iter};

use crate::scheduler::{AskedToStop, Cause, Region};

/// Runs `work` with [cancellation](crate#cancellation) from outside held off, for clean-up.
///
/// A [`timeout`](crate::timeout) inside still works, and is the way to bound the clean-up. The
/// children of a [`scope`](crate::scope) inside are shielded too.
///
/// ```
/// use std::time::Duration;
/// use turnwise::{shield, sleep, spawn};
///
/// turnwise::run(|| {
///     let task = spawn(|| {
///         assert!(sleep(Duration::from_secs(60)).is_err());
///         shield(|| sleep(Duration::from_millis(1)))
///     });
///     task.cancel();
///     assert!(task.join().unwrap().is_ok());
/// });
/// ```
pub fn shield<T>(work: impl FnOnce() -> T) -> T {
    let _region = Region::shield();
    work()
}

/// Whether `error` says that the call was [cancelled](crate#cancellation).
///
/// It follows the error's sources. To ask about a library's own error, wrap it in `io::Error::other`.
///
/// ```
/// turnwise::run(|| {
///     let task = turnwise::spawn(turnwise::yield_now);
///     task.cancel();
///     assert!(turnwise::is_cancelled(&task.join().unwrap().unwrap_err()));
/// });
/// ```
pub fn is_cancelled(error: &io::Error) -> bool {
    iter::successors(error.source(), |&cause| cause.source()).any(|cause| cause.is::<AskedToStop>())
}

/// Makes an iterator give one error for a cancellation, and then end. So a loop that skips errors ends too.
///
/// The iterator is not spent by that. Outside the cancellation it goes on, and has missed nothing.
#[derive(Debug, Default)]
pub(crate) struct CancelOnce {
    /// The cancellation that the last call has met.
    told: Option<Cause>,
}

impl CancelOnce {
    /// What the iterator gives for the result of its call.
    #[inline]
    pub fn pass_on<T>(&mut self, item: io::Result<T>) -> Option<io::Result<T>> {
        let cause = item.as_ref().is_err_and(is_cancelled).then(Cause::current);
        let told = std::mem::replace(&mut self.told, cause);
        (cause.is_none() || cause != told).then_some(item)
    }
}
