//! A future in the place of a [job](super::job)'s closure. Each turn polls it once, where it lies.

#![allow(unsafe_code)]

use std::pin::Pin;
use std::ptr::NonNull;
use std::rc::Rc;
use std::{io, mem};

use super::job::{self, Allocation, JobRef};
use crate::panics::catch;
use crate::scheduler::{self, GaveUp, OwnWaker, ScopeState, Site, SpawnOptions};
use crate::sys::stack::root::Job;

struct Work<F> {
    waker: OwnWaker,
    future: F,
}

type FutureAllocation<F> = NonNull<Allocation<io::Result<<F as Future>::Output>, Work<F>>>;

/// Spawns `future` on the current scheduler.
///
/// # Safety
///
/// The task must have ended before `'a` does.
#[inline]
#[track_caller]
pub(super) unsafe fn spawn<'a, F: Future + 'a>(
    future: F,
    options: SpawnOptions,
    scope: Option<&Rc<ScopeState>>,
    site: Site,
) -> io::Result<JobRef<'a, io::Result<F::Output>>> {
    let (stack, allocation): (_, FutureAllocation<F>) = scheduler::prepare_spawn(&options)?;
    // SAFETY: the allocation is filled before the job can run, as nothing until then unwinds or pauses. The caller promises
    // that what `future` borrows lasts until the task has ended.
    let job = unsafe { Job::new(run::<F>, allocation.cast()) };
    let (slot, id) = scheduler::spawn_future(job, stack, &options, scope, site);
    let work = Work { waker: OwnWaker::for_task(slot), future };
    // SAFETY: the allocation is new, and belongs to that task.
    Ok(unsafe { job::fill(allocation, (slot, id), options.name, site, work) })
}

/// Drops the work where it lies, also if its poll has panicked.
struct Unfinished<F>(NonNull<Work<F>>);

impl<F> Drop for Unfinished<F> {
    fn drop(&mut self) {
        // SAFETY: only a task's last turn drops this, and the work is never used again.
        unsafe { self.0.drop_in_place() };
    }
}

/// # Safety
///
/// `spawn` has filled `allocation` for this type, and each earlier call for it has left the future pending.
unsafe fn run<F: Future>(allocation: NonNull<()>) {
    let allocation: FutureAllocation<F> = allocation.cast();
    let turn = || {
        // SAFETY: the allocation stays until the task has finished, and the handle never touches the work. The future
        // is not moved, and it is dropped before the allocation is freed.
        let (work, waker, future) = unsafe {
            let work = job::work_in(allocation);
            let future = Pin::new_unchecked(&mut (*work.as_ptr()).future);
            (Unfinished(work), &(*work.as_ptr()).waker, future)
        };
        // SAFETY: the scheduler runs it only if this turn ends with the future pending.
        let next_poll = unsafe { Job::new(run::<F>, allocation.cast()) };
        let result = scheduler::poll_or_wait(waker, future, next_poll).transpose();
        match result {
            None => mem::forget(work),
            Some(_) => drop(work),
        }
        result.map(|result| result.map_err(GaveUp::into))
    };
    if let Some(outcome) = catch(turn).transpose() {
        // SAFETY: the work has been dropped, and no job is left to run.
        unsafe { job::finish(allocation, outcome) };
    }
}
