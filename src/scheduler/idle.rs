//! Between rounds: hearing from the world outside the scheduler.
//!
//! A poll wakes the tasks whose event has come, and does not wait. When every task is blocked, the
//! dispatcher waits for such an event.
//! Both serve descriptors and the inbox before timers, so what arrived in time beats its deadline.

use std::time::{Duration, Instant};

use super::driver::inbox::Mail;
use super::upkeep::Upkeep;
use super::{Scheduler, time};
use crate::logging::write_log;

/// Whether anything but another task could wake a parked one.
pub(super) fn can_anyone_wake(scheduler: &Scheduler) -> bool {
    scheduler.descriptors.waiters() > 0
        || !scheduler.timers.is_empty()
        || scheduler.tasks.has_gated_waits()
}

pub(super) fn poll_events(scheduler: &Scheduler, upkeep: &mut Upkeep) {
    // The time is read first, so that whatever came before it is found below.
    let now = now_if_timers(scheduler);
    serve_descriptors(scheduler, || scheduler.descriptors.poll(&scheduler.tasks));
    serve_inbox_and_timers(scheduler, now);
    upkeep.work_now_and_then(scheduler);
}

/// Call this when every task is blocked. It returns when one might not be.
pub(super) fn wait_for_events(scheduler: &Scheduler, upkeep: &mut Upkeep) {
    scheduler.pacer.note_idle();
    if scheduler.settings.spins() {
        return poll_events(scheduler, upkeep);
    }
    match scheduler.timers.next() {
        Some(timer) if scheduler.clock.is_virtual() => skip_to(scheduler, upkeep, timer),
        Some(_) => sleep_until(scheduler, upkeep, scheduler.timers.next_wake_up()),
        None => sleep_until(scheduler, upkeep, None),
    }
}

/// Makes one `polling` wait. `until` is in real time.
fn sleep_until(scheduler: &Scheduler, upkeep: &mut Upkeep, until: Option<Instant>) {
    let Scheduler { tasks, inbox, descriptors, .. } = scheduler;
    let until = until.into_iter().chain(upkeep.next_due(scheduler)).min();
    let limit = until.map(|until| until.saturating_duration_since(Instant::now()));
    if limit == Some(Duration::ZERO) {
        upkeep.work(scheduler);
        return poll_events(scheduler, upkeep);
    }
    write_log!(Trace, "all {} tasks are blocked; waiting up to {limit:?}", tasks.alive());
    // The `log` back end may have woken a task.
    if tasks.ready() > 0 || !inbox.fall_asleep() {
        return poll_events(scheduler, upkeep);
    }
    serve_descriptors(scheduler, || descriptors.wait(limit, tasks));
    inbox.wake_up();
    serve_inbox_and_timers(scheduler, now_if_timers(scheduler));
}

/// Moves the virtual clock on to `timer`, unless a real event comes first or the clock is held.
fn skip_to(scheduler: &Scheduler, upkeep: &mut Upkeep, timer: Instant) {
    poll_events(scheduler, upkeep);
    upkeep.before_clock_skips(scheduler);
    if scheduler.tasks.ready() > 0 {
        return;
    }
    match scheduler.clock.held_until() {
        Some(until) => sleep_until(scheduler, upkeep, Some(until)),
        None => {
            scheduler.clock.skip_to(timer);
            serve_inbox_and_timers(scheduler, Some(timer));
        }
    }
}

#[inline(always)]
fn serve_descriptors(scheduler: &Scheduler, serve: impl FnOnce()) {
    let before = scheduler.tasks.ready();
    serve();
    if scheduler.tasks.ready() > before {
        scheduler.pacer.put_off_poll(scheduler.tasks.ready());
    }
}

#[inline(always)]
fn now_if_timers(scheduler: &Scheduler) -> Option<Instant> {
    (!scheduler.timers.is_empty()).then(|| scheduler.clock.now())
}

#[inline(always)]
fn serve_inbox_and_timers(scheduler: &Scheduler, now: Option<Instant>) {
    while let Some(mail) = scheduler.inbox.take() {
        match mail {
            Mail::Wake(token) => drop(scheduler.tasks.claim(token)),
        }
    }
    if let Some(now) = now {
        time::fire_timers(scheduler, now);
    }
}
