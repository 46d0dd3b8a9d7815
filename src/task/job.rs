//! The one allocation that a task shares with its handle. It holds first the closure, then the result.
//!
//! Whichever of the two lets go last frees it. An `Rc` would do the same, but could not use the scheduler's
//! spare blocks, and the allocator takes a third of a spawn.
//!
//! All of a task's user code, destructors included, runs on its own fibre and inside a catch.

#![allow(unsafe_code)]

use std::alloc::Layout;
use std::cell::Cell;
use std::io;
use std::marker::PhantomData;
use std::ops::Deref;
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use super::{Identity, JoinError, Panic, unjoined};
use crate::logging::log_or_print;
use crate::panics::{Payload, catch, ignore_panic};
use crate::scheduler::{
    self, CaughtPanic, GaveUp, KeptWaker, PollBudget, ScopeState, Site, Slot, SpawnOptions, TaskEnd,
};
use crate::sys::stack::root::Job;

/// The shared part comes first, so that a handle need not know the closure's type.
#[repr(C)]
pub(super) struct Allocation<T, F> {
    shared: SharedJob<T>,
    /// The task moves a closure out as it starts, and drops a future where it lies.
    work: F,
}

pub(crate) struct SharedJob<T> {
    /// The task, until it has finished. A handle cannot leave its thread and a run outlasts its
    /// tasks, so the slot is one of the current scheduler's.
    task: Cell<Option<Slot>>,
    has_handle: Cell<bool>,
    outcome: Cell<Option<Result<T, CaughtPanic>>>,
    /// These three are the task's identity, which a handle knows even after the task has ended.
    id: Cell<u64>,
    name: Option<Arc<str>>,
    site: Site,
    /// The layout of the whole allocation.
    layout: &'static Layout,
}

/// What a handle holds.
pub(crate) struct JobRef<'a, T> {
    shared: NonNull<SharedJob<T>>,
    owns: PhantomData<(Rc<SharedJob<T>>, &'a ())>,
}

/// Spawns `work` on the current scheduler.
///
/// # Safety
///
/// The task must have ended before `'a` does.
#[inline]
#[track_caller]
pub(crate) unsafe fn spawn<'a, T: 'a, F: FnOnce() -> T + 'a>(
    work: F,
    options: SpawnOptions,
    scope: Option<&Rc<ScopeState>>,
    site: Site,
) -> io::Result<JobRef<'a, T>> {
    let (stack, allocation) = scheduler::prepare_spawn::<Allocation<T, F>>(&options)?;
    // SAFETY: the allocation is filled before the job can run, as `scheduler::spawn` neither unwinds nor pauses. The
    // caller promises that what `work` borrows lasts until the job has ended.
    let job = unsafe { Job::new(run::<T, F>, allocation.cast()) };
    let task = scheduler::spawn(job, stack, &options, scope, site);
    // SAFETY: the allocation is new, and belongs to that task.
    Ok(unsafe { fill(allocation, task, options.name, site, work) })
}

/// # Safety
///
/// `allocation` is from `prepare_spawn` and has not been used. The task with this slot and id will [`finish`] it.
#[inline]
pub(super) unsafe fn fill<'a, T, F>(
    allocation: NonNull<Allocation<T, F>>,
    (slot, id): (Slot, u64),
    name: Option<Arc<str>>,
    site: Site,
    work: F,
) -> JobRef<'a, T> {
    let shared = SharedJob {
        task: Cell::new(Some(slot)),
        has_handle: Cell::new(true),
        outcome: Cell::new(None),
        id: Cell::new(id),
        name,
        site,
        layout: const { &Layout::new::<Allocation<T, F>>() },
    };
    // SAFETY: the allocation is for this type, and nobody has read it yet.
    unsafe { allocation.write(Allocation { shared, work }) };
    JobRef { shared: allocation.cast(), owns: PhantomData }
}

/// # Safety
///
/// `allocation` has been filled, and its task has not finished.
#[inline]
pub(super) unsafe fn work_in<T, F>(allocation: NonNull<Allocation<T, F>>) -> NonNull<F> {
    // SAFETY: the handle frees nothing while `task` is set.
    unsafe { NonNull::new_unchecked(&raw mut (*allocation.as_ptr()).work) }
}

/// # Safety
///
/// `spawn` has filled `allocation` with these types, and this is the only call for it.
unsafe fn run<T, F: FnOnce() -> T>(allocation: NonNull<()>) {
    let allocation = allocation.cast::<Allocation<T, F>>();
    // SAFETY: this is the only use of the closure.
    let outcome = catch(|| unsafe { work_in(allocation).read() }());
    // SAFETY: the closure has been used up.
    unsafe { finish(allocation, outcome) };
}

/// Leaves the outcome for the handle, and wakes those who wait for it.
///
/// # Safety
///
/// The running task owns `allocation`, its work is gone, and this is the only call for it.
#[inline]
pub(super) unsafe fn finish<T, F>(
    allocation: NonNull<Allocation<T, F>>,
    outcome: Result<T, Payload>,
) {
    // SAFETY: the handle frees nothing while `task` is set. No user code runs between clearing that and
    // reading `has_handle`, which is the last use of this reference.
    let shared = unsafe { &(*allocation.as_ptr()).shared };
    let outcome = outcome.map_err(report_panic);
    drop_locals();
    shared.outcome.set(Some(outcome));
    shared.task.set(None);
    let has_handle = shared.has_handle.get();
    if let Some(awaiter) = scheduler::wake_joiners() {
        wake_awaiter(awaiter);
    }
    // With the handle gone, the result is dropped here, before a scope counts this task as ended.
    if !has_handle {
        // SAFETY: both owners have let go.
        run_unjoined(|| unsafe { destroy(allocation.cast::<SharedJob<T>>()) });
    }
}

/// Ends a sent task, which has no such allocation, and gives what a join of it would.
pub(crate) fn conclude<T>(outcome: Result<T, Payload>) -> Result<T, JoinError> {
    let outcome = outcome.map_err(|payload| {
        let (task, payload) = report_panic(payload).take().expect("it has no scope");
        JoinError::Panicked(Panic::new(task, payload))
    });
    drop_locals();
    outcome
}

/// Runs the last of a task's user code, whose panic no join can get.
#[inline]
pub(crate) fn run_unjoined(work: impl FnOnce()) {
    run_destructors(work);
    drop_locals();
}

#[inline(never)]
fn wake_awaiter(waker: KeptWaker) {
    run_unjoined(|| waker.wake());
}

/// Drops the result, and frees the allocation even if that panics.
///
/// # Safety
///
/// The task has finished, the handle is gone, and this is the only call for them.
#[inline]
unsafe fn destroy<T>(shared: NonNull<SharedJob<T>>) {
    struct FreeOnDrop(NonNull<u8>, &'static Layout);
    impl Drop for FreeOnDrop {
        #[inline]
        fn drop(&mut self) {
            // SAFETY: `spawn` got it for that layout, and all that was in it has been dropped.
            unsafe { scheduler::free_job(self.0, *self.1) };
        }
    }
    // SAFETY: nobody else has it any more.
    unsafe {
        let _memory = FreeOnDrop(shared.cast(), shared.as_ref().layout);
        shared.drop_in_place();
    }
}

impl<T> Deref for JobRef<'_, T> {
    type Target = SharedJob<T>;

    #[inline]
    fn deref(&self) -> &SharedJob<T> {
        // SAFETY: the task frees nothing while `has_handle` is set.
        unsafe { self.shared.as_ref() }
    }
}

impl<T> Drop for JobRef<'_, T> {
    #[inline]
    fn drop(&mut self) {
        match self.is_finished() {
            // SAFETY: the task found `has_handle` set as it finished, and left this to us.
            true => unsafe { destroy(self.shared) },
            false => self.has_handle.set(false),
        }
    }
}

#[inline]
fn drop_locals() {
    while let Some(value) = scheduler::take_newest_local() {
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
    let identity = scheduler::task_identity().expect("a job runs in a task");
    let panic = Panic::new(identity.clone(), payload);
    let text = panic.to_string();
    unjoined::note(identity.id, &text);
    let caught = Rc::new(Cell::new(Some((identity, panic.into_payload()))));
    scheduler::report_panic_to_scope(&caught);
    log_or_print(format_args!("{text}"));
    caught
}

impl<T> SharedJob<T> {
    #[inline]
    pub fn is_finished(&self) -> bool {
        self.task.get().is_none()
    }

    pub fn identity(&self) -> Identity {
        Identity { id: self.id.get(), name: self.name.clone(), spawned_at: self.site }
    }

    pub fn cancel(&self) {
        if let Some(slot) = self.task.get() {
            scheduler::cancel_task(slot);
        }
    }

    #[inline]
    pub(crate) fn end(&self) -> TaskEnd<'_> {
        TaskEnd::new(&self.task)
    }

    /// Succeeds once the task has finished, even if the caller is cancelled.
    #[inline(always)]
    #[track_caller]
    pub fn wait(&self) -> Result<(), GaveUp> {
        if self.is_finished() {
            scheduler::spend_budget();
            return Ok(());
        }
        scheduler::wait_unless_done(&mut self.end(), || self.is_finished())
    }

    #[inline(always)]
    #[track_caller]
    pub fn join(&self) -> Result<T, JoinError> {
        self.wait().map_err(|_| JoinError::Cancelled)?;
        self.take_outcome()
    }

    #[inline]
    fn take_outcome(&self) -> Result<T, JoinError> {
        self.outcome.take().expect("a task is joined once").map_err(join_error)
    }

    #[inline]
    pub fn poll_join(
        &self,
        context: &Context<'_>,
        budget: &mut PollBudget,
    ) -> Poll<Result<T, JoinError>> {
        ready!(scheduler::poll_end(&self.task, context));
        budget.take(context, 1).map(|()| self.take_outcome())
    }

    /// Undoes [`SharedJob::poll_join`].
    #[inline]
    pub fn stop_awaiting(&self) {
        if let Some(slot) = self.task.get() {
            scheduler::stop_awaiting(slot);
        }
    }
}

#[cold]
fn join_error(panic: CaughtPanic) -> JoinError {
    let (task, payload) = panic.take().expect("a handle does not outlive its scope");
    unjoined::forget(task.id);
    JoinError::Panicked(Panic::new(task, payload))
}
