//! A task's handle as a future.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use super::job::JobRef;
use super::{JoinError, JoinHandle, ScopedJoinHandle};
use crate::scheduler::PollBudget;

/// What a [`JoinHandle`] or a [`ScopedJoinHandle`] becomes when it is awaited. Dropping it lets the task run on.
///
/// It gives the task's result, or [`JoinError::Panicked`]. Like the handle, it stays on its thread.
#[must_use = "a future does nothing until it is awaited"]
pub struct Join<'scope, T>(JobRef<'scope, T>, PollBudget);

/// The result lies in the task's allocation, so nothing here is pinned.
impl<T> Unpin for Join<'_, T> {}

impl<T> Join<'_, T> {
    /// As [`JoinHandle::cancel`].
    pub fn cancel(&self) {
        self.0.cancel();
    }

    /// As [`JoinHandle::is_finished`].
    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }
}

impl<T> Future for Join<'_, T> {
    type Output = Result<T, JoinError>;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Join(job, budget) = self.get_mut();
        job.poll_join(context, budget)
    }
}

impl<T> Drop for Join<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.0.stop_awaiting();
    }
}

impl<T> fmt::Debug for Join<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Join").field("finished", &self.is_finished()).finish()
    }
}

impl<T> IntoFuture for JoinHandle<T> {
    type Output = Result<T, JoinError>;
    type IntoFuture = Join<'static, T>;

    fn into_future(self) -> Join<'static, T> {
        Join(self.0, PollBudget::default())
    }
}

impl<'scope, T> IntoFuture for ScopedJoinHandle<'scope, T> {
    type Output = Result<T, JoinError>;
    type IntoFuture = Join<'scope, T>;

    fn into_future(self) -> Join<'scope, T> {
        Join(self.0, PollBudget::default())
    }
}
