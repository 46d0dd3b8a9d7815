//! A pool of clients that block their thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fmt, io, iter};

use super::stock::{Shared, Stock, pool_settings};
use crate::scheduler::fail_call;
use crate::sync::shelf::{Attempt, Rules, clean_up};
use crate::unblock::{
    MOST_INTERRUPTS, detachable, run_interruptible, unblock, unblock_in_any_case,
};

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
    /// [`unblock_interruptible`](crate::unblock_interruptible), and the value is dropped. With no interrupter, work that has begun runs
    /// to its end.
    ///
    /// An interrupt that comes between two statements is lost. So the interrupter is called four times before each lease, and while the
    /// work goes on its interrupts are used in turn, with pauses of 50 ms, 200 ms and 1 s. One that hangs is left behind after 250 ms.
    ///
    /// The value is also dropped if `work` panics. With no [check](BlockingPool::check), it is dropped if `work` fails, and a
    /// connection that the peer has closed fails one lease.
    ///
    /// # Errors
    ///
    /// That of `work` or of `open`, `TimedOut` after [`max_wait`](BlockingPool::max_wait), or [cancellation](crate#cancellation).
    #[track_caller]
    pub fn with<T: Send, E: From<io::Error> + Send>(
        &self,
        work: impl FnOnce(&mut C) -> Result<T, E> + Send,
    ) -> Result<T, E> {
        let Stock { shared, rules, check, .. } = &self.stock;
        shared.wait_for_place(rules.max_wait)?.forget();
        let (place, mut work) = (Arc::new(Place(shared.clone())), Some(work));
        let attempt = |value: &mut C, is_new: bool| {
            let interrupts = self.interrupts(value);
            let mut has_begun = false;
            let check_and_work = |is_cancelled: &AtomicBool| {
                has_begun = true;
                if !is_new && check.as_ref().is_some_and(|check| !check(value)) {
                    return Some(Attempt::Unfit);
                }
                let work = work.take_if(|_| !is_cancelled.load(Relaxed))?;
                Some(Attempt::Used(work(value)))
            };
            match run_interruptible(interrupts, check_and_work) {
                Ok(attempt) => attempt.unwrap_or_else(|| Attempt::Unused(fail_call().into())),
                Err(error) if has_begun => Attempt::Used(Err(error.into())),
                Err(error) => Attempt::Unused(error),
            }
        };
        let recheck = |value: &mut C| {
            let Some(check) = check else { return false };
            run_interruptible(self.interrupts(value), |_| check(value)).unwrap_or(false)
        };
        let result =
            shared.shelf.lend(*rules, || self.open(place.clone()), attempt, recheck, |_| {});
        self.stock.watch_ages();
        result
    }

    fn interrupts(&self, value: &C) -> Vec<impl FnOnce() + Send + use<C>> {
        let next = || Some(detachable(self.stock.interrupter.as_ref()?(value)));
        iter::from_fn(next).take(MOST_INTERRUPTS).collect()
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
