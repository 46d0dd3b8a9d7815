//! Scopes: children that borrow from their caller.
//!
//! The borrows are sound because `scope` neither returns nor unwinds until the fibre of each
//! child has ended. If a coroutine that is suspended inside a scope
//! is forgotten, its stack is leaked, so what the children borrow stays valid then too.

use std::cell::Cell;
use std::marker::PhantomData;
use std::panic::{self, Location};
use std::rc::Rc;
use std::{fmt, mem};

use super::{Builder, ScopedJoinHandle, spawned, unjoined};
use crate::panics::{AbortOnUnwind, catch, ignore_panic};
use crate::scheduler::{self, SentTask, needs_task};

/// Runs `body`, which can spawn children that borrow the caller's locals, and waits for them all.
///
/// Children inherit the caller's [cancellation](crate#cancellation) and deadline. They have all
/// ended when this returns, even if the caller is cancelled or their handles were forgotten. Children
/// that are [daemons](Builder::daemon) are cancelled once the body and all other children have ended.
///
/// A child's `Err` is just its result. To have it stop the rest, use [`try_scope`](super::try_scope).
///
/// ```
/// turnwise::run(|| {
///     let mut numbers = [1, 2, 3, 4];
///     turnwise::scope(|scope| {
///         for half in numbers.chunks_mut(2) {
///             scope.spawn(|| half.reverse());
///         }
///     });
///     assert_eq!(numbers, [2, 1, 4, 3]);
/// });
/// ```
///
/// A child cannot borrow the body's own locals, which die before the wait:
///
/// ```compile_fail,E0373
/// turnwise::scope(|scope| {
///     let local = 1;
///     scope.spawn(|| println!("{local}"));
/// });
/// ```
///
/// A handle cannot leave the scope, nor can the scope itself:
///
/// ```compile_fail
/// let handle = turnwise::scope(|scope| scope.spawn(|| 1));
/// ```
///
/// ```compile_fail,E0521
/// turnwise::scope(|scope| {
///     turnwise::spawn(move || drop(scope.spawn(|| ())));
/// });
/// ```
///
/// Nor can a sibling borrow from the child that spawns it:
///
/// ```compile_fail,E0373
/// turnwise::scope(|scope| {
///     scope.spawn(|| {
///         let local = 1;
///         scope.spawn(|| println!("{local}"));
///     });
/// });
/// ```
///
/// # Not for an accept loop
///
/// A scope treats its children as parts of one whole, so one panic cancels them all. A loop in the body that spawns a
/// child for each client is not cancelled, and never returns. So after one handler has panicked, the process stays up and
/// goes on accepting, but every later handler starts cancelled. Use [`net::Server`](crate::net::Server), which keeps
/// a failure to its connection.
///
/// # Panics
///
/// A panic in the body or in a child cancels the children. Once all have ended, the first panic
/// that no `join` took goes on. Also panics outside a task.
///
/// A scope inside a destructor waits even while its task unwinds. Until that panic is caught, other
/// tasks see `thread::panicking()` as true, so a std lock taken before and released then is poisoned.
#[track_caller]
pub fn scope<'env, T>(body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> T) -> T {
    let scope = Scope::open();
    scope.run(|| body(&scope))
}

/// Spawns and cancels the children of a [`scope`]. A child can use it to spawn siblings.
pub struct Scope<'scope, 'env: 'scope> {
    pub(super) inner: scheduler::Scope,
    /// Both lifetimes are invariant, so neither can be shrunk to let a shorter borrow in.
    scope: PhantomData<&'scope mut &'scope ()>,
    env: PhantomData<&'env mut &'env ()>,
}

impl<'scope> Scope<'scope, '_> {
    /// Lend it only inside [`Scope::run`], to a closure that takes any `'scope`.
    #[track_caller]
    pub(super) fn open() -> Self {
        let Some(inner) = scheduler::Scope::open(Location::caller()) else { needs_task("a scope") };
        Scope { inner, scope: PhantomData, env: PhantomData }
    }

    /// Runs the body, and waits for the children.
    #[track_caller]
    pub(super) fn run<T>(&self, body: impl FnOnce() -> T) -> T {
        let guard = AbortOnUnwind("a scope could not wait for children that borrow from it");
        let value = catch(body).map_err(|payload| {
            let owner = self.inner.state().owner().clone();
            self.inner.report_panic(Rc::new(Cell::new(Some((owner, payload)))));
        });
        let caught = self.inner.wait_for_children();
        mem::forget(guard);

        let not_joined = caught.into_iter().filter_map(|panic| panic.take());
        let mut panics = not_joined.inspect(|(task, _)| unjoined::forget(task.id));
        match (panics.next(), value) {
            (None, Ok(value)) => value,
            (None, Err(())) => unreachable!("no join can take the body's panic"),
            (Some((_, first)), value) => {
                panics.for_each(|later| ignore_panic(|| drop(later)));
                ignore_panic(|| drop(value));
                panic::resume_unwind(first)
            }
        }
    }

    /// Appends a child to the run list.
    ///
    /// # Panics
    ///
    /// If no stack can be had. [`Builder::spawn_scoped`] returns that as an error.
    #[track_caller]
    pub fn spawn<T: 'scope>(
        &'scope self,
        work: impl FnOnce() -> T + 'scope,
    ) -> ScopedJoinHandle<'scope, T> {
        spawned(Builder::new().spawn_scoped(self, work))
    }

    /// As [`Scope::spawn`], for a [future](crate::future::spawn).
    #[track_caller]
    pub fn spawn_future<F: IntoFuture + 'scope>(
        &'scope self,
        future: F,
    ) -> ScopedJoinHandle<'scope, std::io::Result<F::Output>> {
        spawned(Builder::new().spawn_scoped_future(self, future))
    }

    /// As [`Scope::spawn`], for a child that has no handle, and waits for a stack if need be.
    pub(crate) fn spawn_sent(&self, task: SentTask) {
        scheduler::spawn_sent(task, Some(self.inner.state()));
    }

    /// [Cancels](crate#cancellation) the children, present and future. The body is not cancelled,
    /// and can still join them.
    pub fn cancel(&self) {
        self.inner.cancel();
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope")
            .field("opened_at", self.inner.state().opened_at())
            .finish_non_exhaustive()
    }
}
