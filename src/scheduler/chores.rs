//! The dispatcher's own upkeep: freeing idle stacks and looking for cycles.
//!
//! A chore is planned, in real time, only once there is something to do. It is not a timer, so it
//! neither hides a deadlock nor moves the virtual clock.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::Scheduler;
use super::report::report;

/// A stack that lies unused for one whole period is freed, so at worst after two.
const TRIM_PERIOD: Duration = Duration::from_secs(3);

/// Stacks freed between two rounds: well under a millisecond's work.
const TRIM_STEP: usize = 256;

/// A search for cycles visits every task, so its delay grows with their number.
const SEARCH_DELAY: Duration = Duration::from_millis(50);
const SEARCH_DELAY_PER_TASK: Duration = Duration::from_micros(20);

#[derive(Default)]
pub(super) struct Chores {
    trim_at: Cell<Option<Instant>>,
    search_at: Cell<Option<Instant>>,
    /// Whether a task has parked on a lock, a join or a scope since the last search.
    pub cycle_suspected: Cell<bool>,
    /// The cycles already logged, each known by its latest wait.
    pub cycles_reported: RefCell<HashSet<u64>>,
}

impl Scheduler {
    /// When the next chore is due, if there is one.
    pub(super) fn plan_chores(&self) -> Option<Instant> {
        let chores = &self.chores;
        if chores.trim_at.get().is_none() && self.stacks.has_surplus() {
            self.stacks.mark();
            chores.trim_at.set(Some(Instant::now() + TRIM_PERIOD));
        }
        if chores.search_at.get().is_none() && self.should_search_for_cycles() {
            let delay = SEARCH_DELAY + SEARCH_DELAY_PER_TASK * self.tasks.alive() as u32;
            chores.search_at.set(Some(Instant::now() + delay));
        }
        chores.trim_at.get().into_iter().chain(chores.search_at.get()).min()
    }

    pub(super) fn do_chores(&self) {
        let Some(next) = self.plan_chores() else { return };
        let now = Instant::now();
        if next > now {
            return;
        }
        let is_due = |at: &Cell<Option<Instant>>| at.get().is_some_and(|at| at <= now);
        if is_due(&self.chores.trim_at) && self.stacks.trim(TRIM_STEP) {
            self.chores.trim_at.set(None);
            if !self.stacks.has_surplus() {
                self.tasks.shrink();
                self.run_list.shrink();
                self.timers.borrow_mut().shrink();
                self.spare_nodes.take();
            }
            report!(Debug, "freed the stacks that lay idle");
        }
        if is_due(&self.chores.search_at) {
            self.chores.search_at.set(None);
            self.report_cycles_if_suspected();
        }
    }

    fn should_search_for_cycles(&self) -> bool {
        self.chores.cycle_suspected.get() && log::Level::Error <= log::max_level()
    }

    pub(super) fn report_cycles_if_suspected(&self) {
        if self.should_search_for_cycles() {
            self.chores.cycle_suspected.set(false);
            self.report_cycles();
        }
    }
}
