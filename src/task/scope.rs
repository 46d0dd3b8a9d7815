//! Scopes: children that borrow from their caller.
//!
//! The borrows are sound because `scope` neither returns nor unwinds while its family has a member,
//! and a member leaves only when its fibre has ended. If a coroutine that is suspended inside a scope
//! is forgotten, its stack is leaked, so what the children borrow stays valid then too.

use std::cell::Cell;
use std::marker::PhantomData;
use std::panic::{self, Location};
use std::rc::Rc;
use std::{fmt, mem};

use super::{Builder, ScopedJoinHandle, spawned};
use crate::scheduler::cancel::{self, Branch};
use crate::scheduler::current;
use crate::scheduler::cycles::Blocker;
use crate::scheduler::lifecycle::Family;
use crate::scheduler::report::{AbortOnUnwind, catch, contain};
use crate::scheduler::token::{Reason, Token};
use crate::scheduler::wait::{Event, wait_regardless};

/// Runs `body`, which can spawn children that borrow the caller's locals, and waits for them all.
///
/// Children inherit the caller's [cancellation](crate#cancellation) and deadline. They have all
/// ended when this returns, even if the caller is cancelled or their handles were forgotten.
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
/// # Panics
///
/// A panic in the body or in a child cancels the children. Once all have ended, the first panic
/// that no `join` took goes on. Also panics outside a task.
///
/// A scope inside a destructor waits even while its task unwinds. Until that panic is caught, other
/// tasks see `thread::panicking()` as true, so a std lock taken before and released then is poisoned.
#[track_caller]
pub fn scope<'env, T>(body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> T) -> T {
    let Some((owner, daemon)) = current::with_task(|_, task| (task.identity(), task.daemon.get()))
    else {
        current::needs_task("a scope")
    };
    let branch = Branch::for_scope();
    let family = Rc::new(Family {
        node: branch.0.clone(),
        members: Rc::default(),
        waiter: Cell::new(None),
        panics: Default::default(),
        owner,
        opened_at: Location::caller(),
        daemon,
    });
    let scope = Scope { family, scope: PhantomData, env: PhantomData };
    let family = &scope.family;

    let guard = AbortOnUnwind("a scope could not wait for children that borrow from it");
    let value = catch(|| body(&scope)).map_err(|payload| {
        family.panics.borrow_mut().push(Rc::new(Cell::new(Some((family.owner.clone(), payload)))));
        scope.cancel();
    });
    wait_regardless(&mut Emptying(family));
    mem::forget(guard);

    let mut panics = family.panics.take().into_iter().filter_map(|panic| panic.take());
    match (panics.next(), value) {
        (None, Ok(value)) => value,
        (None, Err(())) => unreachable!("no join can take the body's panic"),
        (Some((_, first)), value) => {
            panics.for_each(|later| contain(|| drop(later)));
            contain(|| drop(value));
            panic::resume_unwind(first)
        }
    }
}

/// Spawns and cancels the children of a [`scope`]. A child can use it to spawn siblings.
pub struct Scope<'scope, 'env: 'scope> {
    pub(super) family: Rc<Family>,
    /// Both lifetimes are invariant, so neither can be shrunk to let a shorter borrow in.
    scope: PhantomData<&'scope mut &'scope ()>,
    env: PhantomData<&'env mut &'env ()>,
}

impl<'scope> Scope<'scope, '_> {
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

    /// [Cancels](crate#cancellation) the children, present and future. The body is not cancelled,
    /// and can still join them.
    pub fn cancel(&self) {
        cancel::cancel(&self.family.node);
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").field("opened_at", self.family.opened_at).finish_non_exhaustive()
    }
}

/// The event of a family's last member ending.
struct Emptying<'a>(&'a Family);

impl Event for Emptying<'_> {
    type Output = ();

    fn label(&self) -> &'static str {
        "the children of a scope"
    }

    fn attempt(&mut self) -> Option<()> {
        self.0.members.is_empty().then_some(())
    }

    fn enlist(&mut self, token: Token) {
        self.0.waiter.set(Some(token));
        Blocker::Group(self.0.members.clone()).set(token);
    }

    fn delist(&mut self, _: Reason) -> Option<()> {
        self.0.waiter.set(None);
        Blocker::clear_group();
        None
    }
}
