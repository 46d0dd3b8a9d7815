//! A scope that fails as a whole.
//!
//! The body and the children run under one node of the cancel tree. An error is kept before that node is cancelled,
//! so the errors which the cancellation causes always come second.

use std::cell::Cell;
use std::panic::{self, Location};
use std::{fmt, io};

use super::{Builder, Scope, spawned};
use crate::panics::catch;
use crate::scheduler::{Region, Site};

/// A [`scope`](super::scope) in which the first `Err`, from the body or from a child, [cancels](crate#cancellation)
/// all the rest, the body included.
///
/// ```
/// use std::{io, time::Duration};
/// use turnwise::{sleep, try_scope};
///
/// let outcome = turnwise::run(|| try_scope(|scope| {
///     scope.spawn(|| sleep(Duration::MAX));
///     scope.spawn(|| Err(io::Error::other("no such page")));
///     sleep(Duration::MAX)
/// }));
/// assert_eq!(outcome.unwrap_err().to_string(), "no such page");
/// ```
///
/// A child hands over a value by writing to what it borrows. It cannot borrow the body's own locals:
///
/// ```compile_fail,E0373
/// turnwise::try_scope(|scope| {
///     let local = 1;
///     scope.spawn(|| Err(local));
///     Ok(())
/// });
/// ```
///
/// # Errors
///
/// The first error, once all children have ended. Later ones are dropped.
///
/// # Panics
///
/// A panic cancels the rest in the same way, and then goes on in the caller. Also panics outside a task.
#[track_caller]
pub fn try_scope<'env, T, E>(
    body: impl for<'scope> FnOnce(&'scope TryScope<'scope, 'env, E>) -> Result<T, E>,
) -> Result<T, E> {
    let whole = Region::witness();
    let scope = TryScope {
        children: Scope::open(),
        whole,
        first_error: Cell::new(None),
        has_failed: Cell::new(false),
        are_children_dismissed: Cell::new(false),
    };
    let value = scope.children.run(|| body(&scope).map_err(|error| scope.fail(error)));
    match scope.first_error.take() {
        Some(error) => Err(error),
        None => Ok(value.expect("the body's error is kept unless another came first")),
    }
}

/// Spawns the children of a [`try_scope`]. A child can use it to spawn siblings.
pub struct TryScope<'scope, 'env: 'scope, E> {
    /// Declared before `whole`, whose node lies above its own.
    children: Scope<'scope, 'env>,
    whole: Region,
    first_error: Cell<Option<E>>,
    has_failed: Cell<bool>,
    /// Whether [`TryScope::cancel`] has been called.
    are_children_dismissed: Cell<bool>,
}

impl<'scope, E> TryScope<'scope, '_, E> {
    /// Appends a child to the run list.
    ///
    /// # Panics
    ///
    /// If no stack can be had.
    #[track_caller]
    pub fn spawn(&'scope self, work: impl FnOnce() -> Result<(), E> + 'scope) {
        spawned(self.spawn_at(Location::caller(), work));
    }

    /// `site` is where dumps say that the child was spawned.
    pub(crate) fn spawn_at(
        &'scope self,
        site: Site,
        work: impl FnOnce() -> Result<(), E> + 'scope,
    ) -> io::Result<()> {
        let child = move || match catch(work) {
            Ok(Err(error)) if !self.are_children_dismissed.get() => self.fail(error),
            Ok(_) => {}
            Err(payload) => {
                self.whole.cancel();
                panic::resume_unwind(payload)
            }
        };
        Builder::new().spawn_scoped_at(site, &self.children, child).map(drop)
    }

    /// [Cancels](crate#cancellation) the children, present and future, when their work is no longer needed. Their
    /// errors no longer count. The body is not cancelled.
    pub fn cancel(&self) {
        self.are_children_dismissed.set(true);
        self.children.cancel();
    }

    fn fail(&self, error: E) {
        if !self.has_failed.replace(true) {
            self.first_error.set(Some(error));
            self.whole.cancel();
        }
    }
}

impl<E> fmt::Debug for TryScope<'_, '_, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TryScope").field("failed", &self.has_failed.get()).finish_non_exhaustive()
    }
}
