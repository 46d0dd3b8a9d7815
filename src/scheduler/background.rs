//! When background tasks run: one turn at a time while no other task is ready, and for their share of a busy thread.

use super::parts::Scheduler;
use super::task::Class;
use super::turn::turn_with_extras;
use crate::sys::ticks;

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

/// `None` unless a background task has to wait for the round that begins.
#[inline]
pub(super) fn before_round(scheduler: &Scheduler) -> Option<Since> {
    (scheduler.tasks.background.ready() > 0).then(|| Since(ticks::now()))
}

/// Gives background tasks the turns that they are owed.
#[inline(never)]
pub(super) fn after_round(scheduler: &Scheduler, turns: usize, since: Since) {
    let Scheduler { tasks, share, driver, .. } = scheduler;
    share.earn(turns, since.length(scheduler, turns));
    while share.is_due() {
        give_turn(scheduler);
    }
    if tasks.ready() == 0 {
        // An event that has come during the round goes first.
        tasks.pacer.note_yield();
        // Under `Idle::Spin` that poll wakes tasks for which nothing has come, so the run list is never empty after it.
        if driver.must_spin() {
            give_turn(scheduler);
        }
    }
}
