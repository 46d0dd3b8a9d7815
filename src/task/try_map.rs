//! The same work on many items, a few at a time.

use std::cell::RefCell;
use std::io;
use std::panic::Location;

use super::try_scope;
use crate::scheduler::{at_site, checkpoint};
use crate::sync::Semaphore;

/// Calls `work` on each item in a task of its own, at most `limit` at once, and returns the results in the items' order.
///
/// An item is taken only when a place is free, so `items` may be endless, or may wait as a channel does.
///
/// ```
/// use std::{io, time::Duration};
/// use turnwise::{sleep, try_map};
///
/// let square = |n: u64| sleep(Duration::from_millis(5 - n)).map(|()| n * n);
/// assert_eq!(turnwise::run(|| try_map(1..=4, 2, square))?, [1, 4, 9, 16]);
/// # Ok::<(), io::Error>(())
/// ```
///
/// # Errors
///
/// The first error, which [cancels](crate#cancellation) the calls under way and starts no more. An `Ok` always has
/// every item: a caller who is cancelled gets an error, even if `items` hides that and ends. It also fails if no stack can be
/// had, and with `InvalidInput` if `limit` is zero. To go on past errors, have `work` return `Ok(result)`.
///
/// # Panics
///
/// As [`try_scope`].
#[track_caller]
pub fn try_map<I, U, E: From<io::Error>>(
    items: impl IntoIterator<Item = I>,
    limit: usize,
    work: impl Fn(I) -> Result<U, E>,
) -> Result<Vec<U>, E> {
    if limit == 0 {
        let cause = "`try_map` needs a limit of at least one";
        return Err(io::Error::new(io::ErrorKind::InvalidInput, cause).into());
    }
    let map = &Map { work, places: Semaphore::new(limit), results: RefCell::default() };
    let (mut items, site) = (items.into_iter(), Location::caller());
    try_scope::<(), E>(|scope| {
        loop {
            let wait = || map.places.acquire_for("a free place in `try_map`", 1, None);
            map.places.try_acquire().map_or_else(|| at_site(site, wait), Ok)?.forget();
            let place = Place(map);
            // The place may be that of a call which has just failed.
            checkpoint(1).map_err(io::Error::from)?;
            let Some(item) = items.next() else { return Ok(unless_cancelled()?) };
            let index = map.results.borrow().len();
            map.results.borrow_mut().push(None);
            scope.spawn_at(site, move || {
                let place = place;
                let Map { work, results, .. } = place.0;
                unless_cancelled()?;
                work(item).map(|result| results.borrow_mut()[index] = Some(result))
            })?;
        }
    })?;
    Ok(map.results.take().into_iter().map(|result| result.expect("no call has failed")).collect())
}

fn unless_cancelled() -> io::Result<()> {
    Ok(checkpoint(0)?)
}

struct Map<W, U> {
    work: W,
    places: Semaphore,
    results: RefCell<Vec<Option<U>>>,
}

/// One of the places. It is a single pointer, so that the task of a small item needs no allocation. That is for the benchmark row
/// `map-ready`.
struct Place<'a, W, U>(&'a Map<W, U>);

impl<W, U> Drop for Place<'_, W, U> {
    fn drop(&mut self) {
        self.0.places.add_permits(1);
    }
}
