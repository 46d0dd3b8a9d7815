//! A pool of threads for calls that would block the scheduler's.
//!
//! The process has one pool. Whenever a job is queued, at least one of its threads exists.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::task::Wake;
use std::time::Duration;
use std::{io, panic, thread};

use crate::future::{FlagSet, WakeFlag};
use crate::panics::{catch, ignore_panic};
use crate::scheduler::in_task;
use crate::scheduler::time::ClockHold;
use crate::scheduler::wait::{GaveUp, can_park, checkpoint, wait};
use crate::sys::{explain, lock};

/// Enough for many slow name lookups at once, and few enough for a default limit on threads.
const MOST_THREADS: usize = 128;

/// How long a thread waits for work before it ends.
const KEEP_ALIVE: Duration = Duration::from_secs(3);

struct Workers {
    /// By ticket, so that the oldest comes first and any can be withdrawn.
    queue: BTreeMap<u64, Box<dyn FnOnce() + Send>>,
    last_ticket: u64,
    threads: usize,
    /// Threads that have no job in hand.
    free: usize,
}

static POOL: Mutex<Workers> =
    Mutex::new(Workers { queue: BTreeMap::new(), last_ticket: 0, threads: 0, free: 0 });
static WORK: Condvar = Condvar::new();

/// Runs `work` on another thread, and parks the task until it is done.
///
/// Use it for files, long computations and libraries that block. Threads start on demand, up to 128
/// for the process, and end after 3 s without work; further jobs queue. Outside a task, `work` is
/// simply called.
///
/// ```
/// let exists = turnwise::run(|| turnwise::unblock(|| std::fs::exists("/")))??;
/// assert!(exists);
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// # Errors
///
/// If the pool has no thread and none can be started, or on [cancellation](crate#cancellation). A
/// queued job is then withdrawn. A started one runs on, its result is dropped and
/// [`run`](crate::run) does not wait for it: [`shield`](crate::shield) a job that must finish.
///
/// # Panics
///
/// With the job's panic.
#[track_caller]
pub fn unblock<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
    checkpoint(1)?;
    if !in_task() {
        return Ok(work());
    } else if !can_park() {
        return Err(GaveUp::Cancelled.into());
    }
    let (flag, outcome) = (Arc::new(WakeFlag::default()), Arc::new(Mutex::new(None)));
    let (done, place) = (flag.clone(), outcome.clone());
    let ticket = submit(Box::new(move || {
        let result = catch(work);
        *lock(&place) = Some(result);
        done.wake();
    }))?;
    let hold = ClockHold::new();
    let waited = wait(&mut FlagSet::new(&flag, 1, "an unblock job"));
    drop(hold);
    let _withdrawn = waited.is_err().then(|| lock(&POOL).queue.remove(&ticket));
    let outcome = lock(&outcome).take();
    match outcome {
        Some(Ok(value)) => Ok(value),
        Some(Err(payload)) => panic::resume_unwind(payload),
        None => Err(GaveUp::Cancelled.into()),
    }
}

fn submit(job: Box<dyn FnOnce() + Send>) -> io::Result<u64> {
    let mut pool = lock(&POOL);
    if pool.queue.len() >= pool.free && pool.threads < MOST_THREADS {
        match thread::Builder::new().name("turnwise-unblock".into()).spawn(serve) {
            Ok(_) => (pool.threads, pool.free) = (pool.threads + 1, pool.free + 1),
            Err(error) if pool.threads == 0 => {
                return Err(explain("no thread can be had for `unblock` (see `ulimit -u`)", error));
            }
            Err(_) => {}
        }
    }
    pool.last_ticket += 1;
    let ticket = pool.last_ticket;
    pool.queue.insert(ticket, job);
    drop(pool);
    WORK.notify_one();
    Ok(ticket)
}

fn serve() {
    let mut pool = lock(&POOL);
    loop {
        let waited = WORK.wait_timeout_while(pool, KEEP_ALIVE, |pool| pool.queue.is_empty());
        pool = waited.unwrap_or_else(PoisonError::into_inner).0;
        pool.free -= 1;
        let Some((_, job)) = pool.queue.pop_first() else {
            pool.threads -= 1;
            return;
        };
        drop(pool);
        // The job catches its own panic, but not one from dropping a result that nobody waits for.
        ignore_panic(job);
        pool = lock(&POOL);
        pool.free += 1;
    }
}
