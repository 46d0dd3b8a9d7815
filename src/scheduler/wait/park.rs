//! The one way to block: a wait on an [`Event`].
//!
//! A wait spends budget and checks for cancellation. Then it attempts the operation. If that cannot be done yet, it
//! enlists a [`Token`] with the event and parks the task, which switches to the dispatcher. Whoever first calls `claim`
//! on that token puts the task back on the run list, and decides how the wait ends. An event either hands its result
//! over with the claim, or only wakes the task, which then makes another attempt.
//!
//! [`wait`] gives up when its task is cancelled. [`wait_to_end`] does not.
//!
//! An event's methods are called with no part of the scheduler borrowed. All that leads to the switch is inlined, because a
//! function that returns after a switch of stacks misleads the processor, and that costs more than the switch.

use std::panic::Location;
use std::thread;
use std::time::Duration;

use super::alarm::Alarm;
use super::event::{Event, Stoppable};
use super::yielding::checkpoint;
use crate::scheduler::cancel::{self, GaveUp};
use crate::scheduler::task::{Reason, Site, Token, needs_task, with_task};
use crate::sys::stack::root::{self, Pause};

/// Waits until `event` has happened, and returns its output.
#[inline(always)]
#[track_caller]
pub fn wait<E: Event + ?Sized>(event: &mut E) -> Result<E::Output, GaveUp> {
    checkpoint(event.cost())?;
    go_on_waiting(event, None)
}

/// As [`wait`], for the end of some work. If that has ended by the time a cancelled caller runs again, it succeeds.
#[inline(always)]
#[track_caller]
pub fn wait_unless_done<E: Event<Output = ()>>(
    end: &mut E,
    is_done: impl FnOnce() -> bool,
) -> Result<(), GaveUp> {
    wait(end).or_else(|cause| is_done().then(cancel::take_back_failure).ok_or(cause))
}

/// Waits for `event`, and for no longer than `limit`. The event is always attempted first.
#[inline(always)]
#[track_caller]
pub fn wait_within<E: Event>(event: &mut E, limit: Option<Duration>) -> Result<E::Output, GaveUp> {
    // This yields if the task has spent its turn's budget, and fails if it is cancelled.
    checkpoint(event.cost())?;
    go_on_waiting(event, limit.map(Alarm::after).as_mut())
}

/// The loop of a wait, for a call that has passed its [`checkpoint`]. It gives up at `alarm`, if there is one.
///
/// The alarm comes by reference, because the compiler then leaves no trace of it in a plain wait.
#[inline(always)]
#[track_caller]
pub fn go_on_waiting<E: Event + ?Sized>(
    event: &mut E,
    mut alarm: Option<&mut Alarm>,
) -> Result<E::Output, GaveUp> {
    loop {
        if let Some(output) = event.attempt() {
            return Ok(output);
        }
        if alarm.as_mut().is_some_and(|alarm| alarm.attempt().is_some()) {
            return Err(time_out(event));
        }
        // Outside a task there is nothing to park, so the event blocks the thread instead.
        let Some(token) = open_wait(event.label(), Location::caller()) else {
            let output = event.block_thread(alarm.as_deref_mut().map(Alarm::begin_blocking));
            if let Some(alarm) = &mut alarm {
                alarm.end_blocking();
            }
            match output {
                Some(output) => return Ok(output),
                None => continue,
            }
        };
        match park(event, alarm.as_deref_mut(), token?) {
            (Some(output), _) => return Ok(output),
            (None, Reason::CANCELLED) => return Err(cancel::fail_call()),
            (None, Reason::TIMED_OUT) => return Err(time_out(event)),
            (None, _) => {}
        }
    }
}

#[inline]
fn time_out(event: &(impl Event + ?Sized)) -> GaveUp {
    if event.is_transfer() { cancel::cut_short(GaveUp::TimedOut) } else { GaveUp::TimedOut }
}

/// Waits for work that must not outlive the call, such as tasks that borrow from the caller.
///
/// It returns only when the event has happened, even if the task is cancelled or unwinding. A
/// cancellation asks the work to stop, once, and the wait goes on.
#[track_caller]
pub fn wait_to_end<E: Stoppable>(event: &mut E) -> E::Output {
    let (site, mut has_asked) = (Location::caller(), false);
    loop {
        if let Some(output) = event.attempt() {
            return output;
        }
        if !has_asked && cancel::is_caller_cancelled() {
            has_asked = true;
            event.ask_to_stop();
            continue;
        }
        let label = event.label();
        let token = with_task(|tasks, task| {
            tasks.unwinding.note_switch();
            tasks.open_wait(task, label, site)
        });
        let Some(token) = token else { needs_task(&format!("waiting for {label}")) };
        if let (Some(output), _) = park(event, None, token) {
            return output;
        }
    }
}

/// Marks the running task as waiting, and gives the token that ends this wait. It fails if the task may not park.
/// `None` outside a task.
#[inline]
fn open_wait(label: &'static str, site: Site) -> Option<Result<Token, GaveUp>> {
    with_task(|tasks, task| {
        let is_cancelled = task.position.is_cancelled();
        if (is_cancelled | thread::panicking())
            && (is_cancelled || tasks.unwinding.is_running_task())
        {
            return Err(cancel::fail_call());
        }
        Ok(tasks.open_wait(task, label, site))
    })
}

/// Pauses the task until `token` is claimed. Returns what was handed over, and why the wait ended.
#[inline(always)]
fn park<E: Event + ?Sized>(
    event: &mut E,
    mut alarm: Option<&mut Alarm>,
    token: Token,
) -> (Option<E::Output>, Reason) {
    event.enlist(token);
    if let Some(alarm) = &mut alarm {
        alarm.enlist(token.because(Reason::TIMED_OUT));
    }
    // This switches to the dispatcher's stack. It returns at the task's next turn, which comes once the token is claimed.
    root::pause(Pause::Parked);
    let reason = with_task(|_, task| task.wait.reason()).expect("only a task parks");
    if let Some(alarm) = alarm {
        alarm.delist(reason);
    }
    (event.delist(reason), reason)
}

#[cfg(test)]
mod tests;
