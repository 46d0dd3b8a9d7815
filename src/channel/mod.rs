//! Channels between the tasks of one scheduler. For other threads, see [`shared`]. To give each value to every receiver,
//! see [`broadcast`].
//!
//! Both ends can be cloned. Waiters are served first come, first served, and tasks that keep sending or
//! receiving get even shares. Once every sender is gone,
//! receivers get the values still queued and then `Disconnected`. Once every receiver is gone,
//! the queued values are dropped and senders get their value back.
//!
//! ```
//! use turnwise::channel;
//!
//! let sum = turnwise::run(|| {
//!     let (sender, receiver) = channel::bounded(2);
//!     turnwise::spawn(move || (1..=10).try_for_each(|n| sender.send(n)));
//!     receiver.iter().sum::<std::io::Result<u32>>()
//! })?;
//! assert_eq!(sum, 55);
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! The ends stay on their thread:
//!
//! ```compile_fail,E0277
//! let (sender, _receiver) = turnwise::channel::unbounded();
//! std::thread::spawn(move || sender.send(1));
//! ```

pub mod broadcast;
mod ends;
mod error;
mod local;
pub mod shared;

pub use error::{RecvError, SendError, TryRecvError, TrySendError};

ends::ends!(std::rc::Rc<local::Channel>);

/// One of a channel's two sides.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Sending,
    Receiving,
}

impl Side {
    fn opposite(self) -> Side {
        if self == Side::Sending { Side::Receiving } else { Side::Sending }
    }
}

/// Makes a waiter that has just been served yield before its next call.
///
/// Call this if that call would succeed, while others on its side have been served but have not run yet. Otherwise the
/// same task would be the first to run after every wait, and would use the whole buffer each time.
fn let_others_go_first() {
    crate::scheduler::yield_at_next_call();
}
