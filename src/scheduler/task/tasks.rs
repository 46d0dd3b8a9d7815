//! All of a scheduler's tasks, and every change of a task's state. The states are drawn in
//! `scheduler/mod.rs`.

use std::cell::Cell;
use std::rc::Rc;

use super::group::Member;
use super::identity::Site;
use super::record::Task;
use super::table::Table;
use crate::scheduler::driver::inbox::Address;
use crate::scheduler::wait::token::{Reason, Token};
use crate::steps::Progress;
use crate::sys::fifo::Fifo;
use crate::sys::prefetch;
use crate::sys::stack::Reservation;
use crate::sys::stack::root::Job;

#[derive(Default)]
pub(in crate::scheduler) struct Tasks {
    table: Table,
    /// The tasks that can run. A task is on it at most once.
    run_list: Fifo<Rc<Task>>,
    alive: Cell<usize>,
    /// How many of the living are daemons.
    daemons: Cell<usize>,
    last_id: Cell<u64>,
    turns: Cell<u64>,
    /// The count of turns at which every task that has been overtaken will have run.
    overtaken_until: Cell<u64>,
    /// Every wait has a number that is never used again.
    last_wait: Cell<u64>,
    /// How many open waits another thread could end.
    outside_waits: Cell<usize>,
    /// Whether a task has parked on a lock, a join or a scope since the last search for cycles began.
    is_cycle_possible: Cell<bool>,
}

/// The changes of state.
impl Tasks {
    /// Makes a task, and puts it at the back of the run list.
    #[inline(always)]
    pub fn admit(
        &self,
        job: Job,
        stack: Option<Reservation>,
        site: Site,
        is_daemon: bool,
    ) -> Member {
        let task = self.table.take_spare(site);
        self.alive.update(|alive| alive + 1);
        if is_daemon {
            self.daemons.update(|daemons| daemons + 1);
        }
        self.last_id.update(|id| id + 1);
        task.occupy(self.last_id.get(), site, is_daemon);
        task.body.set_job(job, stack);
        let member = Member { slot: task.slot(), id: self.last_id.get() };
        self.run_list.push(task);
        member
    }

    /// Takes the task at the front of the run list, for its turn. There must be one.
    #[inline(always)]
    pub fn next_ready(&self) -> Rc<Task> {
        self.run_list.pop().expect("a round is no longer than the run list")
    }

    /// As [`Tasks::next_ready`], for the task that has just been admitted.
    pub fn newest_ready(&self) -> Rc<Task> {
        self.run_list.pop_newest().expect("a task has been admitted")
    }

    /// Puts a task that has yielded at the back of the run list.
    #[inline(always)]
    pub fn requeue(&self, task: Rc<Task>) {
        self.run_list.push(task);
    }

    /// Begins a wait of the running task, which must pause next. The token, or [`Tasks::wake`], makes it ready again.
    #[inline(always)]
    pub fn open_wait(&self, task: &Task, label: &'static str, site: Site) -> Token {
        self.last_wait.update(|number| number + 1);
        task.wait.open(self.last_wait.get(), task.slot(), label, site)
    }

    /// Ends the token's wait, and puts its task at the back of the run list. False if that wait has
    /// ended already, or another thread has passed its gate.
    #[inline(always)]
    pub fn claim(&self, token: Token) -> bool {
        let Some(task) = self.table.get(token.slot()) else { return false };
        let is_first = task.wait.end(token) || self.end_gated_wait(&task, token);
        if is_first {
            self.run_list.push(task);
        }
        is_first
    }

    /// As [`Tasks::claim`], for a caller who knows that if `task` waits at all, it waits for this alone.
    #[inline(always)]
    pub fn wake(&self, task: Rc<Task>) -> bool {
        let is_first = task.wait.end_whichever();
        if is_first {
            self.run_list.push(task);
        }
        is_first
    }

    #[cold]
    fn end_gated_wait(&self, task: &Task, token: Token) -> bool {
        let is_first =
            task.address_if_any().is_some_and(|it| task.wait.end_gated(token, it.gate()));
        self.outside_waits.update(|waits| waits - usize::from(is_first));
        is_first
    }

    /// Claims whatever wait `task` is in, on behalf of a cancellation.
    pub fn interrupt(&self, task: &Task) {
        if let Some(token) = task.wait.token(task.slot()) {
            self.claim(token.because(Reason::CANCELLED));
        }
    }

    /// Takes back the record of a task that has ended.
    #[inline(always)]
    pub fn retire(&self, task: Rc<Task>) {
        self.alive.update(|alive| alive - 1);
        if task.is_daemon() {
            self.daemons.update(|daemons| daemons - 1);
        }
        task.vacate();
        self.table.put_spare(task);
    }
}

impl Tasks {
    /// Lets other threads end the running task's open wait, through the gate at its `address`.
    #[inline]
    pub fn open_gate(&self, task: &Task, address: &Address) {
        if task.wait.require_gate(address.gate()) {
            self.outside_waits.update(|waits| waits + 1);
        }
    }

    /// Counts a wait with no gate that another thread could end, as it opens or after it has ended.
    #[inline]
    pub fn count_outside_wait(&self, is_open: bool) {
        self.outside_waits.update(|waits| if is_open { waits + 1 } else { waits - 1 });
    }

    pub fn has_outside_waits(&self) -> bool {
        self.outside_waits.get() > 0
    }

    #[inline(always)]
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// How many tasks are on the run list.
    #[inline(always)]
    pub fn ready(&self) -> usize {
        self.run_list.len()
    }

    /// The task at `index` of the run list.
    #[inline(always)]
    pub fn ready_at(&self, index: usize) -> Option<Rc<Task>> {
        self.run_list.get(index)
    }

    /// Begins to load the record of the task at `index` of the run list.
    #[inline(always)]
    pub fn prefetch_at(&self, index: usize) {
        self.run_list.address_at(index).into_iter().for_each(prefetch::counted::<Task>);
    }

    /// Makes the task at `index` of the run list the next to run.
    pub fn move_to_front(&self, index: usize) {
        self.run_list.swap(0, index);
    }

    /// Lets the tasks from index `woken` of the run list on go before any that has yielded among the `recent` ones ahead.
    /// No task is overtaken twice before its turn.
    pub fn overtake_yielded(&self, woken: usize, recent: usize) {
        let has_yielded =
            |&index: &usize| self.ready_at(index).is_some_and(|it| it.body.has_yielded());
        if self.ready() > woken
            && self.turns() >= self.overtaken_until.get()
            && let Some(first) = (woken.saturating_sub(recent)..woken).find(has_yielded)
        {
            self.run_list.move_tail(woken, first);
            self.overtaken_until.set(self.turns() + self.ready() as u64);
        }
    }

    #[inline(always)]
    pub fn alive(&self) -> usize {
        self.alive.get()
    }

    #[inline(always)]
    pub fn only_daemons_remain(&self) -> bool {
        self.daemons.get() == self.alive.get()
    }

    pub fn spawned(&self) -> u64 {
        self.last_id.get()
    }

    #[inline(always)]
    pub fn count_turns(&self, turns: usize) {
        self.turns.update(|total| total + turns as u64);
    }

    #[inline(always)]
    pub fn turns(&self) -> u64 {
        self.turns.get()
    }

    /// Notes that a task waits for other tasks, which may close a cycle.
    #[inline(always)]
    pub fn note_blocked(&self) {
        self.is_cycle_possible.set(true);
    }

    #[inline]
    pub fn is_cycle_possible(&self) -> bool {
        self.is_cycle_possible.get()
    }

    /// Returns the number of the latest wait. The search must cover every wait up to that.
    pub fn begin_cycle_search(&self) -> u64 {
        self.is_cycle_possible.set(false);
        self.last_wait.get()
    }

    pub fn shrink_some(&self) -> Progress {
        self.run_list.shrink();
        self.table.shrink_some()
    }
}
