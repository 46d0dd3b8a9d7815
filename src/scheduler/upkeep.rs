//! When the dispatcher does its own chores: giving memory back, searching for cycles, and reporting a slow stop.
//!
//! A chore is planned only once there is something to do, and in real time. It is not a timer, so it
//! neither hides a deadlock nor moves the virtual clock. It runs in short slices between rounds.

use std::time::{Duration, Instant};

use super::debug::Search;
use super::parts::Scheduler;
use super::reclaim::{DeadPages, Reclaim};
use super::stops;
use crate::logging::{self, write_log};
use crate::steps::Progress;
use crate::sys::ticks;

/// How often a busy dispatcher sees to its chores. In between, they cost it one reading of the ticks.
const CHECKS_PER_SECOND: u64 = 1000;

/// How long a chore works at a stretch. Beside busy tasks it gets one such slice at each check.
const SLICE: Duration = Duration::from_micros(400);

/// A search for cycles visits every task, so the delay before it grows with their number.
const SEARCH_DELAY: Duration = Duration::from_millis(50);
const SEARCH_DELAY_PER_TASK: Duration = Duration::from_micros(20);

/// On virtual time a cycle may come and go within no real time, so a search is also made before the
/// clock skips. All those searches together may visit this many tasks for each turn of the run, and a
/// few more. So they cannot make a run much slower, however often the clock skips.
const VISITS_PER_TURN: u64 = 8;
const FREE_VISITS: u64 = 10_000;

/// A chore that is planned or under way, and the time from which to work on it.
struct Planned<C> {
    chore: C,
    due: Instant,
}

pub(super) struct Upkeep {
    /// The tick of the last check.
    last_check: u64,
    dead_pages: DeadPages,
    reclaim: Option<Planned<Reclaim>>,
    search: Option<Planned<Option<Search>>>,
    /// The number of the latest wait that a search for cycles has covered.
    searched_up_to: u64,
    /// How many tasks the searches before skips of the clock have visited.
    visits: u64,
}

impl Upkeep {
    pub fn new() -> Upkeep {
        Upkeep {
            last_check: ticks::now(),
            dead_pages: DeadPages::new(0),
            reclaim: None,
            search: None,
            searched_up_to: 0,
            visits: 0,
        }
    }

    /// A busy dispatcher calls this at each poll.
    #[inline]
    pub fn work_now_and_then(&mut self, scheduler: &Scheduler) {
        if self.is_check_due(scheduler) {
            self.work(scheduler);
        }
    }

    /// A dispatcher that is about to wait `until` some time calls this. It returns when to wake instead, so as to call
    /// [`Upkeep::work`].
    #[inline]
    pub fn wake_by(&mut self, scheduler: &Scheduler, until: Option<Instant>) -> Option<Instant> {
        self.is_check_due(scheduler);
        self.plan(scheduler);
        match (&self.reclaim, &self.search, scheduler.stops.next_due()) {
            (None, None, None) => until,
            _ => self.earliest(scheduler, until),
        }
    }

    /// When a chore that is planned is due, or `until` if that is sooner.
    #[inline(never)]
    pub fn earliest(&self, scheduler: &Scheduler, until: Option<Instant>) -> Option<Instant> {
        let reclaim = self.reclaim.as_ref().map(|planned| planned.due);
        let search = self.search.as_ref().map(|planned| planned.due);
        [until, reclaim, search, scheduler.stops.next_due()].into_iter().flatten().min()
    }

    #[inline]
    fn is_check_due(&mut self, scheduler: &Scheduler) -> bool {
        let now = ticks::now();
        let is_due = now.wrapping_sub(self.last_check) >= ticks::per_second() / CHECKS_PER_SECOND;
        if is_due {
            self.last_check = now;
            self.dead_pages.check(scheduler);
        }
        is_due
    }

    #[inline]
    fn plan(&mut self, scheduler: &Scheduler) {
        if self.reclaim.is_none() && Reclaim::is_worthwhile(scheduler, &self.dead_pages) {
            let (chore, due) = Reclaim::plan(scheduler);
            self.reclaim = Some(Planned { chore, due });
        }
        if self.search.is_none() && is_search_wanted(scheduler) {
            let delay = SEARCH_DELAY + SEARCH_DELAY_PER_TASK * scheduler.tasks.alive() as u32;
            self.search = Some(Planned { chore: None, due: Instant::now() + delay });
        }
    }

    /// Gives one slice to each chore that is due.
    #[inline(never)]
    pub fn work(&mut self, scheduler: &Scheduler) {
        stops::report_if_late(&scheduler.stops, &scheduler.tasks, &scheduler.intake);
        self.plan(scheduler);
        if let Some(Planned { chore, due }) = &mut self.reclaim
            && work_for_a_slice(*due, || chore.step(scheduler, &mut self.dead_pages))
                == Progress::Done
        {
            let next =
                Reclaim::is_worthwhile(scheduler, &self.dead_pages).then(|| chore.plan_next());
            self.reclaim = next.map(|(chore, due)| Planned { chore, due });
            write_log!(Debug, "gave back the memory that lay idle");
        }
        if let Some(Planned { chore, due }) = &mut self.search {
            let mut begin = || begin_search(scheduler, &mut self.searched_up_to);
            let step = || chore.get_or_insert_with(&mut begin).step(scheduler.tasks.table());
            if work_for_a_slice(*due, step) == Progress::Done {
                self.search = None;
            }
        }
    }

    /// Searches for cycles at once, if the run can afford it.
    pub fn before_clock_skips(&mut self, scheduler: &Scheduler) {
        let allowed = FREE_VISITS + VISITS_PER_TURN * scheduler.tasks.turns();
        if !is_search_wanted(scheduler) || self.visits > allowed {
            return;
        }
        let unfinished = self.search.take().and_then(|planned| planned.chore);
        for mut search in
            unfinished.into_iter().chain([begin_search(scheduler, &mut self.searched_up_to)])
        {
            while search.step(scheduler.tasks.table()) == Progress::More {}
            self.visits += search.visits();
        }
    }
}

/// The search only writes to the log, so it is left out if nobody would read that.
#[inline]
fn is_search_wanted(scheduler: &Scheduler) -> bool {
    scheduler.tasks.is_cycle_possible() && logging::is_enabled(log::Level::Error)
}

fn begin_search(scheduler: &Scheduler, searched_up_to: &mut u64) -> Search {
    let latest = scheduler.tasks.begin_cycle_search();
    Search::new(std::mem::replace(searched_up_to, latest) + 1..=latest, scheduler.tasks.table())
}

/// Takes steps for one slice of time, unless it is not yet `due`.
fn work_for_a_slice(due: Instant, mut step: impl FnMut() -> Progress) -> Progress {
    let start = Instant::now();
    while due <= start && start.elapsed() < SLICE {
        if step() == Progress::Done {
            return Progress::Done;
        }
    }
    Progress::More
}
