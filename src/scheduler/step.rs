//! One step: what the dispatcher does when its host calls it, and what it says afterwards.

use std::time::Instant;

use super::dispatch::{Limit, dispatch, start_sent_tasks};
use super::idle;
use super::parts::Scheduler;
use super::task::Tasks;
use super::upkeep::Upkeep;

/// When a [`Dispatcher`](crate::Dispatcher) next has work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// Now: a task is ready to run.
    Ready,
    /// Every task waits. This is the time of the next timer, by [`time::now`](crate::time::now), if there is one. A descriptor,
    /// another thread or the host may bring work sooner.
    Waiting(Option<Instant>),
    /// Every task has ended, but for [daemons](crate::task::Builder::daemon). More may be spawned. Only the waker and the descriptor
    /// still tell of work for daemons, or for futures that the host polls.
    Done,
}

/// How many turns follow a step's poll.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Extent {
    OneEach,
    /// One each, and more until that time. A turn may be long, so the time is read after each of those.
    OneEachAndMore(Instant),
    /// Rounds as a plain run gives them, until that time.
    Rounds(Instant),
}

impl Extent {
    pub fn until(self) -> Option<Instant> {
        match self {
            Extent::OneEach => None,
            Extent::OneEachAndMore(until) | Extent::Rounds(until) => Some(until),
        }
    }
}

/// Polls, and gives turns. If someone `is_listening` to the poller, it is asked even when no task waits for it.
pub(super) fn step(scheduler: &Scheduler, upkeep: &mut Upkeep, is_listening: bool, extent: Extent) {
    let Scheduler { tasks, driver, intake, heartbeat, .. } = scheduler;
    // While a task is ready, rounds keep a plain run's pace of polls. The host or the ring may wake one before every step.
    let is_paced = matches!(extent, Extent::Rounds(_)) && tasks.is_any_ready();
    if !is_paced || idle::is_poll_due(scheduler) {
        idle::poll_with(scheduler, |driver| driver.poll_before_turns(is_listening));
    }
    // The watchdog and the plans for upkeep may each take a system call, which a step with nothing to do is spared.
    if tasks.is_any_ready() || intake.has_backlog() {
        heartbeat.note_busy();
        let mut limit = StepLimit::new(tasks, extent);
        start_sent_tasks(scheduler);
        dispatch(scheduler, upkeep, &mut limit);
        if extent == Extent::OneEach && !limit.allows_background(tasks) {
            scheduler.share.lapse();
        }
        driver.poll_ring();
        upkeep.wake_by(scheduler, None);
    }
    if upkeep.earliest(scheduler, None).is_some_and(|due| due <= Instant::now()) {
        heartbeat.note_busy();
        upkeep.work(scheduler);
    }
}

/// Whether a step would have something to do, though no event comes and no real time passes.
pub(super) fn has_work(scheduler: &Scheduler) -> bool {
    let Scheduler { tasks, time, driver, intake, .. } = scheduler;
    tasks.is_any_ready()
        || tasks.inbox.has_mail()
        || intake.has_work()
        || driver.must_spin()
        || time.clock.is_virtual() && time.timers.is_any_due(time.clock.now())
}

pub(super) fn next(scheduler: &Scheduler) -> Next {
    if scheduler.tasks.only_daemons_remain() && !scheduler.intake.has_work() {
        Next::Done
    } else if has_work(scheduler) {
        Next::Ready
    } else {
        Next::Waiting(scheduler.time.timers.next())
    }
}

/// The tasks that are ready as a step begins are *owed* a turn. No poll comes between those turns, as it could reorder them.
struct StepLimit {
    owed: usize,
    /// How many were owed a turn as the latest round began.
    owed_before: usize,
    /// As the step began: how many background tasks were ready, the count of their turns, and the count of all turns.
    background_ready: u64,
    background_then: u64,
    turns_then: u64,
    extent: Extent,
}

impl StepLimit {
    fn new(tasks: &Tasks, extent: Extent) -> StepLimit {
        StepLimit {
            owed: if matches!(extent, Extent::Rounds(_)) { 0 } else { tasks.ready() },
            owed_before: 0,
            background_ready: tasks.background.ready() as u64,
            background_then: tasks.background.turns(),
            turns_then: tasks.turns(),
            extent,
        }
    }
}

impl Limit for StepLimit {
    #[inline]
    fn next_round(&mut self, tasks: &Tasks, ready: usize) -> Option<usize> {
        self.owed_before = self.owed;
        if self.owed > 0 {
            let turns = tasks.pacer.round_length(self.owed);
            self.owed -= turns;
            return Some(turns);
        }
        let may_go_on = match self.extent.until() {
            Some(until) => tasks.turns() == self.turns_then || Instant::now() < until,
            None => ready == 0 && self.allows_background(tasks),
        };
        may_go_on.then(|| match self.extent {
            Extent::Rounds(_) => tasks.pacer.round_length(ready),
            _ => ready.min(1),
        })
    }

    #[inline]
    fn choices(&self) -> usize {
        if self.owed_before > 0 { self.owed_before } else { usize::MAX }
    }

    #[inline]
    fn may_poll(&self, ready: usize) -> bool {
        self.owed == 0 && (self.extent != Extent::OneEach || ready == 0)
    }

    fn allows_background(&self, tasks: &Tasks) -> bool {
        let turns = tasks.background.turns();
        match self.extent.until() {
            Some(until) => turns == self.background_then || Instant::now() < until,
            None => turns < self.background_then + self.background_ready,
        }
    }
}
