//! Between rounds: hearing from the world outside the scheduler.
//!
//! A poll wakes the tasks whose event has come, and does not wait. When every task is blocked, the
//! dispatcher waits for such an event. Both serve descriptors and the inbox before timers, so what
//! arrived in time beats its deadline.

use std::task::Waker;
use std::time::{Duration, Instant};

use super::backlog::intake;
use super::driver::inbox::{Bed, Mail};
use super::pacer::TURNS_PER_ROUND;
use super::time::action::Action;
use super::upkeep::Upkeep;
use super::{Scheduler, cancel, shutdown, time};
use crate::logging::write_log;
use crate::panics::{catch, ignore_panic};

/// A parked thread may wake 50 µs late, and one in the poller does not. That matters only in a shorter wait.
const SHORTEST_PARK: Duration = Duration::from_millis(5);

/// Whether anything but another task could wake a parked one.
#[inline(always)]
pub(super) fn can_anyone_wake(scheduler: &Scheduler) -> bool {
    scheduler.descriptors.waiters() > 0
        || scheduler.ring.calls() > 0
        || !scheduler.timers.is_empty()
        || scheduler.tasks.has_outside_waits()
        || intake::is_work_expected(scheduler)
}

/// A busy dispatcher asks this every few turns.
#[inline(always)]
pub(super) fn is_poll_due(scheduler: &Scheduler) -> bool {
    scheduler.watch.note_progress();
    scheduler.pacer.is_poll_due(scheduler.tasks.turns(), || can_anyone_wake(scheduler))
}

/// Polls while tasks are ready. Those that it wakes go before the ones that have just yielded, as if it had come before
/// their yields. Otherwise a loop of long turns would run twice between an event and its task.
pub(super) fn poll_after_round(scheduler: &Scheduler, upkeep: &mut Upkeep) {
    let ready = scheduler.tasks.ready();
    poll_events(scheduler, upkeep);
    scheduler.tasks.overtake_yielded(ready, TURNS_PER_ROUND);
}

fn poll_events(scheduler: &Scheduler, upkeep: &mut Upkeep) {
    scheduler.watch.note_progress();
    // The time is read first, so that whatever came before it is found below.
    let now = now_if_timers(scheduler);
    let before = scheduler.tasks.ready();
    scheduler.ring.poll(&scheduler.tasks);
    scheduler.descriptors.poll(&scheduler.tasks);
    finish_serving_descriptors(scheduler, before);
    serve_inbox_and_timers(scheduler, now);
    upkeep.work_now_and_then(scheduler);
}

/// Call this when every task is blocked. It returns when one might not be.
pub(super) fn wait_for_events(scheduler: &Scheduler, upkeep: &mut Upkeep) {
    if scheduler.settings.spins() {
        return poll_events(scheduler, upkeep);
    }
    let until = match scheduler.clock.is_virtual() {
        _ if scheduler.timers.is_empty() => None,
        false => scheduler.timers.next_wake_up(Instant::now()),
        true => match skip_to_next_timer(scheduler, upkeep) {
            None => return,
            held_until => held_until,
        },
    };
    sleep_until(scheduler, upkeep, until);
}

/// Makes one wait in the kernel. `until` is in real time.
fn sleep_until(scheduler: &Scheduler, upkeep: &mut Upkeep, until: Option<Instant>) {
    let Scheduler { tasks, inbox, descriptors, ring, .. } = scheduler;
    let until = upkeep.wake_by(scheduler, until);
    let limit = until.map(|until| until.saturating_duration_since(Instant::now()));
    if limit == Some(Duration::ZERO) {
        upkeep.work(scheduler);
        return poll_events(scheduler, upkeep);
    }
    write_log!(Trace, "all {} tasks are blocked; waiting up to {limit:?}", tasks.alive());
    let needs_poller = descriptors.waiters() + ring.calls() > 0
        || limit.is_some_and(|limit| limit < SHORTEST_PARK)
        || !inbox.can_park();
    let bed = if needs_poller { Bed::Poller } else { Bed::Parker };
    // The `log` back end may have woken a task.
    if tasks.ready() > 0 || !intake::begin_rest(scheduler) || !inbox.fall_asleep(bed) {
        return poll_events(scheduler, upkeep);
    }
    let before = tasks.ready();
    scheduler.watch.note_sleep();
    match bed {
        Bed::Poller if ring.calls() > 0 => {
            descriptors.wait_in(limit, tasks, |limit| ring.wait(limit, tasks))
        }
        Bed::Poller => descriptors.wait(limit, tasks),
        Bed::Parker => descriptors.wait_in(limit, tasks, |limit| {
            inbox.park(limit);
            false
        }),
    }
    scheduler.watch.note_waking();
    finish_serving_descriptors(scheduler, before);
    inbox.wake_up();
    let now = now_if_timers(scheduler);
    if ring.may_have_more() && now.is_some_and(|now| scheduler.timers.is_any_due(now)) {
        return poll_events(scheduler, upkeep);
    }
    serve_inbox_and_timers(scheduler, now);
}

/// Moves the virtual clock on to the next timer, unless a real event comes first. If the clock is held,
/// returns the real time until which it is.
fn skip_to_next_timer(scheduler: &Scheduler, upkeep: &mut Upkeep) -> Option<Instant> {
    poll_events(scheduler, upkeep);
    scheduler.descriptors.retry_early(&scheduler.tasks);
    call_due_watchers(scheduler);
    upkeep.before_clock_skips(scheduler);
    let timer = scheduler
        .timers
        .next()
        .filter(|_| scheduler.tasks.ready() == 0 && !scheduler.intake.has_jobs())?;
    let held_until =
        scheduler.clock.held_until().max(scheduler.peers.held_until(&scheduler.descriptors));
    if held_until.is_none() {
        scheduler.clock.skip_to(timer);
        serve_inbox_and_timers(scheduler, Some(timer));
    }
    held_until
}

/// `before` is how many tasks were ready before the descriptors woke any.
#[inline(always)]
fn finish_serving_descriptors(scheduler: &Scheduler, before: usize) {
    call_due_watchers(scheduler);
    if scheduler.tasks.ready() > before {
        scheduler.pacer.put_off_poll(scheduler.tasks.ready(), scheduler.tasks.turns());
        scheduler.warm_up.note_batch(scheduler.tasks.ready() - before);
    }
}

#[inline(always)]
fn call_due_watchers(scheduler: &Scheduler) {
    if scheduler.descriptors.has_due_watchers() {
        scheduler.descriptors.serve_due_watchers(|watcher| call(watcher.waker));
    }
}

/// A waker is user code, and may panic.
#[inline]
pub(super) fn call(waker: Waker) {
    if let Err(payload) = catch(|| waker.wake()) {
        ignore_panic(|| drop(payload));
    }
}

#[inline(always)]
fn now_if_timers(scheduler: &Scheduler) -> Option<Instant> {
    (!scheduler.timers.is_empty()).then(|| scheduler.clock.now())
}

#[inline(always)]
fn serve_inbox_and_timers(scheduler: &Scheduler, now: Option<Instant>) {
    while let Some(mail) = scheduler.inbox.take() {
        carry_out(scheduler, mail);
    }
    if let Some(now) = now {
        let before = scheduler.tasks.ready();
        time::fire_timers(scheduler, now, call);
        scheduler.warm_up.note_batch(scheduler.tasks.ready() - before);
    }
}

#[inline(never)]
fn carry_out(scheduler: &Scheduler, mail: Mail) {
    match mail {
        Mail::Wake(token) => drop(scheduler.tasks.claim(token)),
        Mail::FireTimer(key, at) => {
            if let Some(Action::Call(waker)) = scheduler.timers.take(key, at) {
                call(waker);
            }
        }
        Mail::WakeWatcher(line) => {
            let watcher = scheduler.descriptors.replace_watcher(line, None);
            watcher.into_iter().for_each(|watcher| call(watcher.waker));
        }
        Mail::Look => {}
        Mail::Cancel(task) => cancel::remote::cancel_member(scheduler, task),
        Mail::ShutDown => shutdown::shut_down(),
        Mail::Dump(request) => request.answer(scheduler),
    }
}
