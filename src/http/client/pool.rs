//! The connections that one client keeps in one run. A connection is driven by a daemon of the run that made it, so each
//! run has a pool of its own.
//!
//! A connection lives while the pool or a [`Lease`] holds it. The pool lets go of one that has ended, has been idle for too
//! long, is the oldest of too many idle ones, or is unused and answers no ping.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use super::builder::Settings;
use super::connection::{Connection, Driver};
use super::dial::Dials;
use super::http2::Doubt;
use super::route::Destination;
use crate::scheduler::{RunMark, labelled, later, now};
use crate::sys::lock;
use crate::{future, task};

#[derive(Default)]
pub(super) struct Pools(Mutex<Vec<(RunMark, Arc<Mutex<Pool>>)>>);

#[derive(Default)]
pub(super) struct Pool {
    entries: HashMap<u64, Entry>,
    groups: HashMap<Arc<Destination>, Group>,
    /// The entries that have no lease.
    idle: BTreeMap<Expiry, u64>,
    /// The source of ids, and of the order among equal times.
    count: u64,
    max_idle: usize,
    idle_timeout: Duration,
    /// While there are entries, a daemon removes those that expire.
    sweeper: Option<Sweeper>,
}

type Expiry = (Instant, u64);

#[derive(Default)]
struct Sweeper {
    waker: Option<Waker>,
    due: Option<Instant>,
}

/// The connections to one destination.
#[derive(Default)]
struct Group {
    /// The entries that may have room for a request: all in HTTP/2, and the idle ones in HTTP/1.
    open: BTreeSet<u64>,
    /// Dials that are under way hold this too.
    dials: Arc<Dials>,
    entries: usize,
}

struct Entry {
    connection: Arc<Connection>,
    leases: usize,
    idle_since: Instant,
    expiry: Option<Expiry>,
    doubt: Option<Doubt>,
}

/// One exchange's use of a connection.
pub(super) struct Lease {
    pub connection: Arc<Connection>,
    /// Whether the connection was made for this exchange.
    pub is_first: bool,
    /// What becomes of the connection when this is dropped.
    pub fate: Fate,
    id: u64,
    pool: Weak<Mutex<Pool>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Kept,
    /// The exchange was given up. Only HTTP/2 can go on after that, and only if the server answers a ping.
    GivenUp,
    Retired,
}

/// What a request finds in the pool.
pub(super) enum Found {
    Lease(Lease),
    /// A connection with room, if it proves to be alive.
    Doubt(Doubt),
    Nothing(Arc<Dials>),
}

/// Which connections a request will take.
#[derive(Clone, Copy)]
pub(super) struct Wish {
    pub takes_http1: bool,
    /// Whether to doubt an idle HTTP/2 connection that has unread input. In HTTP/1 the driver checks that.
    pub checks_input: bool,
}

impl Pools {
    pub fn of_this_run(&self, settings: &Settings) -> Arc<Mutex<Pool>> {
        let mut runs = lock(&self.0);
        if let Some((_, pool)) = runs.iter().find(|(run, _)| run.is_current()) {
            return pool.clone();
        }
        runs.retain(|(run, _)| !run.is_over());
        let mut pool = Pool::default();
        (pool.max_idle, pool.idle_timeout) = (settings.max_idle, settings.idle_timeout);
        runs.push((RunMark::current(), Arc::new(Mutex::new(pool))));
        runs[runs.len() - 1].1.clone()
    }
}

impl Pool {
    pub fn find(shared: &Arc<Mutex<Pool>>, destination: &Arc<Destination>, wish: Wish) -> Found {
        let (pool, now) = (&mut *lock(shared), now());
        pool.expire(now);
        let group = pool.groups.entry(destination.clone()).or_default();
        let mut doubted = None;
        let usable = group.open.iter().rev().copied().find(|id| {
            let entry = pool.entries.get_mut(id).expect("a group lists only entries");
            let Some(http2) = entry.connection.http2() else { return wish.takes_http1 };
            entry.doubt.take_if(|doubt| doubt.answered.is_set());
            let is_unchecked = wish.checks_input && entry.leases == 0 && entry.doubt.is_none();
            if is_unchecked && entry.connection.has_input() {
                entry.doubt = Some(http2.ping());
            }
            let has_room = entry.leases < http2.max_streams();
            if let Some(doubt) = entry.doubt.as_ref().filter(|it| has_room && now < it.until) {
                doubted = Some(doubt.clone());
            }
            has_room && entry.doubt.is_none()
        });
        match (usable, doubted) {
            (Some(id), _) => Found::Lease(pool.lease(shared, id, false)),
            (None, Some(doubt)) => Found::Doubt(doubt),
            (None, None) => Found::Nothing(group.dials.clone()),
        }
    }

    /// Adds a new connection, starts its daemon, and leases it.
    pub fn add(
        shared: &Arc<Mutex<Pool>>,
        (connection, driver, doubt): (Connection, Driver, Option<Doubt>),
    ) -> io::Result<Lease> {
        let (pool, daemon) = (&mut *lock(shared), task::Builder::new().daemon(true));
        if pool.sweeper.is_none() {
            daemon.clone().spawn_future(sweep(Arc::downgrade(shared)))?;
            pool.sweeper = Some(Sweeper::default());
        }
        pool.count += 1;
        let (id, weak) = (pool.count, Arc::downgrade(shared));
        daemon.spawn_future(async move {
            driver.await;
            if let Some(pool) = weak.upgrade() {
                lock(&pool).remove(id);
            }
        })?;
        let group = pool.groups.entry(connection.route.destination.clone()).or_default();
        group.entries += 1;
        group.open.insert(id);
        let connection = Arc::new(connection);
        pool.entries
            .insert(id, Entry { connection, leases: 0, idle_since: now(), expiry: None, doubt });
        Ok(pool.lease(shared, id, true))
    }

    /// Forgets a destination that has no connection, and no request that wants one.
    pub fn tidy(&mut self, destination: &Destination) {
        let is_unused = |group: &Group| group.entries == 0 && Arc::strong_count(&group.dials) == 1;
        if self.groups.get(destination).is_some_and(is_unused) {
            self.groups.remove(destination);
        }
    }

    fn lease(&mut self, shared: &Arc<Mutex<Pool>>, id: u64, is_first: bool) -> Lease {
        let entry = self.entries.get_mut(&id).expect("the caller has found it");
        entry.leases += 1;
        let connection = entry.connection.clone();
        self.file(id);
        Lease { connection, is_first, fate: Fate::GivenUp, id, pool: Arc::downgrade(shared) }
    }

    fn give_back(&mut self, id: u64, fate: Fate) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        match (fate, entry.connection.http2()) {
            (Fate::Kept, _) => {}
            (Fate::GivenUp, Some(http2)) => {
                entry.doubt.take_if(|doubt| doubt.answered.is_set());
                entry.doubt.get_or_insert_with(|| http2.ping());
            }
            _ => return self.remove(id),
        }
        (entry.leases, entry.idle_since) = (entry.leases - 1, now());
        self.file(id);
        while self.idle.len() > self.max_idle
            && let Some((_, oldest)) = self.idle.pop_first()
        {
            self.remove(oldest);
        }
    }

    /// Brings an entry's places in `open` and `idle` up to date.
    fn file(&mut self, id: u64) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        if entry.connection.http2().is_none()
            && let Some(Group { open, .. }) =
                self.groups.get_mut(&entry.connection.route.destination)
        {
            _ = if entry.leases == 0 { open.insert(id) } else { open.remove(&id) };
        }
        if let Some(expiry) = entry.expiry.take() {
            self.idle.remove(&expiry);
        }
        if entry.leases == 0 {
            let due = entry.due(self.idle_timeout);
            self.count += 1;
            self.idle.insert(*entry.expiry.insert((due, self.count)), id);
            if self.sweeper.as_ref().is_some_and(|it| it.due.is_none_or(|other| due < other)) {
                self.wake_sweeper();
            }
        }
    }

    fn expire(&mut self, now: Instant) {
        while let Some((_, &id)) = self.idle.first_key_value().filter(|((due, _), _)| *due <= now) {
            // Its ping may have been answered meanwhile.
            match self.entries[&id].due(self.idle_timeout) <= now {
                true => self.remove(id),
                false => self.file(id),
            }
        }
    }

    fn remove(&mut self, id: u64) {
        let Some(entry) = self.entries.remove(&id) else { return };
        let destination = &entry.connection.route.destination;
        if let Some(expiry) = entry.expiry {
            self.idle.remove(&expiry);
        }
        let group = self.groups.get_mut(destination).expect("an entry has a group");
        group.open.remove(&id);
        group.entries -= 1;
        self.tidy(destination);
        if self.entries.is_empty() {
            self.wake_sweeper();
        }
    }

    fn wake_sweeper(&mut self) {
        if let Some(waker) = self.sweeper.as_mut().and_then(|it| it.waker.take()) {
            waker.wake();
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.wake_sweeper();
    }
}

impl Entry {
    /// When to close it, if it stays idle.
    fn due(&self, idle_timeout: Duration) -> Instant {
        let due = later(self.idle_since, idle_timeout);
        self.doubt.iter().filter(|it| !it.answered.is_set()).fold(due, |due, it| due.min(it.until))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.fate == Fate::GivenUp
            && let Some(wire) = self.connection.wire.upgrade()
        {
            lock(&wire).exchange.is_given_up = true;
        }
        if let Some(pool) = self.pool.upgrade() {
            lock(&pool).give_back(self.id, self.fate);
        }
    }
}

async fn sweep(pool: Weak<Mutex<Pool>>) {
    let mut timer = None;
    let sweep = poll_fn(|context| {
        let Some(pool) = pool.upgrade() else { return Poll::Ready(()) };
        let pool = &mut *lock(&pool);
        pool.expire(now());
        let due = pool.idle.first_key_value().map(|((due, _), _)| *due);
        let sweeper = Sweeper { waker: Some(context.waker().clone()), due };
        pool.sweeper = (!pool.entries.is_empty()).then_some(sweeper);
        timer = due.map(future::sleep_until);
        if timer.as_mut().is_some_and(|timer| Pin::new(timer).poll(context).is_ready()) {
            context.waker().wake_by_ref();
        }
        if pool.sweeper.is_some() { Poll::Pending } else { Poll::Ready(()) }
    });
    labelled("an idle HTTP connection to expire", sweep).await
}
