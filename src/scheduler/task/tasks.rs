//! All of a scheduler's tasks, and every change of a task's state. The states are drawn in `mod.rs`.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use super::background::Background;
use super::group::Member;
use super::host::Host;
use super::identity::{Class, Site};
use super::inbox::{Address, Inbox};
use super::record::Task;
use super::stacks::Stacks;
use super::table::Table;
use super::token::{Reason, Token};
use super::unwinding::Unwinding;
use crate::scheduler::base::{Pacer, Random, Settings};
use crate::steps::{self, Progress};
use crate::sys::stack::Reservation;
use crate::sys::stack::root::Job;

/// How far a run is on its way out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Running,
    /// Every task is cancelled, but shields still hold.
    ShuttingDown,
    /// Tasks have deadlocked even so, and shields no longer hold.
    OverridingShields,
}

/// The public fields guard their own state.
pub struct Tasks {
    pub stacks: Stacks,
    pub inbox: Arc<Inbox>,
    pub pacer: Pacer,
    /// Orders the arms of `select!`. With a seed, it also orders the run list and sets each turn's budget.
    pub random: Random,
    pub unwinding: Unwinding,
    pub phase: Cell<Phase>,
    pub background: Background,
    pub host: Host,
    table: Table,
    /// The tasks that can run, but for those in the background. A task is on it at most once.
    run_list: RefCell<VecDeque<Rc<Task>>>,
    /// True until there is a background task, or a host that must be told of tasks that become ready.
    is_waking_plain: Cell<bool>,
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

impl Tasks {
    pub fn new(settings: &Settings, inbox: Arc<Inbox>) -> Tasks {
        Tasks {
            stacks: Stacks::new(settings.stack_size),
            inbox,
            pacer: Pacer::new(settings.is_repeatable() || settings.spins()),
            random: Random::new(settings.seed.unwrap_or(0)),
            unwinding: Unwinding::new(),
            phase: Cell::new(Phase::Running),
            background: Background::default(),
            host: Host::default(),
            table: Table::default(),
            run_list: RefCell::default(),
            is_waking_plain: Cell::new(true),
            alive: Cell::new(0),
            daemons: Cell::new(0),
            last_id: Cell::new(0),
            turns: Cell::new(0),
            overtaken_until: Cell::new(0),
            last_wait: Cell::new(0),
            outside_waits: Cell::new(0),
            is_cycle_possible: Cell::new(false),
        }
    }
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
        self.make_ready(task);
        member
    }

    /// Makes a background task of the one that has just been admitted.
    pub fn move_newest_to_background(&self) {
        let task = self.newest_ready();
        task.set_class(Class::Background);
        self.background.push(task);
        self.is_waking_plain.set(false);
    }

    #[inline(always)]
    fn make_ready(&self, task: Rc<Task>) {
        match self.is_waking_plain.get() {
            true => self.requeue(task, Class::Foreground),
            false => self.make_ready_with_extras(task),
        }
    }

    #[cold]
    #[inline(never)]
    fn make_ready_with_extras(&self, task: Rc<Task>) {
        let class = task.class();
        self.requeue(task, class);
        if class == Class::Foreground {
            self.background.give_way();
        }
        self.tell_host();
    }

    /// Takes the task at the front of the run list, for its turn. There must be one.
    #[inline]
    pub fn next_ready(&self) -> Rc<Task> {
        self.run_list.borrow_mut().pop_front().expect("a round is no longer than the run list")
    }

    /// As [`Tasks::next_ready`], for the task that has just been admitted.
    pub fn newest_ready(&self) -> Rc<Task> {
        self.run_list.borrow_mut().pop_back().expect("a task has been admitted")
    }

    /// Puts a task that has yielded at the back of its run list.
    #[inline(always)]
    pub fn requeue(&self, task: Rc<Task>, class: Class) {
        match class {
            Class::Foreground => self.run_list.borrow_mut().push_back(task),
            Class::Background => self.background.push(task),
        }
    }

    /// Begins a wait of the running task, which must pause next. The token makes it ready again.
    #[inline]
    pub fn open_wait(&self, task: &Task, label: &'static str, site: Site) -> Token {
        self.last_wait.update(|number| number + 1);
        task.wait.open(self.last_wait.get(), task.slot(), label, site)
    }

    /// Ends the token's wait, and puts its task at the back of the run list. False if that wait has
    /// ended already, or another thread has passed its gate.
    #[inline(always)]
    pub fn claim(&self, token: Token) -> bool {
        let Some(task) = self.table.get(token.slot()) else { return false };
        if !task.wait.end(token) {
            return self.claim_gated(task, token);
        }
        self.make_ready(task);
        true
    }

    #[cold]
    fn claim_gated(&self, task: Rc<Task>, token: Token) -> bool {
        let is_first =
            task.address_if_any().is_some_and(|it| task.wait.end_gated(token, it.gate()));
        if is_first {
            self.outside_waits.update(|waits| waits - 1);
            self.make_ready(task);
        }
        is_first
    }

    /// Claims whatever wait `task` is in, on behalf of a cancellation.
    pub fn interrupt(&self, task: &Task) {
        if let Some(token) = task.wait.token(task.slot()) {
            self.claim(token.because(Reason::CANCELLED));
        }
    }

    /// Takes back the record of a task that has ended.
    #[inline]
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

    #[inline]
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// How many tasks are on the run list.
    #[inline]
    pub fn ready(&self) -> usize {
        self.run_list.borrow().len()
    }

    /// Whether any task can run, in the background or not.
    #[inline]
    pub fn is_any_ready(&self) -> bool {
        self.ready() > 0 || self.background.ready() > 0
    }

    /// From now on, a task that becomes ready between two steps notifies the poller.
    pub fn keep_host_told(&self) {
        self.is_waking_plain.set(false);
    }

    /// If it is the host's own code that has made work for a step, notifies the poller, which the host waits on.
    pub fn tell_host(&self) {
        if self.host.is_between_steps.get() {
            self.inbox.notify();
        }
    }

    /// The task at `index` of the run list.
    #[inline]
    pub fn ready_at(&self, index: usize) -> Option<Rc<Task>> {
        self.run_list.borrow().get(index).cloned()
    }

    /// Makes the task at `index` of the run list the next to run.
    pub fn move_to_front(&self, index: usize) {
        self.run_list.borrow_mut().swap(0, index);
    }

    /// Moves the tasks from index `woken` onwards ahead of any that has yielded among the `recent` tasks before them.
    /// No task is overtaken twice before its turn.
    pub fn overtake_yielded(&self, woken: usize, recent: usize) {
        let has_yielded =
            |&index: &usize| self.ready_at(index).is_some_and(|it| it.body.has_yielded());
        if self.ready() > woken
            && self.turns() >= self.overtaken_until.get()
            && let Some(first) = (woken.saturating_sub(recent)..woken).find(has_yielded)
        {
            let run_list = &mut *self.run_list.borrow_mut();
            let overtaken = run_list.split_off(first);
            let (yielded, woken) =
                (overtaken.range(..woken - first), overtaken.range(woken - first..));
            run_list.extend(woken.chain(yielded).cloned());
            self.overtaken_until.set(self.turns() + run_list.len() as u64);
        }
    }

    #[inline]
    pub fn alive(&self) -> usize {
        self.alive.get()
    }

    #[inline]
    pub fn only_daemons_remain(&self) -> bool {
        self.daemons.get() == self.alive.get()
    }

    pub fn spawned(&self) -> u64 {
        self.last_id.get()
    }

    #[inline]
    pub fn count_turns(&self, turns: usize) {
        self.turns.update(|total| total + turns as u64);
    }

    #[inline]
    pub fn turns(&self) -> u64 {
        self.turns.get()
    }

    /// Notes that a task waits for other tasks, which may close a cycle.
    #[inline]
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
        steps::shrink(&mut *self.run_list.borrow_mut())
            .then(|| self.background.shrink_some())
            .then(|| self.table.shrink_some())
    }
}
