//! Getting a connection for a request: from the pool, from another request's dial, or by its own.
//!
//! While a connection that may speak HTTP/2 is being made, other requests wait a moment to learn whether they can share it.
//! Each request of a burst would otherwise make a handshake of its own.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{io, mem};

use super::Shared;
use super::connection::Connection;
use super::pool::{Found, Lease, Pool, Wish};
use super::route::{Destination, Route};
use super::target::Target;
use crate::scheduler::{later, now};
use crate::sync::shared::Latch;
use crate::sys::lock;
use crate::{is_cancelled, time};

/// How long a dial holds up the next. So one that is stuck harms only its own request.
const HEAD_START: Duration = Duration::from_millis(250);

/// What the requests that want a connection to one destination know of each other.
#[derive(Default)]
pub(super) struct Dials(Mutex<State>);

#[derive(Default)]
struct State {
    /// The end of the latest dial, and of its head start.
    latest: Option<(Latch, Instant)>,
    /// It is set and replaced when a dial has brought an HTTP/2 connection.
    shared: Latch,
    /// Whether the last dial to end brought HTTP/1, or failed.
    is_waiting_in_vain: bool,
}

/// `takes_http1` says whether a kept HTTP/1 connection will do.
pub(super) fn lease(
    Shared { settings, pools }: &Shared,
    target: &Target,
    destination: Arc<Destination>,
    takes_http1: bool,
) -> io::Result<Lease> {
    let (pool, mut deadline) = (pools.of_this_run(settings), None);
    let mut wish = Wish { takes_http1, checks_input: true };
    // Holding this keeps what is known of the destination.
    let mut kept = None;
    let mut attempt = || loop {
        let found = Pool::find(&pool, &destination, wish);
        wish.checks_input = false;
        let mut deadline =
            || *deadline.get_or_insert_with(|| later(now(), settings.connect_timeout));
        let dials = match found {
            Found::Lease(lease) => return Ok(lease),
            Found::Doubt(doubt) => {
                wait(&doubt.answered, doubt.until)?;
                continue;
            }
            Found::Nothing(dials) => kept.insert(dials),
        };
        let (deadline, state) = (deadline(), lock(&dials.0));
        let rival = state.latest.clone().filter(|(end, _)| !end.is_set());
        let (shared, may_wait) = (state.shared.clone(), !state.is_waiting_in_vain);
        drop(state);
        let dial = || {
            let proxy = settings.proxies.for_uri(&target.uri)?;
            let route =
                Route { settings: settings.clone(), destination: destination.clone(), proxy };
            dials.dial(&pool, route, deadline)
        };
        match rival {
            None => return dial(),
            Some((end, until)) if may_wait && now() < until.min(deadline) => {
                wait(&end, until.min(deadline))?
            }
            // Once there is a connection to share, this dial is not needed.
            Some(_) => match shared.until_set(dial) {
                Err(error) if is_cancelled(&error) => {}
                outcome => return outcome?,
            },
        }
    };
    let outcome = attempt();
    if kept.take().is_some() {
        lock(&pool).tidy(&destination);
    }
    outcome
}

fn wait(latch: &Latch, until: Instant) -> io::Result<()> {
    time::within(until.saturating_duration_since(now()), || latch.wait()).unwrap_or(Ok(()))
}

impl Dials {
    fn dial(&self, pool: &Arc<Mutex<Pool>>, route: Route, deadline: Instant) -> io::Result<Lease> {
        let end = Latch::new();
        if route.destination.may_speak_http2() {
            lock(&self.0).latest = Some((end.clone(), now() + HEAD_START));
        }
        let opened = route.open(deadline);
        let lease = opened.and_then(|opened| Pool::add(pool, Connection::new(route, opened)?));
        let state = &mut *lock(&self.0);
        match &lease {
            Ok(lease) if lease.connection.http2().is_some() => {
                state.is_waiting_in_vain = false;
                mem::take(&mut state.shared).set();
            }
            Err(error) if is_cancelled(error) => {}
            _ => state.is_waiting_in_vain = true,
        }
        end.set();
        lease
    }
}
