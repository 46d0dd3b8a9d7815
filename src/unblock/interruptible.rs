//! Blocking calls that another thread stops when their task is cancelled.
//!
//! An interrupt that comes before the call, or between two calls, is lost: that is so for PostgreSQL and for SQLite. So the
//! work gets a head start, and a caller that has several interrupts uses one after another until the work ends.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{OnceLock, mpsc};
use std::time::{Duration, Instant};
use std::{io, panic};

use super::pool::ThreadPool;
use super::scoped::{IfCancelled, lend_and_interrupt, lend_to};
use super::{LABEL, THREADS, needs_thread};
use crate::panics::catch;
use crate::scheduler::{FlagSet, WakeFlag, fail_call, wait_within};

/// Threads of their own, because the calls that they must stop may hold all of `unblock`'s.
static INTERRUPTERS: ThreadPool = ThreadPool::new("turnwise-interrupt");

/// Further threads for interrupts that may be left to hang, and how long each is waited for.
static DETACHED: ThreadPool = ThreadPool::new("turnwise-interrupt");
const DETACH_AFTER: Duration = Duration::from_millis(250);

/// How long the work has to reach its blocking call.
const HEAD_START: Duration = Duration::from_millis(10);

/// The pause before each further interrupt.
const PAUSES: [Duration; 3] =
    [Duration::from_millis(50), Duration::from_millis(200), Duration::from_secs(1)];

pub(crate) const MOST_INTERRUPTS: usize = 1 + PAUSES.len();

/// As [`unblock_scoped`](super::unblock_scoped), for `work` that can be stopped. So a [`timeout`](crate::timeout) holds.
///
/// If the caller is [cancelled](crate#cancellation), another thread calls `interrupt`, which must make `work` return: it
/// may use postgres's cancel token, rusqlite's interrupt handle, or a socket's `shutdown`. That is done at once, but no
/// sooner than 10 ms after `work` has begun, so that it does not miss the call. Both are waited for.
///
/// ```
/// use std::io::{self, ErrorKind, Read};
/// use std::net::{Shutdown, TcpListener, TcpStream};
/// use std::time::Duration;
/// use turnwise::{timeout, unblock_interruptible};
///
/// let silent = TcpListener::bind("127.0.0.1:0")?;
/// let stream = TcpStream::connect(silent.local_addr()?)?;
/// let (interrupt, read) = (|| drop(stream.shutdown(Shutdown::Both)), || (&stream).read(&mut [0]));
/// # let interrupt = || { interrupt(); drop(silent.accept()) }; // On Windows a shutdown does not end a read.
/// let outcome = turnwise::run(|| timeout(Duration::from_millis(20), || unblock_interruptible(interrupt, read)?));
/// assert_eq!(outcome.unwrap_err().kind(), ErrorKind::TimedOut);
/// # Ok::<(), io::Error>(())
/// ```
///
/// A [`BlockingPool`](crate::sync::shared::BlockingPool) does this for each lease, and interrupts again if need be.
///
/// # Errors
///
/// If no thread can be had, or on cancellation. Once `interrupt` has been called the result of `work` is dropped, and it may
/// or may not have had its effect. Work that ends with no interrupt keeps its result.
///
/// # Panics
///
/// If `work` or `interrupt` panics, the panic is passed on to the caller.
#[track_caller]
pub fn unblock_interruptible<T: Send>(
    interrupt: impl FnOnce() + Send,
    work: impl FnOnce() -> T + Send,
) -> io::Result<T> {
    run_interruptible([interrupt], |_| work())
}

/// Makes an interrupt one that is waited for only briefly, and then goes on by itself.
pub(crate) fn detachable(interrupt: impl FnOnce() + Send + 'static) -> impl FnOnce() + Send {
    || {
        let (has_ended, end) = mpsc::channel::<()>();
        if DETACHED.submit(Box::new(|| (interrupt(), drop(has_ended)).0)).is_ok() {
            let _ = end.recv_timeout(DETACH_AFTER);
        }
    }
}

/// It uses up to [`MOST_INTERRUPTS`] of `interrupts`. `work` gets a flag that is set if the caller is cancelled.
#[track_caller]
pub(crate) fn run_interruptible<T: Send>(
    interrupts: impl IntoIterator<Item: FnOnce()> + Send,
    work: impl FnOnce(&AtomicBool) -> T + Send,
) -> io::Result<T> {
    let (progress, is_cancelled) = (Progress::default(), AtomicBool::new(false));
    if !needs_thread()? {
        return Ok(work(&is_cancelled));
    }
    let (mut interrupts, mut has_interrupted) = (Some(interrupts), Ok(false));
    let mut interrupt = || {
        is_cancelled.store(true, Relaxed);
        let interrupt = || progress.interrupt(interrupts.take().into_iter().flatten());
        let lend = || lend_to(&INTERRUPTERS, "an interrupter", IfCancelled::GoThrough, interrupt);
        // With no thread for the interrupter, the work runs to its end.
        has_interrupted = catch(|| lend().unwrap_or(false));
    };
    let watched = || progress.watch(|| work(&is_cancelled));
    let value = lend_and_interrupt(&THREADS, LABEL, IfCancelled::Fail, watched, &mut interrupt)?;
    match has_interrupted.unwrap_or_else(|payload| panic::resume_unwind(payload)) {
        true => Err(fail_call().into()),
        false => Ok(value),
    }
}

#[derive(Default)]
struct Progress {
    start: OnceLock<Instant>,
    has_ended: WakeFlag,
}

impl Progress {
    fn watch<T>(&self, work: impl FnOnce() -> T) -> T {
        self.start.get_or_init(Instant::now);
        let outcome = catch(work);
        self.has_ended.set();
        outcome.unwrap_or_else(|payload| panic::resume_unwind(payload))
    }

    /// Returns whether any interrupt was needed.
    fn interrupt(&self, interrupts: impl Iterator<Item: FnOnce()>) -> bool {
        let first = HEAD_START.saturating_sub(self.start.wait().elapsed());
        let mut has_interrupted = false;
        for (interrupt, pause) in interrupts.zip([first].into_iter().chain(PAUSES)) {
            if wait_within(&mut FlagSet::new(&self.has_ended, LABEL), Some(pause)).is_ok() {
                break;
            }
            interrupt();
            has_interrupted = true;
        }
        has_interrupted
    }
}
