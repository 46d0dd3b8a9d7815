//! Handles to spawned tasks.

use std::{fmt, io};

use super::job::JobRef;
use super::{Identity, JoinError};
use crate::scheduler::Event;
use crate::select::arms::FinishedArm;

/// A spawned task. Dropping the handle lets the task run on. Async code can `.await` it in place of `join`.
///
/// ```
/// use std::time::Duration;
/// use turnwise::{sleep, spawn, timeout};
///
/// turnwise::run(|| {
///     let task = spawn(|| sleep(Duration::MAX));
///     if timeout(Duration::from_millis(1), || task.wait()).is_err() {
///         task.cancel();
///     }
///     assert!(task.join().unwrap().is_err());
/// });
/// ```
///
/// A handle stays on its task's thread:
///
/// ```compile_fail,E0277
/// turnwise::run(|| {
///     let task = turnwise::spawn(|| ());
///     std::thread::spawn(move || task.is_finished());
/// });
/// ```
pub struct JoinHandle<T>(pub(super) JobRef<'static, T>);

/// A child of a [`scope`](super::scope). It has the methods of [`JoinHandle`].
pub struct ScopedJoinHandle<'scope, T>(pub(super) JobRef<'scope, T>);

macro_rules! handle_methods {
    ($name:ident $(<$lifetime:lifetime>)?) => {
        impl<T> $name<$($lifetime,)? T> {
            /// Waits for the task to end, and returns its result.
            ///
            /// # Errors
            ///
            /// If the task panicked, or if the *caller* is [cancelled](crate#cancellation) first,
            /// which lets the task run on. Joining a task that has ended never fails that way.
            #[inline(always)]
            #[track_caller]
            pub fn join(self) -> Result<T, JoinError> {
                self.0.join()
            }

            /// Waits for the task to end, and keeps the handle.
            ///
            /// # Errors
            ///
            /// If the caller is [cancelled](crate#cancellation) first.
            #[track_caller]
            pub fn wait(&self) -> io::Result<()> {
                Ok(self.0.wait()?)
            }

            /// [Cancels](crate#cancellation) the task and its scoped children, without waiting.
            ///
            /// A task that has not started still runs.
            pub fn cancel(&self) {
                self.0.cancel();
            }

            /// Whether the task has ended, so that `join` would not wait.
            pub fn is_finished(&self) -> bool {
                self.0.is_finished()
            }

            /// Which task this is, even after it has ended. It stands for std's `thread`.
            pub fn task(&self) -> Identity {
                self.0.identity()
            }
        }

        impl<T> FinishedArm for $name<$($lifetime,)? T> {
            fn event(&self) -> impl Event<Output = ()> {
                self.0.end()
            }
        }

        impl<T> fmt::Debug for $name<$($lifetime,)? T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).field("finished", &self.is_finished()).finish()
            }
        }
    };
}

handle_methods!(JoinHandle);
handle_methods!(ScopedJoinHandle<'_>);
