//! Running beside a tokio runtime, or inside one. It needs the feature `tokio`.
//!
//! A run blocks its thread, and tokio does not expect that of a thread that it polls on. Three things would hang:
//!
//! | What | Remedy |
//! |---|---|
//! | tokio's budget is per thread, and is refilled only when its poll returns | Run without a budget |
//! | A worker keeps the task that it has spawned last to itself | Hand the worker's duties to another thread |
//! | A current-thread runtime stands still unless a thread is free to drive it | Only a `Dispatcher`, so warn or fail |

use std::io;
use std::pin::pin;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::Duration;

use tokio::runtime::{Handle, RuntimeFlavor};

use crate::logging::log_or_print;
use crate::panics::catch;

/// A runtime that starts no new task for this long is taken to stand still.
const PATIENCE: Duration = Duration::from_secs(2);

const ADVICE: &str = "no thread is free to drive tokio's current-thread runtime, so its sockets, timers and tasks \
    stand still: await `Dispatcher::finish` in place of `turnwise::run`, or use a multi-thread runtime";

/// Calls `run` inside the `chosen` runtime, if there is one, and in a way that does not hang the runtime that the
/// caller is in.
pub(crate) fn host<T>(
    chosen: Option<&Handle>,
    run: impl FnOnce() -> io::Result<T>,
) -> io::Result<T> {
    let outer = Handle::try_current().ok();
    let run = || {
        chosen.map(check_alive).transpose()?;
        let _entered = chosen.map(Handle::enter);
        run()
    };
    match &outer {
        None => run(),
        Some(outer) if has_no_threads(outer) => {
            // The run may have no need of tokio, so it goes ahead.
            let _watch = chosen.is_none().then(|| warn_if_still(outer)).transpose()?;
            without_budget(run)
        }
        Some(_) => off_duty(|| without_budget(run)),
    }
}

/// As [`host`], for a step of a `Dispatcher`, which gives the thread back soon.
pub(crate) fn for_a_step<T>(chosen: Option<&Handle>, step: impl FnOnce() -> T) -> T {
    // `enter` panics once tokio's own thread-local has been dropped, and a dispatcher may be in a later one.
    let has_context =
        || !Handle::try_current().is_err_and(|error| error.is_thread_local_destroyed());
    let _entered = chosen.filter(|_| has_context()).map(Handle::enter);
    without_budget(step)
}

fn has_no_threads(runtime: &Handle) -> bool {
    runtime.runtime_flavor() == RuntimeFlavor::CurrentThread
}

/// Fails if the runtime has been shut down, or if it stands still.
fn check_alive(runtime: &Handle) -> io::Result<()> {
    let patience = if has_no_threads(runtime) { PATIENCE } else { Duration::ZERO };
    match answers_within(runtime, patience)? || !has_no_threads(runtime) {
        true => Ok(()),
        false => Err(io::Error::other(ADVICE)),
    }
}

pub(crate) fn check_not_shut_down(runtime: &Handle) -> io::Result<()> {
    answers_within(runtime, Duration::ZERO).map(drop)
}

/// It fails if the runtime has been shut down, in which case that drops a new task at once.
fn answers_within(runtime: &Handle, patience: Duration) -> io::Result<bool> {
    match ask_for_sign_of_life(runtime, mpsc::channel()).recv_timeout(patience) {
        Err(RecvTimeoutError::Disconnected) => {
            Err(io::Error::other("tokio's runtime has been shut down"))
        }
        answer => Ok(answer.is_ok()),
    }
}

fn ask_for_sign_of_life(
    runtime: &Handle,
    (sign, signs): (Sender<()>, Receiver<()>),
) -> Receiver<()> {
    runtime.spawn(async move { sign.send(()) });
    signs
}

/// When dropped, this sends the message that the watching thread waits for, so that no warning is logged.
struct CallsOffWarning(Sender<()>);

impl Drop for CallsOffWarning {
    fn drop(&mut self) {
        let _ = self.0.send(());
    }
}

fn warn_if_still(runtime: &Handle) -> io::Result<CallsOffWarning> {
    let (sign, signs) = mpsc::channel();
    let (watch, signs) =
        (CallsOffWarning(sign.clone()), ask_for_sign_of_life(runtime, (sign, signs)));
    thread::Builder::new().name("turnwise-tokio".into()).spawn(move || {
        if signs.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
            log_or_print(format_args!("{ADVICE}"));
        }
    })?;
    Ok(watch)
}

fn without_budget<T>(run: impl FnOnce() -> T) -> T {
    let future = pin!(tokio::task::unconstrained(async { run() }));
    match future.poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => value,
        Poll::Pending => unreachable!("the future awaits nothing"),
    }
}

/// Calls `run` in `block_in_place`, which hands the worker's duties to another thread. A `LocalSet` refuses that with a
/// panic, and tokio has no way to ask first. A `LocalSet` is on no worker, so `run` is then simply called.
fn off_duty<T>(run: impl FnOnce() -> T) -> T {
    if tokio::task::try_id().is_none() {
        return run();
    }
    let mut run = Some(run);
    let outcome = catch(|| tokio::task::block_in_place(|| run.take().map(|run| run())));
    match (outcome, run) {
        (_, Some(run)) => run(),
        (Ok(value), None) => value.expect("it has run"),
        (Err(payload), None) => std::panic::resume_unwind(payload),
    }
}
