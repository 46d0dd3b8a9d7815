//! The one allocation that a task shares with its handle. It holds first the closure, then the result.
//!
//! All of a task's user code, destructors included, runs on its own fibre and inside a catch.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::{io, mem};

use super::{Identity, JoinError, Panic, unjoined};
use crate::logging::log_or_print;
use crate::panics::{Payload, catch, ignore_panic};
use crate::scheduler::cancel;
use crate::scheduler::task::{self, CaughtPanic, Job, Options, ScopeState, Site, Slot, TaskEnd};
use crate::scheduler::wait::{self, GaveUp};

pub(crate) struct SharedJob<T, F: ?Sized> {
    /// The task, until it has finished. A handle cannot leave its thread and a run outlasts its
    /// tasks, so the slot is one of the current scheduler's.
    task: Cell<Option<Slot>>,
    outcome: Cell<Option<Result<T, CaughtPanic>>>,
    /// These three are the task's identity, which a handle knows even after the task has ended.
    id: Cell<u64>,
    name: Option<Arc<str>>,
    site: Site,
    work: F,
}

/// Hides the closure's type from the handle.
pub(crate) trait AnyClosure {}
impl<F> AnyClosure for F {}

/// What a handle holds.
pub(crate) type JobRef<'a, T> = Rc<SharedJob<T, dyn AnyClosure + 'a>>;

/// Spawns `work` on the current scheduler.
///
/// # Safety
///
/// The task must have ended before `'a` does.
#[allow(unsafe_code)]
#[inline(always)]
#[track_caller]
pub(crate) unsafe fn spawn<'a, T: 'a>(
    work: impl FnOnce() -> T + 'a,
    options: Options,
    scope: Option<&Rc<ScopeState>>,
    site: Site,
) -> io::Result<JobRef<'a, T>> {
    let stack = task::reserve_stack(&options)?;
    let shared = Rc::new(SharedJob {
        task: Cell::new(None),
        outcome: Cell::new(None),
        id: Cell::new(0),
        name: options.name.clone(),
        site,
        work: Cell::new(Some(work)),
    });
    let job: Rc<dyn Job + 'a> = shared.clone();
    // SAFETY: the scheduler gives the job to the task's fibre, which drops it before it ends. The
    // caller promises that `'a` lasts so long.
    let job = unsafe { mem::transmute::<Rc<dyn Job + 'a>, Rc<dyn Job>>(job) };
    let (slot, id) = task::spawn(job, stack, options, scope, site);
    shared.task.set(Some(slot));
    shared.id.set(id);
    Ok(shared)
}

impl<T, F: FnOnce() -> T> Job for SharedJob<T, Cell<Option<F>>> {
    fn run(self: Rc<Self>) {
        let outcome = catch(|| self.work.take().expect("a job runs once")()).map_err(report_panic);
        drop_locals();
        self.outcome.set(Some(outcome));
        self.task.set(None);
        task::wake_joiners();
        // With the handle gone, the result is dropped here, before a scope counts this task as ended.
        if Rc::strong_count(&self) == 1 {
            run_destructors(|| drop(self));
            drop_locals();
        }
    }
}

#[inline]
fn drop_locals() {
    while let Some(value) = task::take_newest_local() {
        run_destructors(|| drop(value));
    }
}

/// No join can get a panic from these destructors, but the task's scope still does.
#[inline]
fn run_destructors(destructors: impl FnOnce()) {
    if let Err(payload) = catch(destructors) {
        let panic = report_panic(payload);
        ignore_panic(|| drop(panic));
    }
}

/// Says which task has panicked, and tells its scope if it has one.
#[cold]
fn report_panic(payload: Payload) -> CaughtPanic {
    let identity = task::identity().expect("a job runs in a task");
    let panic = Panic::new(identity.clone(), payload);
    let text = panic.to_string();
    unjoined::note(identity.id, &text);
    let caught = Rc::new(Cell::new(Some((identity, panic.into_payload()))));
    task::report_panic_to_scope(&caught);
    log_or_print(format_args!("{text}"));
    caught
}

impl<T, F: ?Sized> SharedJob<T, F> {
    #[inline]
    pub fn is_finished(&self) -> bool {
        self.task.get().is_none()
    }

    pub fn identity(&self) -> Identity {
        Identity { id: self.id.get(), name: self.name.clone(), spawned_at: self.site }
    }

    pub fn cancel(&self) {
        if let Some(slot) = self.task.get() {
            cancel::cancel_task(slot);
        }
    }

    #[inline(always)]
    pub(crate) fn end(&self) -> TaskEnd<'_> {
        TaskEnd::new(&self.task)
    }

    /// Succeeds once the task has finished, even if the caller is cancelled.
    #[inline(always)]
    #[track_caller]
    pub fn wait(&self) -> Result<(), GaveUp> {
        if self.is_finished() {
            wait::spend_budget();
            return Ok(());
        }
        wait::wait(&mut self.end()).or_else(|cause| self.is_finished().then_some(()).ok_or(cause))
    }

    #[inline(always)]
    #[track_caller]
    pub fn join(&self) -> Result<T, JoinError> {
        self.wait().map_err(|_| JoinError::Cancelled)?;
        self.outcome.take().expect("a task is joined once").map_err(join_error)
    }
}

#[cold]
fn join_error(panic: CaughtPanic) -> JoinError {
    let (task, payload) = panic.take().expect("a handle does not outlive its scope");
    unjoined::forget(task.id);
    JoinError::Panicked(Panic::new(task, payload))
}
