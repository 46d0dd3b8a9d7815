//! A channel that gives each value to every receiver, on any thread.
//!
//! A send never waits, so a slow receiver holds nobody up. The channel keeps the latest values, and a receiver that falls further
//! behind is told how many it has missed.
//!
//! ```
//! use turnwise::channel::broadcast::{self, RecvError};
//!
//! let (sender, early) = broadcast::channel(2);
//! sender.send("one");
//! let late = sender.subscribe();
//! assert_eq!([sender.send("two"), sender.send("three")], [2, 2]);
//! assert_eq!([early.recv(), early.recv()], [Err(RecvError::Lagged(1)), Ok("two")]);
//! assert_eq!(late.recv(), Ok("two"));
//! ```

mod error;
mod history;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};
use std::{fmt, mem};

use crate::scheduler::{Event, InTurn, Key, Queue, Reason, Sleeper, Token, claim, wait_within};
use crate::select::arms::RecvArm;
use crate::sync::shared;
use crate::sys::lock;
pub use error::{RecvError, TryRecvError};
use history::History;

const LABEL: &str = "a value from a broadcast";

/// A channel that keeps up to `capacity` values for its slowest receiver. A value is dropped once all have had it, so
/// a large capacity costs nothing while they keep up. Make it larger than any burst, which can end before another thread has woken.
///
/// # Panics
///
/// If `capacity` is zero.
#[track_caller]
pub fn channel<T: Clone>(capacity: usize) -> (Sender<T>, Receiver<T>) {
    weighted(capacity, |_| 1)
}

/// As [`channel`], but each value takes up its `weight` of the capacity, such as its size in bytes. The latest is kept however
/// heavy it is, and none weighs less than 1.
///
/// # Panics
///
/// If `capacity` is zero.
#[track_caller]
pub fn weighted<T: Clone>(capacity: usize, weight: fn(&T) -> usize) -> (Sender<T>, Receiver<T>) {
    assert!(capacity > 0, "a broadcast needs room for at least one value");
    let state = State { history: History::new(capacity), senders: 1, waiters: Queue::new() };
    let sender =
        Sender { channel: Arc::new(Channel { state: state.into(), news: 0.into() }), weight };
    let receiver = sender.subscribe();
    (sender, receiver)
}

struct Channel<T> {
    state: Mutex<State<T>>,
    /// A receiver whose position is below this need not wait. It changes under the lock, as the waiters are taken away. Reading it with
    /// no lock is for the benchmark row `channel-broadcast`.
    news: AtomicU64,
}

impl<T> Channel<T> {
    fn announce(&self, mut state: MutexGuard<'_, State<T>>, news: u64) {
        self.news.store(news, Relaxed);
        let mut waiters = mem::take(&mut state.waiters);
        drop(state);
        while let Some(sleeper) = waiters.pop() {
            sleeper.wake();
        }
    }
}

/// Cloning a value and dropping one are user code, so neither is done under the lock.
struct State<T> {
    history: History<T>,
    senders: usize,
    /// A send, and the drop of the last sender, take all of these away.
    waiters: Queue<Sleeper>,
}

/// The sending end of a broadcast. It can be cloned.
pub struct Sender<T> {
    channel: Arc<Channel<T>>,
    weight: fn(&T) -> usize,
}

impl<T> Sender<T> {
    /// Sends `value`, and returns how many receivers there are. With none, it is dropped. It never switches tasks.
    pub fn send(&self, value: T) -> usize {
        let (weight, value) = ((self.weight)(&value).max(1), Arc::new(value));
        let mut state = lock(&self.channel.state);
        let (_dropped, receivers) = (state.history.push(value, weight), state.history.readers());
        let end = state.history.end();
        self.channel.announce(state, end);
        receivers
    }

    /// A new receiver, which gets what is sent from now on.
    pub fn subscribe(&self) -> Receiver<T> {
        let position = lock(&self.channel.state).history.add_reader();
        Receiver { channel: self.channel.clone(), position: shared::Mutex::new(position) }
    }

    /// How many receivers there are.
    pub fn receiver_count(&self) -> usize {
        lock(&self.channel.state).history.readers()
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Sender<T> {
        lock(&self.channel.state).senders += 1;
        Sender { channel: self.channel.clone(), weight: self.weight }
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        let mut state = lock(&self.channel.state);
        state.senders -= 1;
        if state.senders == 0 {
            self.channel.announce(state, u64::MAX);
        }
    }
}

/// A receiving end of a broadcast. It also fits a `recv` arm of [`select!`](crate::select).
pub struct Receiver<T> {
    channel: Arc<Channel<T>>,
    /// The number of its next value. Tasks that share a receiver take turns at this lock.
    position: shared::Mutex<u64>,
}

impl<T: Clone> Receiver<T> {
    /// Takes the next value, and waits for one if need be.
    ///
    /// # Errors
    ///
    /// - `Lagged` if values have been missed. The next call gives the oldest that is left.
    /// - `Disconnected` once every sender is gone and all values have been taken.
    /// - On [cancellation](crate#cancellation), which takes no value.
    #[track_caller]
    pub fn recv(&self) -> Result<T, RecvError> {
        wait_within(&mut self.event(), None).map_err(RecvError::new)?
    }

    /// As [`Receiver::recv`], but gives `TimedOut` after `limit`.
    #[track_caller]
    pub fn recv_timeout(&self, limit: Duration) -> Result<T, RecvError> {
        wait_within(&mut self.event(), Some(limit)).map_err(RecvError::new)?
    }

    /// Takes the next value if that needs no waiting. It never switches tasks.
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        let mut position = self.position.try_lock().ok_or(TryRecvError::Empty)?;
        take(&self.channel.state, &mut position)
    }
}

fn take<T: Clone>(state: &Mutex<State<T>>, position: &mut u64) -> Result<T, TryRecvError> {
    let mut state = lock(state);
    let value = state.history.read(position).map_err(TryRecvError::Lagged)?;
    let none = if state.senders == 0 { TryRecvError::Disconnected } else { TryRecvError::Empty };
    drop(state);
    value.map(Arc::unwrap_or_clone).ok_or(none)
}

impl<T: Clone> RecvArm for Receiver<T> {
    type Output = Result<T, RecvError>;

    fn event(&self) -> impl Event<Output = Self::Output> {
        let channel = &*self.channel;
        InTurn::new(self.position.locking(LABEL), |position| Receiving {
            channel,
            position,
            key: None,
        })
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        let unread = lock(&self.channel.state).history.remove_reader(*self.position.get_mut());
        drop(unread);
    }
}

struct Receiving<'a, T> {
    channel: &'a Channel<T>,
    position: shared::MutexGuard<'a, u64>,
    key: Option<Key>,
}

impl<T> Receiving<'_, T> {
    fn has_news(&self) -> bool {
        *self.position < self.channel.news.load(Relaxed)
    }

    /// False if there is no need to wait.
    fn join_line(&mut self, sleeper: Sleeper) -> bool {
        let mut state = lock(&self.channel.state);
        self.key = (!self.has_news()).then(|| state.waiters.push(sleeper));
        self.key.is_some()
    }
}

impl<T: Clone> Event for Receiving<'_, T> {
    type Output = Result<T, RecvError>;

    fn label(&self) -> &'static str {
        LABEL
    }

    fn attempt(&mut self) -> Option<Self::Output> {
        if !self.has_news() {
            return None;
        }
        match take(&self.channel.state, &mut self.position) {
            Ok(value) => Some(Ok(value)),
            Err(TryRecvError::Lagged(count)) => Some(Err(RecvError::Lagged(count))),
            Err(TryRecvError::Disconnected) => Some(Err(RecvError::Disconnected)),
            Err(TryRecvError::Empty) => None,
        }
    }

    fn enlist(&mut self, token: Token) {
        if !self.join_line(Sleeper::task(token)) {
            claim(token);
        }
    }

    fn delist(&mut self, _: Reason) -> Option<Self::Output> {
        let key = self.key.take().filter(|_| !self.has_news())?;
        let mut state = lock(&self.channel.state);
        if !self.has_news() {
            state.waiters.remove(key);
        }
        None
    }

    fn block_thread(&mut self, until: Option<Instant>) -> Option<Self::Output> {
        if self.join_line(Sleeper::this_thread()) {
            Sleeper::block_thread(until);
        }
        self.delist(Reason::EVENT)
    }
}

impl<T> fmt::Debug for Sender<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sender").field("receivers", &self.receiver_count()).finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for Receiver<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receiver").finish_non_exhaustive()
    }
}
