//! Task records and the table that owns them. A record is reused once its task has ended.

use std::any::Any;
use std::cell::{Cell, OnceCell, Ref, RefCell};
use std::fmt;
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;

use slab::Slab;

use super::cycles::Group;
use super::lifecycle::{Family, Job};
use super::queue::Waiters;
use super::token::{Gate, NOT_WAITING, Reason};
use super::tree::Node;
use crate::sys::fibre::Root;
use crate::sys::pool::Reservation;

/// A line of the user's code.
pub(crate) type Site = &'static Location<'static>;

/// Which task this is. It prints as `task 3 "name" (spawned at src/main.rs:7:5)`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Identity {
    /// Counts from 1 in each run, in order of spawning.
    pub id: u64,
    /// The name from [`Builder::name`](crate::task::Builder::name).
    pub name: Option<Arc<str>>,
    /// The call that spawned the task.
    pub spawned_at: &'static Location<'static>,
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "task {}", self.id)?;
        if let Some(name) = &self.name {
            write!(f, " {name:?}")?;
        }
        write!(f, " (spawned at {})", self.spawned_at)
    }
}

/// A record's place in the table. It names a task only while that task is alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Slot(u32);

impl Slot {
    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

pub(super) enum Body {
    Vacant,
    New(Rc<dyn Job>, Reservation),
    Started(Root),
}

/// Fields that a turn touches come first, to share a cache line with the reference count.
#[repr(C)]
pub(crate) struct Task {
    pub(super) budget: Cell<u8>,
    /// A copy of the verdict of `node`, or the whole truth if there is none.
    pub(super) cancelled: Cell<bool>,
    pub(crate) daemon: Cell<bool>,
    pub(crate) slot: Slot,
    /// Borrowed for as long as the task runs.
    pub(super) body: RefCell<Body>,
    /// The number of the open wait.
    pub(super) wait: Cell<u64>,
    /// Why the last wait ended.
    pub(super) reason: Cell<Reason>,
    /// The task that this one waits for. Joins are too common to keep it among the extras.
    pub(super) joins: Cell<Option<Slot>>,
    /// What the last wait was for, and where.
    pub(super) waits_for: Cell<(&'static str, Site)>,
    /// Zero while the record is vacant.
    pub(super) id: Cell<u64>,
    pub(super) spawned_at: Cell<Site>,
    /// The innermost node of the cancel tree that the task is in. Made when first needed.
    pub(super) node: RefCell<Option<Rc<Node>>>,
    pub(super) extras: OnceCell<Box<Extras>>,
}

/// What most tasks never need, kept apart so that a million of them stay small.
#[derive(Default)]
pub(crate) struct Extras {
    pub name: RefCell<Option<Arc<str>>>,
    pub joiners: RefCell<Waiters>,
    /// The scope that waits for this task, and the task's key among its members.
    pub family: RefCell<Option<(Rc<Family>, usize)>>,
    /// Each value with the address of its key.
    pub locals: RefCell<Vec<Local>>,
    /// The tasks that this one waits for.
    pub(super) awaits: RefCell<Option<Rc<Group>>>,
    /// The user's line, while a call that is made of several waits is under way.
    pub(super) caller: Cell<Option<Site>>,
    pub(super) gate: RefCell<Option<Gate>>,
}

impl Task {
    #[inline]
    pub fn extras(&self) -> &Extras {
        self.extras.get_or_init(Box::default)
    }

    #[inline]
    pub fn extras_if_any(&self) -> Option<&Extras> {
        self.extras.get().map(Box::as_ref)
    }

    #[inline]
    pub fn name(&self) -> Option<Arc<str>> {
        self.extras_if_any()?.name.borrow().clone()
    }

    pub fn identity(&self) -> Identity {
        Identity { id: self.id.get(), name: self.name(), spawned_at: self.spawned_at.get() }
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.wait.get() != NOT_WAITING
    }

    /// The user's line that the task waits at.
    pub(super) fn waits_at(&self) -> Site {
        let caller = self.extras_if_any().and_then(|extras| extras.caller.get());
        caller.unwrap_or(self.waits_for.get().1)
    }
}

#[derive(Default)]
pub(crate) struct Tasks {
    records: RefCell<Slab<Rc<Task>>>,
    vacant: RefCell<Vec<Rc<Task>>>,
    alive: Cell<usize>,
    /// How many of the living are not daemons.
    essential: Cell<usize>,
    last_id: Cell<u64>,
}

impl Tasks {
    #[inline(always)]
    pub fn alive(&self) -> usize {
        self.alive.get()
    }

    pub fn spawned(&self) -> u64 {
        self.last_id.get()
    }

    #[inline]
    pub(super) fn only_daemons_remain(&self) -> bool {
        self.essential.get() == 0
    }

    #[inline(always)]
    pub(crate) fn records(&self) -> Ref<'_, Slab<Rc<Task>>> {
        self.records.borrow()
    }

    #[inline]
    pub fn get(&self, slot: Slot) -> Rc<Task> {
        self.records()[slot.index()].clone()
    }

    /// The living, oldest first.
    pub(super) fn all(&self) -> Vec<Rc<Task>> {
        let records = self.records();
        let living = records.iter().map(|(_, task)| task).filter(|task| task.id.get() != 0);
        let mut tasks: Vec<_> = living.cloned().collect();
        tasks.sort_by_key(|task| task.id.get());
        tasks
    }

    #[inline(always)]
    pub(super) fn admit(&self, site: Site, daemon: bool) -> Rc<Task> {
        let task = self.vacant.borrow_mut().pop().unwrap_or_else(|| self.new_record(site));
        self.alive.update(|alive| alive + 1);
        self.essential.update(|essential| essential + usize::from(!daemon));
        self.last_id.update(|id| id + 1);
        task.id.set(self.last_id.get());
        task.spawned_at.set(site);
        task.daemon.set(daemon);
        task.cancelled.set(false);
        task
    }

    #[cold]
    fn new_record(&self, site: Site) -> Rc<Task> {
        let mut records = self.records.borrow_mut();
        let entry = records.vacant_entry();
        let task = Rc::new(Task {
            budget: Cell::new(0),
            cancelled: Cell::new(false),
            daemon: Cell::new(false),
            slot: Slot(entry.key() as u32),
            body: RefCell::new(Body::Vacant),
            wait: Cell::new(NOT_WAITING),
            reason: Cell::new(Reason::EVENT),
            joins: Cell::new(None),
            waits_for: Cell::new(("", site)),
            id: Cell::new(0),
            spawned_at: Cell::new(site),
            node: RefCell::new(None),
            extras: OnceCell::new(),
        });
        entry.insert(task).clone()
    }

    #[inline(always)]
    pub(super) fn retire(&self, task: Rc<Task>) {
        self.alive.update(|alive| alive - 1);
        self.essential.update(|essential| essential - usize::from(!task.daemon.get()));
        task.id.set(0);
        self.vacant.borrow_mut().push(task);
    }

    /// Frees the vacant records.
    pub(super) fn shrink(&self) {
        let mut records = self.records.borrow_mut();
        for task in self.vacant.take() {
            records.remove(task.slot.index());
        }
        records.shrink_to_fit();
    }
}

/// A task-local's key and its value, which is `None` once the task's end has dropped it.
pub(crate) type Local = (usize, Option<Rc<dyn Any>>);
