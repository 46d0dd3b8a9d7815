//! A pool of clients that block their thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fmt, io, iter};

use super::stock::{Shared, Stock, pool_settings};
use crate::sync::shelf::{Rules, clean_up};
use crate::unblock::{MOST_INTERRUPTS, run_interruptible, unblock, unblock_in_any_case};

/// As [`Pool`](super::Pool), for a client that blocks its thread, such as those of postgres, redis and rusqlite. It opens,
/// checks, uses and drops its values on the threads of [`unblock`](crate::unblock).
///
/// With an [interrupter](BlockingPool::interrupter), one [`timeout`](crate::timeout) covers the wait for a value, the
/// opening of one, its check and its use.
///
/// ```
/// use std::io::{self, ErrorKind};
/// use std::sync::mpsc;
/// use std::time::Duration;
/// use turnwise::{sync::shared::BlockingPool, timeout};
///
/// // A "connection" whose call ends only when it is interrupted.
/// let pool = BlockingPool::new(4, || Ok(mpsc::channel())).interrupter(|(sender, _)| {
///     let sender = sender.clone();
///     move || _ = sender.send(())
/// });
/// let ask = || pool.with(|(_, receiver)| receiver.recv().map_err(io::Error::other));
/// let outcome = turnwise::run(|| timeout(Duration::from_millis(20), ask));
/// assert_eq!(outcome.unwrap_err().kind(), ErrorKind::TimedOut);
/// ```
///
/// Dropping it in a task waits, for up to a second, until its values have been dropped.
pub struct BlockingPool<C: Send + 'static> {
    open: Arc<dyn Fn() -> io::Result<C> + Send + Sync>,
    stock: Stock<C>,
}

impl<C: Send + 'static> BlockingPool<C> {
    /// A pool of up to `size` values. If a caller gives up while `open` runs, its value goes to a later one.
    ///
    /// # Panics
    ///
    /// If `size` is zero.
    #[track_caller]
    pub fn new(
        size: usize,
        open: impl Fn() -> io::Result<C> + Send + Sync + 'static,
    ) -> BlockingPool<C> {
        BlockingPool { open: Arc::new(open), stock: Stock::new(size, drop_elsewhere) }
    }

    pool_settings!(BlockingPool);

    /// Leases a value to `work`, which runs on another thread and may borrow. While all are leased, callers queue in order.
    ///
    /// If the caller is cancelled, the check or `work` is interrupted and waited for, as in
    /// [`unblock_interruptible`](crate::unblock_interruptible), and the value is dropped. An interrupt that comes between two
    /// statements is lost, so three more are made beforehand, and follow after 50 ms, 200 ms and 1 s if need be. With no
    /// interrupter, work that has begun runs to its end.
    ///
    /// The value is also dropped if `work` panics. With no [check](BlockingPool::check), it is dropped if `work` fails, and a
    /// connection that the peer has closed fails one lease.
    ///
    /// # Errors
    ///
    /// That of `work` or of `open`, or [cancellation](crate#cancellation).
    #[track_caller]
    pub fn with<T: Send, E: From<io::Error> + Send>(
        &self,
        work: impl FnOnce(&mut C) -> Result<T, E> + Send,
    ) -> Result<T, E> {
        let Stock { shared, rules, check, interrupter, .. } = &self.stock;
        shared.wait_for_place()?.forget();
        let (place, mut work) = (Arc::new(Place(shared.clone())), Some(work));
        let attempt = |value: &mut C, is_new| {
            let is_given_up = &AtomicBool::new(false);
            let next_interrupt = || {
                let interrupt = interrupter.as_ref()?(value);
                Some(move || {
                    is_given_up.store(true, Relaxed);
                    interrupt();
                })
            };
            let interrupts = Vec::from_iter(iter::from_fn(next_interrupt).take(MOST_INTERRUPTS));
            let check_and_work = || {
                let is_fit = is_new || check.as_ref().is_none_or(|check| check(value));
                let work = work.take_if(|_| is_fit && !is_given_up.load(Relaxed))?;
                Some(work(value))
            };
            run_interruptible(interrupts, check_and_work).unwrap_or_else(|it| Some(Err(it.into())))
        };
        let result = shared.shelf.lend(*rules, || self.open(place.clone()), attempt, |_| {});
        self.stock.watch_ages();
        result
    }

    fn open(&self, place: Arc<Place<C>>) -> io::Result<C> {
        let (open, rules) = (self.open.clone(), self.stock.rules);
        let mut opened =
            unblock(move || open().map(|value| Opened { value: Some(value), rules, place }))??;
        Ok(opened.value.take().expect("only this takes it"))
    }
}

fn drop_elsewhere<C: Send + 'static>(value: C) {
    clean_up(|| drop(unblock_in_any_case(|| drop(value))));
}

/// A permit. An opening that its caller has given up keeps it, so a server that does not answer ties up few threads.
struct Place<C>(Arc<Shared<C>>);

impl<C> Drop for Place<C> {
    fn drop(&mut self) {
        self.0.permits.add_permits(1);
    }
}

/// A new value, which goes on the shelf if nobody takes it.
struct Opened<C> {
    value: Option<C>,
    rules: Rules,
    place: Arc<Place<C>>,
}

impl<C> Drop for Opened<C> {
    fn drop(&mut self) {
        if let Some(value) = self.value.take() {
            self.place.0.shelf.put(value, self.rules);
        }
    }
}

impl<C: Send + 'static> Drop for BlockingPool<C> {
    fn drop(&mut self) {
        let values = self.stock.shared.shelf.take_all();
        if !values.is_empty() {
            drop_elsewhere(values);
        }
    }
}

impl<C: Send + 'static> fmt::Debug for BlockingPool<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BlockingPool")
            .field("idle", &self.stock.shared.shelf)
            .finish_non_exhaustive()
    }
}
