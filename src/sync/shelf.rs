//! The idle values of a pool, and the rules for which may be used again. Every kind of pool is a shelf and a semaphore.
//!
//! Whoever takes a value off the shelf, or opens one because it is empty, must hold a permit of the pool until that value is
//! back or closed. So there are no more values than permits, but for any whose close hangs and is no longer waited for.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{fmt, io, panic};

use crate::panics::catch;
use crate::scheduler::{Region, checkpoint, in_task, later, now};
use crate::shield;
use crate::sys::lock;
use crate::time::within;

/// How long a caller may be kept past its deadline by each step of giving a value up. A cancel request to a database takes
/// a connection and a handshake.
const PATIENCE: Duration = Duration::from_secs(1);

/// A lease that fails may leave its server busy, as with rows that it has not read. A check that takes longer than this shows that.
const RECHECK_PATIENCE: Duration = Duration::from_millis(500);

pub(crate) struct Shelf<C> {
    /// The value that was used last is at the back.
    idle: Mutex<VecDeque<Kept<C>>>,
    close: fn(C),
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Rules {
    pub max_idle: Option<Duration>,
    pub max_age: Option<Duration>,
    pub max_wait: Option<Duration>,
}

struct Kept<C> {
    value: C,
    opened_at: Instant,
    expiry: Option<Instant>,
}

/// What has become of a value in a lease.
pub(crate) enum Attempt<R> {
    Used(R),
    /// It has failed its check.
    Unfit,
    /// The call has failed before it came to use the value.
    Unused(io::Error),
}

impl<C> Shelf<C> {
    pub fn new(close: fn(C)) -> Shelf<C> {
        Shelf { idle: Mutex::default(), close }
    }

    /// Has `attempt` try the idle values, and then a new one from `open`. It is told whether its value is new.
    ///
    /// A value is not kept after a panic. Nor is it if a call was cut short, as a reply may still be on its way, and it then goes
    /// to `interrupt` first. After an error it is kept only if it passes `recheck` soon.
    #[track_caller]
    pub fn lend<T, E: From<io::Error>>(
        &self,
        rules: Rules,
        open: impl Fn() -> io::Result<C>,
        mut attempt: impl FnMut(&mut C, bool) -> Attempt<Result<T, E>>,
        recheck: impl Fn(&mut C) -> bool,
        interrupt: impl Fn(&mut C),
    ) -> Result<T, E> {
        loop {
            // A cancelled caller would fail the check of every value.
            checkpoint(0).map_err(io::Error::from)?;
            if self.close_oldest_if_expired() {
                continue;
            }
            let idle = lock(&self.idle).pop_back();
            let (mut kept, is_new) = match idle {
                Some(kept) if kept.is_expired() => {
                    (self.close)(kept.value);
                    continue;
                }
                Some(kept) => (kept, false),
                None => (Kept::new(open()?), true),
            };
            let region = Region::witness();
            let mut is_fit = false;
            let outcome = catch(|| {
                let attempt = attempt(&mut kept.value, is_new);
                is_fit = match &attempt {
                    Attempt::Used(Err(_)) => {
                        !region.was_call_cut_short() && is_true_soon(|| recheck(&mut kept.value))
                    }
                    attempt => matches!(attempt, Attempt::Used(Ok(_))),
                };
                attempt
            });
            let was_cut_short = region.was_call_cut_short();
            drop(region);
            let is_kept = match &outcome {
                Ok(Attempt::Unused(_)) => true,
                _ if was_cut_short => {
                    interrupt(&mut kept.value);
                    false
                }
                _ => is_fit,
            };
            if is_kept {
                self.put_back(kept, rules)
            } else {
                (self.close)(kept.value)
            }
            match outcome.unwrap_or_else(|payload| panic::resume_unwind(payload)) {
                Attempt::Used(result) => return result,
                Attempt::Unused(error) => return Err(error.into()),
                Attempt::Unfit => {}
            }
        }
    }

    /// Adds a value that has just been opened.
    pub fn put(&self, value: C, rules: Rules) {
        self.put_back(Kept::new(value), rules);
    }

    fn put_back(&self, mut kept: Kept<C>, rules: Rules) {
        let idle_end = rules.max_idle.map(|limit| later(now(), limit));
        let life_end = rules.max_age.map(|limit| later(kept.opened_at, limit));
        kept.expiry = idle_end.into_iter().chain(life_end).min();
        lock(&self.idle).push_back(kept);
    }

    /// Leases do not reach the value that has been idle longest while there are others.
    fn close_oldest_if_expired(&self) -> bool {
        let Some(kept) = lock(&self.idle).pop_front_if(|kept| kept.is_expired()) else {
            return false;
        };
        (self.close)(kept.value);
        true
    }

    pub fn close_one_that_has_expired(&self) {
        let mut idle = lock(&self.idle);
        let expired = idle.iter().position(Kept::is_expired).and_then(|index| idle.remove(index));
        drop(idle);
        if let Some(kept) = expired {
            (self.close)(kept.value);
        }
    }

    pub fn next_expiry(&self) -> Option<Instant> {
        lock(&self.idle).iter().filter_map(|kept| kept.expiry).min()
    }

    pub fn take_all(&self) -> Vec<C> {
        lock(&self.idle).drain(..).map(|kept| kept.value).collect()
    }
}

impl<C> Kept<C> {
    fn new(value: C) -> Kept<C> {
        Kept { value, opened_at: now(), expiry: None }
    }

    fn is_expired(&self) -> bool {
        self.expiry.is_some_and(|expiry| expiry <= now())
    }
}

fn is_true_soon(check: impl FnOnce() -> bool) -> bool {
    if in_task() { within(RECHECK_PATIENCE, check).unwrap_or(false) } else { check() }
}

/// Runs a step of giving a value up: even if the caller is cancelled, but not for long.
pub(crate) fn clean_up(step: impl FnOnce()) {
    if in_task() { _ = shield(|| within(PATIENCE, step)) } else { step() }
}

impl<C> fmt::Debug for Shelf<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = lock(&self.idle).len();
        count.fmt(f)
    }
}
