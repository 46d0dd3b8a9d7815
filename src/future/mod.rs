//! Async code on this scheduler: futures as tasks, with our timers and our streams.
//!
//! ```
//! use std::time::Duration;
//! use turnwise::future::{self, Io};
//!
//! let heard = turnwise::run(|| {
//!     let (reader, writer) = turnwise::io::pipe()?;
//!     future::spawn(async move {
//!         future::sleep(Duration::from_millis(1)).await;
//!         Io::new(writer).write_all(b"hello").await
//!     });
//!     std::io::read_to_string(reader)
//! })?;
//! assert_eq!(heard, "hello");
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! # Blocking calls in a poll
//!
//! A future may make any of this crate's blocking calls. Its task parks, and others run. But the rest of that
//! future stands still meanwhile, so a `join!` or a timeout round the call waits for it.
//!
//! # Wakers
//!
//! A waker may be used from any thread, at any time and any number of times. From the future's own thread it takes
//! no lock and no system call.
//!
//! Nothing shows where a clone of a waker has gone. So while other code holds one, as another crate's channel does,
//! the run reports no deadlock. Virtual time does not wait for such a clone.

mod block_on;
#[cfg(feature = "futures-io")]
mod futures_io;
mod io;
mod sleep;

pub(crate) use block_on::Completion;
pub use block_on::block_on;
pub use io::Io;
pub(crate) use io::async_write_methods;
pub use sleep::{Sleep, sleep, sleep_until};

pub use crate::io::polled::{Readable, Writable};
pub use crate::task::join::Join;
use crate::task::{Builder, JoinHandle, spawned};

/// Appends a task that polls `future` to the run list. It holds a stack only while it is polled.
///
/// [`task::Builder::spawn_future`](Builder::spawn_future) can name it or make it a daemon, and
/// [`Scope::spawn_future`](crate::Scope::spawn_future) lets it borrow.
///
/// ```
/// use turnwise::future;
///
/// let sum = turnwise::run(|| {
///     let plain = turnwise::spawn(|| 1);
///     future::spawn(async { plain.await.unwrap() + 2 }).join()?
/// })?;
/// assert_eq!(sum, 3);
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// # Cancellation
///
/// A [cancelled](crate#cancellation) task drops its future, and its result is that error. If a wake-up
/// had already put the task on the run list, the future gets that one poll first, and an output from it stands.
///
/// # Panics
///
/// Outside a task, and if no stack can be had. If there is none for a later poll, that poll waits for one.
#[inline]
#[track_caller]
pub fn spawn<F>(future: F) -> JoinHandle<std::io::Result<F::Output>>
where
    F: IntoFuture + 'static,
{
    spawned(Builder::new().spawn_future(future))
}
