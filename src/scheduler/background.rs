//! When background tasks run: one turn at a time while no other task is ready, and for their share of a busy thread.

use super::base::PARTS_FOR_OTHERS;
use super::parts::Scheduler;
use super::task::Class;
use super::turn::turn_with_extras;
use crate::sys::ticks;

/// A host that stays away for this many milliseconds has let a frame pass, and background tasks get their share of it at once.
const SHORTEST_FRAME_MS: u64 = 5;

/// A reading of the ticks.
#[derive(Clone, Copy)]
pub(super) struct Since(u64);

impl Since {
    /// How long so many `turns` have taken, for the [`Share`](super::base::Share). Ticks that jump can put it out by a second or
    /// two at most.
    fn length(self, scheduler: &Scheduler, turns: usize) -> u32 {
        let ticks = || ticks::now().saturating_sub(self.0);
        let length = if scheduler.settings.is_repeatable() { turns as u64 } else { ticks() };
        length.clamp(1, u32::MAX.into()) as u32
    }
}

/// Gives a turn to the next background task, if one is ready.
#[inline(never)]
pub(super) fn give_turn(scheduler: &Scheduler) {
    let Scheduler { tasks, share, settings, .. } = scheduler;
    let Some(task) = tasks.background.begin_turn(settings.seed.map(|_| &tasks.random)) else {
        return;
    };
    let since = Since(ticks::now());
    tasks.pacer.with_short_turn(|| turn_with_extras(scheduler, task, Class::Background));
    tasks.background.end_turn();
    tasks.count_turns(1);
    share.spend(since.length(scheduler, 1));
    if tasks.background.ready() == 0 {
        share.lapse();
    }
}

/// `None` unless a background task has to wait from now on: for a round, or for a host.
#[inline]
pub(super) fn begin_waiting(scheduler: &Scheduler) -> Option<Since> {
    (scheduler.tasks.background.ready() > 0).then(|| Since(ticks::now()))
}

/// Gives background tasks the turns that they are owed, for as long as another `is_allowed`.
#[inline(never)]
pub(super) fn after_round(
    scheduler: &Scheduler,
    turns: usize,
    since: Since,
    is_allowed: &dyn Fn() -> bool,
) {
    let Scheduler { tasks, share, driver, .. } = scheduler;
    share.earn(turns, since.length(scheduler, turns));
    while share.is_due() && is_allowed() {
        give_turn(scheduler);
    }
    if tasks.ready() == 0 {
        // An event that has come during the round goes first.
        tasks.pacer.note_yield();
        // Under `Idle::Spin` that poll wakes tasks for which nothing has come, so the run list is never empty after it.
        if driver.must_spin() && is_allowed() {
            give_turn(scheduler);
        }
    }
}

/// The time that a host has had the thread counts as others' time. Otherwise a task that yields once in each frame would leave the
/// background a sixteenth of next to nothing. Where the order must repeat, a frame is an `advance` instead, and is worth a turn each.
pub(super) fn after_host(scheduler: &Scheduler, since: Since, has_advanced: bool) {
    let Scheduler { tasks, share, settings, .. } = scheduler;
    let frame_in_turns =
        PARTS_FOR_OTHERS as usize * tasks.background.ready() * usize::from(has_advanced);
    let length = since.length(scheduler, frame_in_turns);
    let is_frame = match settings.is_repeatable() {
        true if !has_advanced => return,
        true => true,
        false => u64::from(length) >= SHORTEST_FRAME_MS * ticks::per_second() / 1000,
    };
    share.earn(if is_frame { PARTS_FOR_OTHERS as usize } else { 0 }, length);
}
