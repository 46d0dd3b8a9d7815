//! Channels between schedulers and plain threads, in any direction.
//!
//! They have the methods of the [local](super) ones, and their ends are `Send + Sync`. A call parks
//! its task or, outside one, blocks the thread. Tasks and threads are served in order of arrival, and
//! nobody overtakes a waiter, not even with `try_send` or `try_recv`. A bounded channel allocates its
//! capacity at once.
//!
//! ```
//! use turnwise::channel::shared;
//!
//! let (sender, receiver) = shared::bounded(8);
//! let thread = std::thread::spawn(move || (1..=100).try_for_each(|n| sender.send(n)));
//! assert_eq!(turnwise::run(|| receiver.iter().sum::<std::io::Result<u32>>()).unwrap(), 5050);
//! # thread.join().unwrap().unwrap();
//! ```

mod events;
#[cfg(all(test, turnwise_loom))]
mod models;
mod state;
mod unbounded;

use super::Side;
pub use super::{RecvError, SendError, TryRecvError, TrySendError};

super::ends::ends!(std::sync::Arc<state::Channel>);
