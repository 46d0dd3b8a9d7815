//! Locks, a latch, a cell and pools that tasks on any core and plain threads can share.
//!
//! They are `Send + Sync`. A call parks its task or, outside one, blocks the thread. Tasks and threads are served in
//! order of arrival, and one that is [cancelled](crate#cancellation) while it waits takes no lock or permit.
//!
//! Another thread could always end a wait on these, so no deadlock or cycle is reported for it. Within one thread,
//! the [local locks](super) do report them, and are faster.

mod blocking_pool;
mod latch;
mod mutex;
mod once_cell;
mod permits;
mod pool;
mod semaphore;
mod stock;

pub use blocking_pool::BlockingPool;
pub use latch::Latch;
pub(crate) use latch::Trigger;
pub use mutex::{Mutex, MutexGuard};
pub use once_cell::OnceCell;
pub use pool::Pool;
pub use semaphore::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
