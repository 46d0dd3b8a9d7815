//! What `Pool` and `BlockingPool` have in common: the shelf, its permits and rules, and a daemon that closes expired values.

use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{io, mem};

use super::{Latch, Semaphore, SemaphorePermit};
use crate::scheduler::{GaveUp, in_task, now, wait_within};
use crate::select::arms::RecvArm;
use crate::sync::shelf::{Rules, Shelf};
use crate::sys::lock;
use crate::task;

/// A value that comes back may expire before the one that the daemon is waiting for. So the daemon also looks at a quarter of the
/// shortest limit, but no more often than this.
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);

pub(super) type Check<C> = Box<dyn Fn(&mut C) -> bool + Send + Sync>;

/// Makes the interrupt for a value.
pub(super) type Interrupter<C> = Box<dyn Fn(&C) -> Box<dyn FnOnce() + Send> + Send + Sync>;

type StartSweeper<C> = fn(&Arc<Shared<C>>, Rules);

pub(super) struct Stock<C> {
    pub shared: Arc<Shared<C>>,
    pub rules: Rules,
    pub check: Option<Check<C>>,
    pub interrupter: Option<Interrupter<C>>,
    /// Set by `max_idle` and `max_age`. It is a function pointer, so that other pools need no `C: 'static`.
    pub start_sweeper: Option<StartSweeper<C>>,
}

pub(super) struct Shared<C> {
    /// A permit stands for one value, opened or not.
    pub permits: Semaphore,
    size: usize,
    pub shelf: Shelf<C>,
    has_sweeper: Mutex<bool>,
    is_pool_dropped: Latch,
}

impl<C> Stock<C> {
    #[track_caller]
    pub fn new(size: usize, close: fn(C)) -> Stock<C> {
        assert!(size > 0, "a pool needs room for at least one value");
        let shared = Arc::new(Shared {
            permits: Semaphore::new(size),
            size,
            shelf: Shelf::new(close),
            has_sweeper: Mutex::new(false),
            is_pool_dropped: Latch::new(),
        });
        let rules = Rules::default();
        Stock { shared, rules, check: None, interrupter: None, start_sweeper: None }
    }

    /// Call this after each lease.
    pub fn watch_ages(&self) {
        if let Some(start_sweeper) = self.start_sweeper {
            start_sweeper(&self.shared, self.rules);
        }
    }
}

impl<C> Drop for Stock<C> {
    fn drop(&mut self) {
        self.shared.is_pool_dropped.set();
        drop(self.shared.shelf.take_all());
    }
}

impl<C> Shared<C> {
    #[track_caller]
    pub fn wait_for_place(&self, limit: Option<Duration>) -> io::Result<SemaphorePermit<'_>> {
        self.permits.acquire_for("a value from a pool", 1, limit)
    }

    fn has_values(&self) -> bool {
        self.permits.available_permits() < self.size || self.shelf.next_expiry().is_some()
    }
}

/// The daemon that closes expired values. It lasts while the pool has any values.
pub(super) struct Sweeper<C>(Arc<Shared<C>>);

impl<C: 'static> Sweeper<C> {
    pub fn start(shared: &Arc<Shared<C>>, rules: Rules) {
        if in_task() && !mem::replace(&mut lock(&shared.has_sweeper), true) {
            let sweeper = Sweeper(shared.clone());
            // If there is no daemon, leases still close what has expired.
            let _ =
                task::Builder::new().name("pool").daemon(true).spawn(move || sweeper.sweep(rules));
        }
    }

    fn sweep(self, rules: Rules) -> io::Result<()> {
        let shortest = rules.max_idle.into_iter().chain(rules.max_age).min().unwrap_or_default();
        let (shared, longest_pause) = (self.0.clone(), SHORTEST_PAUSE.max(shortest / 4));
        while shared.has_values() {
            let until_expiry =
                shared.shelf.next_expiry().map(|it| it.saturating_duration_since(now()));
            if until_expiry == Some(Duration::ZERO) {
                let _permit = shared.wait_for_place(None)?;
                shared.shelf.close_one_that_has_expired();
                continue;
            }
            let pause = until_expiry.map_or(longest_pause, |it| it.min(longest_pause));
            match wait_within(&mut shared.is_pool_dropped.event(), Some(pause)) {
                Err(GaveUp::TimedOut) => {}
                ended => return ended?,
            }
        }
        drop(self);
        // A lease on another thread may have ended just now, and counted on this daemon.
        if shared.has_values() {
            Sweeper::start(&shared, rules);
        }
        Ok(())
    }
}

impl<C> Drop for Sweeper<C> {
    fn drop(&mut self) {
        *lock(&self.0.has_sweeper) = false;
    }
}

/// The settings of a pool that has a field `stock`.
macro_rules! pool_settings {
    ($pool:ident) => {
        /// Asks `check` before each lease of an idle value, and replaces the value if it says no. A round trip, such as a ping,
        /// finds every connection that has died.
        ///
        /// A lease's own `Err` then no longer drops its value, which is checked at once instead. If that takes over half a second, as
        /// behind rows that the lease has left unread, the check is cut short, and so the value is interrupted and dropped.
        #[must_use]
        pub fn check(mut self, check: impl Fn(&mut C) -> bool + Send + Sync + 'static) -> $pool<C> {
            self.stock.check = Some(Box::new(check));
            self
        }

        /// Fails a caller with `TimedOut` once it has queued for `limit`. Set it well below the callers' deadline. Otherwise, when the
        /// pool is overloaded, each value goes to a caller whose time is nearly up, and hardly any lease ends well.
        #[must_use]
        pub fn max_wait(mut self, limit: std::time::Duration) -> $pool<C> {
            self.stock.rules.max_wait = Some(limit);
            self
        }

        /// Drops a value that has been idle for `limit`.
        ///
        /// A [daemon](crate::task::Builder::daemon) of a run that uses the pool sees to that, at most a quarter of `limit` late. With
        /// no run, the next lease does.
        #[must_use]
        pub fn max_idle(mut self, limit: std::time::Duration) -> $pool<C>
        where
            C: 'static,
        {
            self.stock.rules.max_idle = Some(limit);
            self.stock.start_sweeper = Some(super::stock::Sweeper::start);
            self
        }

        /// Begins no lease of a value that was opened `limit` ago, and drops it as [`max_idle`](Self::max_idle) does.
        #[must_use]
        pub fn max_age(mut self, limit: std::time::Duration) -> $pool<C>
        where
            C: 'static,
        {
            self.stock.rules.max_age = Some(limit);
            self.stock.start_sweeper = Some(super::stock::Sweeper::start);
            self
        }

        /// Says how to stop the server's work for a lease that is cut short. `interrupter` makes a closure from a value, as from its
        /// cancel token, and [`with`](Self::with) tells when that is called. The value's place stays taken meanwhile, so the
        /// pool's size bounds the load on the server.
        #[must_use]
        pub fn interrupter<I: FnOnce() + Send + 'static>(
            mut self,
            interrupter: impl Fn(&C) -> I + Send + Sync + 'static,
        ) -> $pool<C> {
            self.stock.interrupter = Some(Box::new(move |value| Box::new(interrupter(value))));
            self
        }
    };
}

pub(super) use pool_settings;
