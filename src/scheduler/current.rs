//! Finds the scheduler and the task that the calling code runs in.
//!
//! The thread-locals hold only pointers. `process::exit` runs thread-local destructors on the calling
//! task's stack, and they must not free that stack.
//!
//! A closure that is given to this module must not call user code, because user code can suspend a
//! coroutine, and resume it after the task or the whole run has ended. That is why nothing outside the
//! scheduler can call these functions. A closure may pause the task: the task and its scheduler outlive
//! every frame that is paused with it.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use super::Scheduler;
use super::driver::inbox::Inbox;
use super::task::record::Task;

thread_local! {
    static SCHEDULER: Cell<*const Scheduler> = const { Cell::new(ptr::null()) };
    /// Set only while `SCHEDULER` is. Only this thread writes to it, but the watchdog's reads it.
    static TASK: AtomicPtr<Task> = const { AtomicPtr::new(ptr::null_mut()) };
}

#[inline(always)]
fn task() -> *const Task {
    // SAFETY: only this thread writes to it, so a plain read races with nothing. Unlike atomic reads, the compiler can
    // merge several.
    TASK.with(|task| unsafe { task.as_ptr().read() })
}

#[inline(always)]
fn set_task(task: *const Task) {
    TASK.with(|place| place.store(task.cast_mut(), Relaxed));
}

/// Where this thread keeps its running task, for as long as the thread lives.
pub(super) fn place_of_task() -> *const AtomicPtr<Task> {
    TASK.with(ptr::from_ref)
}

/// Makes `scheduler` the current one while `work` runs. `work` must not unwind.
pub(super) fn enter<T>(scheduler: &Scheduler, work: impl FnOnce() -> T) -> T {
    SCHEDULER.set(scheduler);
    let value = work();
    SCHEDULER.set(ptr::null());
    value
}

/// Makes `task` the current one while `turn` runs. Only the dispatcher calls this.
#[inline(always)]
pub(super) fn enter_task<T>(task: &Task, turn: impl FnOnce() -> T) -> T {
    set_task(task);
    let value = turn();
    set_task(ptr::null());
    value
}

/// Runs `work` as the dispatcher's own, within [`enter_task`]. It may call user code, and must not unwind.
#[cold]
pub(super) fn outside_task(work: impl FnOnce()) {
    let task = task();
    set_task(ptr::null());
    work();
    set_task(task);
}

/// Calls `work` if this thread is inside `run`, in a task or not.
#[inline(always)]
pub(super) fn with_scheduler<T>(work: impl FnOnce(&Scheduler) -> T) -> Option<T> {
    // SAFETY: the pointer is set only while `enter` borrows the scheduler, and by the module's rule
    // `work` ends before that does.
    let scheduler = unsafe { SCHEDULER.get().as_ref() }?;
    Some(work(scheduler))
}

/// Finds the dispatcher's scheduler anew. Only the dispatcher calls this, so `work` may run user code.
///
/// That holds even for a `run` inside a `Coroutine`, whose stack the dispatcher is then on. The user code that runs on
/// that stack is wakers, `log` back ends and `tracing` subscribers. They are `'static`, so they cannot reach the
/// coroutine's `Yielder`. A task can borrow it, but runs on another fibre, from which it refuses to suspend.
///
/// A pointer on the dispatcher's stack can be read only once a switch is complete. With this one, the processor fetches
/// the next task meanwhile, which takes a quarter off a yield on some processors.
#[inline(always)]
pub(super) fn with_own_scheduler(work: impl FnOnce(&Scheduler)) {
    with_scheduler(work).expect("the dispatcher runs within `enter`");
}

/// Calls `work` if this thread is inside the run that `inbox` belongs to. Others must send mail.
#[inline(always)]
pub(super) fn with_owner_of<T>(inbox: &Inbox, work: impl FnOnce(&Scheduler) -> T) -> Option<T> {
    with_scheduler(|scheduler| ptr::eq(&*scheduler.inbox, inbox).then(|| work(scheduler)))?
}

/// Calls `work` if a task is running.
#[inline(always)]
pub(super) fn with_task<T>(work: impl FnOnce(&Scheduler, &Task) -> T) -> Option<T> {
    // SAFETY: the task is set only within `enter`, and the table keeps its record until its code
    // has returned. By the module's rule `work` ends before that.
    let (scheduler, task) = unsafe {
        let task = task().as_ref()?;
        (&*SCHEDULER.get(), task)
    };
    Some(work(scheduler, task))
}

/// Whether this thread is inside `run`. The dispatcher is, and so is a `log` back end that it calls.
pub(crate) fn in_run() -> bool {
    !SCHEDULER.get().is_null()
}

#[inline(always)]
pub(crate) fn in_task() -> bool {
    !task().is_null()
}

/// The panic of a call that cannot work without a scheduler.
#[cold]
#[track_caller]
pub(crate) fn needs_task(what: &str) -> ! {
    panic!("{what} needs a scheduler: call it from a task, inside `turnwise::run`")
}
