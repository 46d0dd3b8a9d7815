//! How a future's task waits between its polls: as any task does, but with no stack.
//!
//! Each turn is a job of its own. One that leaves the future pending opens a wait, puts the next job in the task's
//! body, and returns. The next job begins by closing that wait.

use std::io;
use std::pin::Pin;
use std::time::Duration;

use super::record::Task;
use crate::logging::write_log;
use crate::scheduler::time::action::Action;
use crate::scheduler::time::later;
use crate::scheduler::wait::{Event, GaveUp, OwnWaker, Reason, Woken};
use crate::scheduler::{Scheduler, cancel, current};
use crate::sys::stack::root::Job;

/// How long a future's turn is put off when there is no stack for it.
const STACK_RETRY: Duration = Duration::from_millis(10);

/// One turn of the running task's future. `None` if it is pending: the running job must then return without pausing, and
/// `next_poll` runs once the task is woken.
///
/// It fails if the task is cancelled. A wake-up that came first still gets its poll, so what it has brought is not lost.
#[inline]
pub(crate) fn poll_or_rest<F: Future>(
    waker: &OwnWaker,
    future: Pin<&mut F>,
    next_poll: Job,
) -> Result<Option<F::Output>, GaveUp> {
    let mut woken = Woken::new(waker);
    end_rest(&mut woken)?;
    match woken.poll(future) {
        None => begin_rest(&mut woken, next_poll).map(|()| None),
        output => Ok(output),
    }
}

fn end_rest(woken: &mut Woken<&OwnWaker>) -> Result<(), GaveUp> {
    let state = current::with_task(|_, task| (task.wait.reason(), task.position.is_cancelled()));
    let (reason, is_cancelled) = state.expect("a job runs in a task");
    woken.delist(reason);
    let has_news = woken.attempt().is_some() && reason != Reason::CANCELLED;
    if is_cancelled && !has_news { Err(cancel::fail_call()) } else { Ok(()) }
}

fn begin_rest(woken: &mut Woken<&OwnWaker>, next_poll: Job) -> Result<(), GaveUp> {
    let token = current::with_task(|scheduler, task| {
        if task.position.is_cancelled() {
            return Err(cancel::fail_call());
        }
        task.body.set_job(next_poll, None);
        Ok(scheduler.tasks.open_wait(task, woken.label(), task.spawned_at()))
    });
    woken.enlist(token.expect("a job runs in a task")?);
    Ok(())
}

/// Stands in for a turn of a future, or a sent job, that can get no stack. Those that have the stacks will give them
/// back in time.
#[cold]
pub(super) fn wait_for_stack(scheduler: &Scheduler, task: &Task, poll: Job, why: io::Error) {
    if scheduler.stacks.is_first_shortage() {
        current::outside_task(|| {
            write_log!(Warn, "futures must wait to be polled, and sent work to start: {why}")
        });
    }
    task.body.set_job(poll, None);
    let token = scheduler.tasks.open_wait(task, "a stack", task.spawned_at());
    scheduler.timers.set(later(scheduler.clock.now(), STACK_RETRY), Action::Wake(token));
}
