//! Between rounds: hearing from the world outside the scheduler.
//!
//! A *poll* wakes the tasks whose event has come, and does not wait. When every task is blocked, the dispatcher is *idle*,
//! and waits for such an event. Both serve descriptors and the inbox before timers, so what arrived in time beats its
//! deadline.

use std::task::Waker;
use std::time::{Duration, Instant};

use super::base::TURNS_PER_ROUND;
use super::driver::Driver;
use super::parts::Scheduler;
use super::task::{IdleIn, Mail};
use super::time::Action;
use super::upkeep::Upkeep;
use super::wait::prefetch_waker;
use super::{cancel, shutdown, warm_up};
use crate::logging::write_log;
use crate::panics::wake_ignoring_panic;
use crate::sys::ticks;

/// A parked thread may wake 50 µs late, and one in the poller does not. That matters only in a shorter wait.
const SHORTEST_PARK: Duration = Duration::from_millis(5);

/// More loads than this do not overlap.
const WAKERS_PER_BATCH: usize = 32;

/// Whether anything but another task could wake a parked one.
#[inline]
pub(super) fn can_anyone_wake(scheduler: &Scheduler) -> bool {
    let Scheduler { tasks, time, driver, intake, .. } = scheduler;
    driver.waiters() > 0
        || !time.timers.is_empty()
        || tasks.has_outside_waits()
        || intake.is_work_expected(tasks.phase.get())
}

/// A busy dispatcher asks this every few turns.
#[inline]
pub(super) fn is_poll_due(scheduler: &Scheduler) -> bool {
    scheduler.heartbeat.note_progress();
    scheduler.tasks.pacer.is_poll_due(scheduler.tasks.turns(), ticks::now)
}

/// Polls while tasks are ready. Those that it wakes go before the ones that have just yielded, as if it had come before
/// their yields. Otherwise a loop of long turns would run twice between an event and its task.
pub(super) fn poll_after_round(scheduler: &Scheduler, upkeep: &mut Upkeep) {
    let ready = scheduler.tasks.ready();
    poll_events(scheduler, upkeep);
    scheduler.tasks.overtake_yielded(ready, TURNS_PER_ROUND);
}

fn poll_events(scheduler: &Scheduler, upkeep: &mut Upkeep) {
    scheduler.heartbeat.note_progress();
    poll_with(scheduler, Driver::poll);
    upkeep.work_now_and_then(scheduler);
}

/// A poll and nothing else, in which `poll_driver` serves the descriptors.
#[inline]
pub(super) fn poll_with(scheduler: &Scheduler, poll_driver: impl FnOnce(&Driver)) {
    // The time is read first, so that whatever came before it is found below.
    let now = now_if_timers(scheduler);
    let before = scheduler.tasks.ready();
    poll_driver(&scheduler.driver);
    finish_serving_descriptors(scheduler, before);
    serve_inbox_and_timers(scheduler, now);
}

/// Call this when every task is blocked. It returns when one might not be.
pub(super) fn until_woken(scheduler: &Scheduler, upkeep: &mut Upkeep) {
    if scheduler.settings.spins() {
        return poll_events(scheduler, upkeep);
    }
    let time = &scheduler.time;
    let until = match time.clock.is_virtual() {
        _ if time.timers.is_empty() => None,
        false => time.timers.next_wake_up(Instant::now()),
        true => match skip_to_next_timer(scheduler, upkeep) {
            None => return,
            held_until => held_until,
        },
    };
    idle_until(scheduler, upkeep, until);
}

/// Makes one wait in the kernel. `until` is in real time.
fn idle_until(scheduler: &Scheduler, upkeep: &mut Upkeep, until: Option<Instant>) {
    let Scheduler { tasks, driver, intake, heartbeat, .. } = scheduler;
    let until = upkeep.wake_by(scheduler, until);
    let limit = until.map(|until| until.saturating_duration_since(Instant::now()));
    if limit == Some(Duration::ZERO) {
        upkeep.work(scheduler);
        return poll_events(scheduler, upkeep);
    }
    write_log!(Trace, "all {} tasks are blocked; waiting up to {limit:?}", tasks.alive());
    let needs_poller = driver.waiters() > 0
        || limit.is_some_and(|limit| limit < SHORTEST_PARK)
        || !tasks.inbox.can_park();
    let place = if needs_poller { IdleIn::Poller } else { IdleIn::Parker };
    // The `log` back end may have woken a task.
    if tasks.is_any_ready() || !intake.begin_idle(tasks) || !tasks.inbox.begin_idle(place) {
        return poll_events(scheduler, upkeep);
    }
    driver.count_wait();
    heartbeat.note_idle();
    match place {
        IdleIn::Poller => driver.wait(limit),
        IdleIn::Parker => tasks.inbox.park(limit),
    }
    heartbeat.note_busy();
    finish_serving_descriptors(scheduler, 0);
    tasks.inbox.end_idle();
    let now = now_if_timers(scheduler);
    // A wait on the ring may leave results behind, and those must beat the timers.
    if driver.has_ring() && now.is_some_and(|now| scheduler.time.timers.is_any_due(now)) {
        return poll_events(scheduler, upkeep);
    }
    serve_inbox_and_timers(scheduler, now);
}

/// Moves the virtual clock on to the next timer, unless a real event comes first. If the clock is held,
/// returns the real time until which it is.
pub(super) fn skip_to_next_timer(scheduler: &Scheduler, upkeep: &mut Upkeep) -> Option<Instant> {
    let Scheduler { tasks, time, driver, intake, .. } = scheduler;
    // The time is read first, so that a hold ends only if the poll has seen all that came during it.
    let now = Instant::now();
    poll_events(scheduler, upkeep);
    driver.retry_early();
    driver.serve_due_watchers(|waker| call_waker(scheduler, waker));
    upkeep.before_clock_skips(scheduler);
    let timer = time.timers.next().filter(|_| !tasks.is_any_ready() && !intake.has_work())?;
    let held_until = time.clock.held_until(now).max(driver.clock_held_until(now));
    if held_until.is_none() {
        time.clock.skip_to(timer);
        serve_inbox_and_timers(scheduler, Some(timer));
    }
    held_until
}

/// `before` is how many tasks were ready before the descriptors woke any.
#[inline(always)]
fn finish_serving_descriptors(scheduler: &Scheduler, before: usize) {
    let tasks = &scheduler.tasks;
    scheduler.driver.serve_due_watchers(|waker| call_waker(scheduler, waker));
    if tasks.ready() > before {
        tasks.pacer.put_off_poll(tasks.ready(), tasks.turns());
        tasks.pacer.longest_round.set(scheduler.driver.longest_round());
        scheduler.warm_up.note_woken(tasks, before);
    }
}

/// A waker is user code, and a step counts as idle until it runs any.
#[inline]
fn call_waker(scheduler: &Scheduler, waker: Waker) {
    scheduler.heartbeat.note_busy();
    wake_ignoring_panic(waker);
}

fn now_if_timers(scheduler: &Scheduler) -> Option<Instant> {
    (!scheduler.time.timers.is_empty()).then(|| scheduler.time.clock.now())
}

fn serve_inbox_and_timers(scheduler: &Scheduler, now: Option<Instant>) {
    while let Some(mail) = scheduler.tasks.inbox.take() {
        carry_out(scheduler, mail);
    }
    if let Some(now) = now {
        let before = scheduler.tasks.ready();
        fire_timers(scheduler, now, |waker| call_waker(scheduler, waker));
        scheduler.warm_up.note_woken(&scheduler.tasks, before);
    }
}

fn carry_out(scheduler: &Scheduler, mail: Mail) {
    match mail {
        Mail::Wake(token) => _ = scheduler.tasks.claim(token),
        Mail::FireTimer(key, at) => {
            if let Some(Action::Call(waker)) = scheduler.time.timers.take(key, at) {
                call_waker(scheduler, waker);
            }
        }
        Mail::WakeWatcher(line) => {
            if let Some(waker) = scheduler.driver.take_watcher(line) {
                call_waker(scheduler, waker);
            }
        }
        Mail::Look => {}
        Mail::Cancel(task) => cancel::cancel_member(&scheduler.tasks, task),
        Mail::ShutDown => shutdown::shut_down(),
        Mail::Dump => scheduler.intake.answer_dump_requests(),
    }
}

/// Fires every timer that is due at `now`, earliest first. Wakers go to `call`, with nothing borrowed.
pub(super) fn fire_timers(scheduler: &Scheduler, now: Instant, mut call: impl FnMut(Waker)) {
    let Scheduler { tasks, time, .. } = scheduler;
    let mut next = time.timers.pop_due(now);
    if next.is_some() {
        time.latest_fired.update(|latest| latest.max(Some(now)));
    }
    while let Some(action) = next {
        match action {
            Action::Wake(token) => _ = tasks.claim(token),
            Action::TimeOut(slot) => cancel::expire_lazy(&tasks.table().living(slot)),
            Action::Cancel(node) => cancel::expire(&node),
            Action::Call(waker) => {
                next = fire_wakers(scheduler, now, waker, &mut call);
                continue;
            }
        }
        next = time.timers.pop_due(now);
    }
}

/// Fires `first` and some of the wakers that are due after it. Returns the next action that is due.
fn fire_wakers(
    scheduler: &Scheduler,
    now: Instant,
    first: Waker,
    call: impl FnMut(Waker),
) -> Option<Action> {
    let (mut batch, mut next) = ([const { None }; WAKERS_PER_BATCH], Some(Action::Call(first)));
    for place in &mut batch {
        let Some(Action::Call(waker)) = next else { break };
        prefetch_waker(&waker);
        *place = Some(waker);
        next = scheduler.time.timers.pop_due(now);
    }
    warm_up::before_waking(&scheduler.tasks, batch.iter().map_while(Option::as_ref));
    batch.into_iter().flatten().for_each(call);
    next
}
