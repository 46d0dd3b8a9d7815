//! How tasks begin and end, and how a whole run does.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::{io, mem};

use super::cycles::Group;
use super::dump::Dump;
use super::report::{AbortOnUnwind, Payload, contain, report};
use super::tasks::{Body, Identity, Site, Slot, Task};
use super::token::Token;
use super::tree::{Kind, Node};
use super::{Scheduler, current};
use crate::sys::fibre::Root;
use crate::sys::pool::Reservation;
use crate::sys::stack::Owner;

/// A task's work. It catches its own panics.
pub(crate) trait Job {
    fn run(self: Rc<Self>);
}

/// How a task is to be spawned.
#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub name: Option<Arc<str>>,
    pub stack_size: Option<usize>,
    pub daemon: bool,
}

/// A panic that waits for whoever takes it first: a join, or the end of the scope.
pub(crate) type Unclaimed = Rc<Cell<Option<(Identity, Payload)>>>;

/// The children of one scope.
pub(crate) struct Family {
    /// The children's nodes hang under this one.
    pub node: Rc<Node>,
    pub members: Rc<Group>,
    /// The task that waits for the last member to end.
    pub waiter: Cell<Option<Token>>,
    /// In the order in which they were caught.
    pub panics: RefCell<Vec<Unclaimed>>,
    pub owner: Identity,
    pub opened_at: Site,
    pub daemon: bool,
}

/// How far a run is on its way out.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    #[default]
    Running,
    ShuttingDown,
    OverridingShields,
}

impl Scheduler {
    /// Calls `spawn_main`, and runs until every task has ended. Returns the dump of a deadlock.
    pub fn run(self, spawn_main: impl FnOnce() -> io::Result<()>) -> io::Result<Option<Dump>> {
        let guard = AbortOnUnwind("the dispatcher failed while tasks may borrow from its caller");
        self.stacks.set_tended(true);
        let main = current::enter(&self, || {
            let main = spawn_main();
            self.dispatch();
            // What is left are timeouts inside suspended coroutines. No later run would fire them.
            while let Some(next) = { self.timers.borrow_mut().next() } {
                self.fire_timers(next);
            }
            main
        });
        self.stacks.set_tended(false);
        mem::forget(guard);
        self.reactor.into_inner().close();
        main.map(|()| self.deadlock.take())
    }

    #[inline(always)]
    pub fn reserve_stack(&self, options: &Options) -> io::Result<Reservation> {
        self.stacks.reserve(options.stack_size.unwrap_or(self.stack_size))
    }

    /// Appends a new task to the run list.
    #[inline(always)]
    pub fn spawn(
        &self,
        job: Rc<dyn Job>,
        stack: Reservation,
        options: Options,
        family: Option<&Rc<Family>>,
        site: Site,
    ) -> Slot {
        let task = self.tasks.admit(site, options.daemon || family.is_some_and(|f| f.daemon));
        // The old body is vacant: forgetting it spares a call to its destructor.
        mem::forget(task.body.replace(Body::New(job, stack)));
        if options.name.is_some() {
            task.extras().name.replace(options.name);
        }
        if let Some(family) = family {
            self.adopt(&task, family);
        }
        if self.phase.get() != Phase::Running {
            self.cancel_for_shutdown(&task);
        }
        let slot = task.slot;
        self.run_list.push(task);
        slot
    }

    fn adopt(&self, task: &Task, family: &Rc<Family>) {
        task.extras().family.replace(Some((family.clone(), family.members.add(task))));
        let node = self.new_node(Kind::Task, Some(family.node.clone()));
        task.move_to(Some(node));
    }

    /// Gives a task its stack, on its first turn.
    #[inline(always)]
    pub(super) fn start<'a>(&self, task: &Task, body: &'a mut Body) -> &'a mut Root {
        let Body::New(job, stack) = mem::replace(body, Body::Vacant) else {
            unreachable!("a vacant record is never on the run list")
        };
        report!(Trace, "{} starts", task.identity());
        let owner = Owner { kind: &"task", name: task.name(), site: task.spawned_at.get() };
        let fibre = Root::new(self.stacks.take(stack), owner, move || job.run());
        mem::forget(mem::replace(body, Body::Started(fibre)));
        let Body::Started(fibre) = body else { unreachable!() };
        fibre
    }

    /// Clears up after a task whose fibre has ended.
    #[inline(always)]
    pub(super) fn finish(&self, task: Rc<Task>) {
        report!(Trace, "{} has ended", task.identity());
        if let Body::Started(fibre) = task.body.replace(Body::Vacant) {
            self.stacks.give_back(fibre.into_stack());
        }
        if let Some(node) = task.node.take() {
            self.retire_node(node);
        }
        if let Some(extras) = task.extras_if_any() {
            extras.name.take();
            if let Some((family, key)) = extras.family.take() {
                family.members.remove(key);
                if family.members.is_empty() {
                    family.waiter.take().map(|token| self.claim(token));
                }
            }
        }
        self.tasks.retire(task);
        self.forget_foreign_panic();
        if self.tasks.only_daemons_remain() {
            self.shut_down();
        }
    }

    /// Cancels every task, now and from now on.
    #[cold]
    pub fn shut_down(&self) {
        if self.phase.get() == Phase::Running {
            self.enter_phase(Phase::ShuttingDown);
        }
    }

    fn enter_phase(&self, phase: Phase) {
        self.phase.set(phase);
        for task in self.tasks.all() {
            self.cancel_for_shutdown(&task);
        }
    }

    /// No task can ever run again. Each time this happens, it tries harder to end them.
    #[cold]
    pub(super) fn break_deadlock(&self) {
        if self.deadlock.borrow().is_none() {
            let dump = self.dump(false);
            self.deadlock.replace(Some(dump));
            self.shut_down();
            report!(Error, "deadlock: none of {} tasks can ever run again", self.tasks.alive());
        } else if self.phase.get() != Phase::OverridingShields {
            self.enter_phase(Phase::OverridingShields);
            report!(Error, "still deadlocked after cancelling every task; overriding shields");
        } else {
            contain(|| eprintln!("{}", self.dump(true)));
            drop(AbortOnUnwind("these tasks are deadlocked and cannot be cancelled"));
        }
    }

    /// Once no panic is under way, `thread::panicking()` names the running task again.
    #[inline(always)]
    pub(super) fn forget_foreign_panic(&self) {
        if self.foreign_panic.get() {
            self.foreign_panic.set(std::thread::panicking());
        }
    }
}
