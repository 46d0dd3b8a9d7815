//! Running calls that would block the scheduler's thread on other threads.

mod interruptible;
mod pool;
mod scoped;

use std::sync::{Arc, Mutex};
use std::{io, panic};

use crate::panics::catch;
use crate::scheduler::{
    ClockHold, FlagSet, GaveUp, WakeFlag, can_park, checkpoint, in_task, wait_unless_done,
};
use crate::sys::lock;
pub use interruptible::unblock_interruptible;
pub(crate) use interruptible::{MOST_INTERRUPTS, detachable, run_interruptible};
pub(crate) use pool::ThreadPool;
pub use scoped::unblock_scoped;
pub(crate) use scoped::{IfCancelled, lend_to};

static THREADS: ThreadPool = ThreadPool::new("turnwise-unblock");

const LABEL: &str = "an unblock job";

/// Runs `work` on another thread, and parks the task until it is done.
///
/// Use it for long computations and libraries that block; [`unblock_scoped`] if `work` must borrow, and
/// [`unblock_interruptible`] if it can be stopped. Threads start on demand, up to a [limit](set_unblock_limit) for the
/// process, and end after 3 s without work; further calls queue. Outside a task, `work` is simply called.
///
/// ```
/// let exists = turnwise::run(|| turnwise::unblock(|| std::fs::exists("/")))??;
/// assert!(exists);
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// # Errors
///
/// If the pool has no thread and none can be started, or on [cancellation](crate#cancellation). A queued call is then
/// withdrawn. A started one runs on, its result is dropped and [`run`](crate::run) does not wait for it:
/// [`shield`](crate::shield) a call that must finish.
///
/// # Panics
///
/// If `work` panics, the panic is passed on to the caller.
#[track_caller]
pub fn unblock<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
    run_on(&THREADS, LABEL, work)
}

/// Sets how many [`unblock`] calls the process runs at once. The default is 128.
///
/// It takes effect at once, but stops no call that has started. Name lookups and [files](crate::fs) each have 128
/// threads of their own.
///
/// ```
/// turnwise::set_unblock_limit(4);
/// ```
///
/// # Panics
///
/// If `threads` is zero.
#[track_caller]
pub fn set_unblock_limit(threads: usize) {
    assert!(threads > 0, "`unblock` needs at least one thread");
    THREADS.set_limit(threads);
}

/// As [`unblock`], on any pool. `label` is what the task waits for, in a dump.
#[track_caller]
pub(crate) fn run_on<T: Send + 'static>(
    pool: &'static ThreadPool,
    label: &'static str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<T> {
    if !needs_thread()? {
        return Ok(work());
    }
    submit_and_wait(pool, label, IfCancelled::Fail, work)
}

/// Begins a blocking call. Outside a task the caller's own thread will do.
fn needs_thread() -> io::Result<bool> {
    checkpoint(1)?;
    if in_task() && !can_park() { Err(GaveUp::Cancelled.into()) } else { Ok(in_task()) }
}

/// As [`unblock`], for clean-up: `work` runs even if the caller stops waiting before a thread has taken it.
#[track_caller]
pub(crate) fn unblock_in_any_case(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    if !in_task() {
        work();
        return Ok(());
    }
    submit_and_wait(&THREADS, LABEL, IfCancelled::GoThrough, work)
}

#[track_caller]
fn submit_and_wait<T: Send + 'static>(
    pool: &'static ThreadPool,
    label: &'static str,
    if_cancelled: IfCancelled,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<T> {
    let (flag, outcome) = (Arc::new(WakeFlag::default()), Arc::new(Mutex::new(None)));
    let (done, place) = (flag.clone(), outcome.clone());
    let ticket = pool.submit(Box::new(move || {
        let result = catch(work);
        *lock(&place) = Some(result);
        done.set();
    }))?;
    let hold = ClockHold::new();
    let waited = wait_unless_done(&mut FlagSet::new(&flag, label), || flag.is_set());
    drop(hold);
    if waited.is_err() && if_cancelled == IfCancelled::Fail {
        pool.withdraw(ticket);
    }
    waited?;
    let outcome = lock(&outcome).take().expect("the call has left it before it set the flag");
    Ok(outcome.unwrap_or_else(|payload| panic::resume_unwind(payload)))
}
