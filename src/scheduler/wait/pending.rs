//! How a future's task waits between its polls: as any task does, but with no stack.
//!
//! Each turn is a job of its own. One that leaves the future pending opens a wait, puts the next job in the task's
//! body, and returns. The next job begins by closing that wait.

use std::pin::Pin;

use super::event::Event;
use super::waker::OwnWaker;
use super::woken::Woken;
use crate::scheduler::cancel::{self, GaveUp};
use crate::scheduler::task::{Reason, with_task};
use crate::sys::stack::root::Job;

/// One turn of the running task's future. `None` if it is pending: the running job must then return without pausing, and
/// `next_poll` runs once the task is woken.
///
/// It fails if the task is cancelled. A wake-up that came first still gets its poll, so what it has brought is not lost.
#[inline]
pub fn poll_or_wait<F: Future>(
    waker: &OwnWaker,
    future: Pin<&mut F>,
    next_poll: Job,
) -> Result<Option<F::Output>, GaveUp> {
    let mut woken = Woken::new(waker);
    end_wait(&mut woken)?;
    match woken.poll(future) {
        None => begin_wait(&mut woken, next_poll).map(|()| None),
        output => Ok(output),
    }
}

fn end_wait(woken: &mut Woken<&OwnWaker>) -> Result<(), GaveUp> {
    let state = with_task(|_, task| (task.wait.reason(), task.position.is_cancelled()));
    let (reason, is_cancelled) = state.expect("a job runs in a task");
    woken.delist(reason);
    let has_news = woken.attempt().is_some() && reason != Reason::CANCELLED;
    if is_cancelled && !has_news { Err(cancel::fail_call()) } else { Ok(()) }
}

fn begin_wait(woken: &mut Woken<&OwnWaker>, next_poll: Job) -> Result<(), GaveUp> {
    let token = with_task(|tasks, task| {
        if task.position.is_cancelled() {
            return Err(cancel::fail_call());
        }
        task.body.set_job(next_poll, None);
        Ok(tasks.open_wait(task, woken.label(), task.spawned_at()))
    });
    woken.enlist(token.expect("a job runs in a task")?);
    Ok(())
}
