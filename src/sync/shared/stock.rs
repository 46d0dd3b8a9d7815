//! What `Pool` and `BlockingPool` have in common: the shelf, its permits and rules, and a daemon that closes expired values.

use std::sync::{Arc, Mutex};
use std::{io, mem};

use super::{Latch, Semaphore, SemaphorePermit};
use crate::scheduler::{GaveUp, in_task, now, wait_within};
use crate::select::arms::RecvArm;
use crate::sync::shelf::{Rules, Shelf};
use crate::sys::lock;
use crate::task;

pub(super) type Check<C> = Box<dyn Fn(&mut C) -> bool + Send + Sync>;

/// Makes the interrupt for a value.
pub(super) type Interrupter<C> = Box<dyn Fn(&C) -> Box<dyn FnOnce() + Send> + Send + Sync>;

pub(super) struct Stock<C> {
    pub shared: Arc<Shared<C>>,
    pub rules: Rules,
    pub check: Option<Check<C>>,
    pub interrupter: Option<Interrupter<C>>,
    /// It is set with the ages. As a pointer, it spares pools with none the bound `C: 'static`.
    pub start_sweeper: Option<fn(&Arc<Shared<C>>)>,
}

pub(super) struct Shared<C> {
    /// A permit stands for one value, opened or not.
    pub permits: Semaphore,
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
            start_sweeper(&self.shared);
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
    pub fn wait_for_place(&self) -> io::Result<SemaphorePermit<'_>> {
        self.permits.acquire_for("a value from a pool", 1, None)
    }
}

/// The daemon's hold on a pool. It ends when no value is idle.
pub(super) struct Sweeper<C>(Arc<Shared<C>>);

impl<C: 'static> Sweeper<C> {
    pub fn start(shared: &Arc<Shared<C>>) {
        if in_task() && !mem::replace(&mut lock(&shared.has_sweeper), true) {
            let sweeper = Sweeper(shared.clone());
            // If there is no daemon, leases still close what has expired.
            let _ = task::Builder::new().name("pool").daemon(true).spawn(move || sweeper.sweep());
        }
    }

    fn sweep(self) -> io::Result<()> {
        while let Some(expiry) = self.0.shelf.next_expiry() {
            let pause = expiry.saturating_duration_since(now());
            match wait_within(&mut self.0.is_pool_dropped.event(), Some(pause)) {
                Err(GaveUp::TimedOut) => {}
                ended => return ended?,
            }
            let _permit = self.0.wait_for_place()?;
            self.0.shelf.close_one_that_has_expired();
        }
        let shared = self.0.clone();
        drop(self);
        // A lease on another thread may have ended just now, and counted on this daemon.
        if shared.shelf.next_expiry().is_some() {
            Sweeper::start(&shared);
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
        /// finds every connection that has died. A lease's own `Err` then no longer drops its value.
        #[must_use]
        pub fn check(mut self, check: impl Fn(&mut C) -> bool + Send + Sync + 'static) -> $pool<C> {
            self.stock.check = Some(Box::new(check));
            self.stock.rules.keeps_after_error = true;
            self
        }

        /// Drops a value that has been idle for `limit`.
        ///
        /// A [daemon](crate::task::Builder::daemon) of a run that uses the pool sees to that. With no run, the next lease does.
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
