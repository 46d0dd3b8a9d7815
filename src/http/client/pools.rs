//! Which of hyper-util's pools a request uses.
//!
//! A connection is driven by a daemon of the run that made it, so each run has pools of its own. There is one for each
//! origin, because hyper-util bounds idle connections only by host. Dropping a whole pool closes its idle connections, and
//! lets those that are in use finish.
//!
//! A pool has at most one HTTP/2 connection. When that is full, further requests get another pool and do not wait.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;
use std::{io, mem};

use hyper::body::Incoming;
use hyper::header::HeaderValue;
use hyper::{Request, Response};
use hyper_util::client::legacy;

use super::builder::{Settings, Versions};
use super::connect::{Connector, Daemons};
use super::dialler::{Dialler, MOST_STREAMS};
use super::route::Route;
use super::target::{Origin, Target};
use super::upload::Upload;
use crate::scheduler::RunMark;
use crate::sys::lock;
use crate::yield_now;

/// The limits on a response's head, which are about curl's.
const MOST_HEADERS: usize = 2000;
const MOST_HEADER_BYTES: u32 = 400 << 10;

/// Each stream may be sent 2 MiB ahead of its reader. With a window this large for the whole connection, unread bodies
/// do not hold up the others.
const CONNECTION_WINDOW: u32 = 1 << 30;

/// The cap on the idle timeout. hyper-util adds that to an `Instant`, which must not overflow.
const LONGEST_IDLE: Duration = Duration::from_secs(365 * 24 * 60 * 60);

#[derive(Default)]
pub(super) struct Pools(Mutex<Vec<(RunMark, Arc<Mutex<RunPools>>)>>);

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    origin: Origin,
    versions: Versions,
    /// Tells the pools of one origin apart, counting from 0.
    number: usize,
}

struct Pool {
    key: Key,
    client: legacy::Client<Connector, Upload>,
    dialler: Arc<Dialler>,
}

struct Entry {
    pool: Arc<Pool>,
    last_use: u64,
    /// How many connections the pool was last seen to have or to need.
    size: usize,
}

#[derive(Default)]
struct RunPools {
    entries: HashMap<Key, Entry>,
    by_last_use: BTreeMap<u64, Arc<Pool>>,
    uses: u64,
    /// The sum of the entries' sizes.
    size: usize,
    leases: usize,
    max_idle: usize,
}

/// One exchange's use of a pool, which lasts to the end of the response's body.
pub(super) struct Lease {
    pool: Arc<Pool>,
    home: Weak<Mutex<RunPools>>,
    /// How long the request has waited for a connection that another request was making.
    waited: Duration,
}

impl Pools {
    /// Waits until the pool can be expected to have a connection for the request, or to need a new one.
    pub fn lease(
        &self,
        settings: &Arc<Settings>,
        target: &Target,
        versions: Versions,
    ) -> io::Result<Lease> {
        let mut waited = Duration::ZERO;
        loop {
            let mut lease = self.lease_now(settings, target, versions)?;
            let dialler = &lease.pool.dialler;
            // A connection whose body has just been read needs one turn of a daemon to get back into the pool.
            if dialler.open.load(Relaxed) > 0 && !lease.is_http2() {
                yield_now()?;
            }
            waited += dialler.wait_for_first_attempt()?;
            if !lease.pool.has_more_than_room(0) {
                lease.waited = waited;
                return Ok(lease);
            }
        }
    }

    fn lease_now(
        &self,
        settings: &Arc<Settings>,
        target: &Target,
        versions: Versions,
    ) -> io::Result<Lease> {
        let (home, mut key) = (
            self.of_this_run(settings),
            Key { origin: target.origin.clone(), versions, number: 0 },
        );
        let (mut pools, mut max_streams) = (lock(&home), MOST_STREAMS);
        let pool = loop {
            match pools.entries.get(&key).map(|entry| &entry.pool) {
                Some(pool) if pool.has_more_than_room(1) => {
                    (key.number, max_streams) =
                        (key.number + 1, pool.dialler.max_streams.load(Relaxed));
                }
                Some(pool) => break pool.clone(),
                None => break Pool::new(key, settings, target, max_streams)?,
            }
        };
        pools.note_use(&pool);
        Ok(Lease { pool, home: Arc::downgrade(&home), waited: Duration::ZERO })
    }

    fn of_this_run(&self, settings: &Settings) -> Arc<Mutex<RunPools>> {
        let mut runs = lock(&self.0);
        if let Some((_, pools)) = runs.iter().find(|(run, _)| run.is_current()) {
            return pools.clone();
        }
        runs.retain(|(run, _)| !run.is_over());
        let pools =
            Arc::new(Mutex::new(RunPools { max_idle: settings.max_idle, ..RunPools::default() }));
        runs.push((RunMark::current(), pools.clone()));
        pools
    }
}

impl Pool {
    fn new(
        key: Key,
        settings: &Arc<Settings>,
        target: &Target,
        max_streams: usize,
    ) -> io::Result<Arc<Pool>> {
        let (proxy, versions) = (settings.proxies.for_uri(&target.uri)?, key.versions);
        let dialler = Dialler::new(
            Route { settings: settings.clone(), origin: key.origin.clone(), proxy, versions },
            max_streams,
        );
        let client = legacy::Client::builder(Daemons)
            .pool_timer(Daemons)
            .pool_idle_timeout(settings.idle_timeout.min(LONGEST_IDLE))
            .pool_max_idle_per_host(settings.max_idle)
            .http1_title_case_headers(true)
            .http1_allow_spaces_after_header_name_in_responses(true)
            .http1_allow_obsolete_multiline_headers_in_responses(true)
            .http1_ignore_invalid_headers_in_responses(true)
            .http1_max_headers(MOST_HEADERS)
            .http2_max_header_list_size(MOST_HEADER_BYTES)
            .http2_initial_connection_window_size(CONNECTION_WINDOW)
            .build(Connector(dialler.clone()));
        Ok(Arc::new(Pool { key, client, dialler }))
    }

    /// Counts the pool's leases. The only other references to it are in the two maps of `RunPools`.
    fn leases(self: &Arc<Self>) -> usize {
        Arc::strong_count(self).saturating_sub(2)
    }

    /// Whether the pool, with `further` more leases, would have more than its HTTP/2 connection has room for.
    fn has_more_than_room(self: &Arc<Self>, further: usize) -> bool {
        let Dialler { is_http2, max_streams, .. } = &*self.dialler;
        is_http2.load(Relaxed) && self.leases() + further > max_streams.load(Relaxed)
    }
}

impl RunPools {
    fn note_use(&mut self, pool: &Arc<Pool>) {
        (self.uses, self.leases) = (self.uses + 1, self.leases + 1);
        match self.entries.get_mut(&pool.key) {
            Some(entry) => {
                drop(self.by_last_use.remove(&mem::replace(&mut entry.last_use, self.uses)))
            }
            None => {
                let entry = Entry { pool: pool.clone(), last_use: self.uses, size: 0 };
                self.entries.insert(pool.key.clone(), entry);
            }
        }
        self.by_last_use.insert(self.uses, pool.clone());
        self.settle(pool);
    }

    /// Takes note of the size of `pool`, which the caller holds for a lease, and drops the least recently used pools
    /// while there are too many idle connections.
    fn settle(&mut self, pool: &Arc<Pool>) {
        if let Some(entry) =
            self.entries.get_mut(&pool.key).filter(|it| Arc::ptr_eq(&it.pool, pool))
        {
            let needed = if pool.dialler.is_http2.load(Relaxed) { 1 } else { pool.leases() };
            let size = needed.max(pool.dialler.open.load(Relaxed));
            self.size = self.size + size - mem::replace(&mut entry.size, size);
        }
        // If only one pool is left, hyper-util keeps it within the limit.
        while self.size > self.max_idle.saturating_add(self.leases)
            && self.entries.len() > 1
            && let Some((_, oldest)) = self.by_last_use.pop_first()
        {
            self.remove(&oldest.key);
        }
    }

    fn remove(&mut self, key: &Key) {
        if let Some(entry) = self.entries.remove(key) {
            self.by_last_use.remove(&entry.last_use);
            self.size -= entry.size;
        }
    }
}

impl Lease {
    /// Its first poll connects if need be, and returns only when that is done.
    pub async fn send(
        &self,
        request: Request<Upload>,
    ) -> Result<Response<Incoming>, legacy::Error> {
        *lock(&self.pool.dialler.waited) = self.waited;
        let response = self.pool.client.request(request).await?;
        self.pool.dialler.responses.fetch_add(1, Relaxed);
        Ok(response)
    }

    /// How many responses the pool has had.
    pub fn responses(&self) -> usize {
        self.pool.dialler.responses.load(Relaxed)
    }

    pub fn is_http2(&self) -> bool {
        self.pool.dialler.is_http2.load(Relaxed)
    }

    pub fn is_forwarded(&self) -> bool {
        self.pool.dialler.route.forwarder().is_some()
    }

    pub fn forwarders_login(&self) -> Option<HeaderValue> {
        self.pool.dialler.route.forwarder()?.http_login.clone()
    }

    /// Makes later requests use new connections. Requests that are under way go on.
    pub fn retire_pool(&self) {
        let Some(home) = self.home.upgrade() else { return };
        let mut pools = lock(&home);
        if pools.entries.get(&self.pool.key).is_some_and(|it| Arc::ptr_eq(&it.pool, &self.pool)) {
            pools.remove(&self.pool.key);
        }
    }

    /// Call this when a wait for the server is given up, as the server may have vanished. An HTTP/1 connection then
    /// closes by itself, but later requests would share an HTTP/2 one, so its pool is retired.
    pub fn give_up_waiting(&self) {
        if self.is_http2() && self.pool.dialler.open.load(Relaxed) > 0 {
            self.retire_pool();
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(home) = self.home.upgrade() {
            let mut pools = lock(&home);
            pools.leases -= 1;
            pools.settle(&self.pool);
        }
    }
}
