//! Who waits for whom, and cycles among them.
//!
//! An edge means "cannot go on until that one does". A wait with several events or under a deadline
//! can end by itself, so it has no edge, and every cycle is a real hang.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::rc::Rc;

use slab::Slab;

use super::report::report;
use super::tasks::{Slot, Task};
use super::token::Token;
use super::{Scheduler, current};

/// The holders of a lock or the children of a scope, each by slot and id.
#[derive(Default)]
pub(crate) struct Group(RefCell<Slab<(Slot, u64)>>);

impl Group {
    pub fn add(&self, task: &Task) -> usize {
        self.0.borrow_mut().insert((task.slot, task.id.get()))
    }

    pub fn remove(&self, key: usize) {
        self.0.borrow_mut().remove(key);
    }

    pub fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }
}

/// Whom a parked task waits for.
#[derive(Clone)]
pub(crate) enum Blocker {
    Task(Slot),
    Group(Rc<Group>),
}

impl Blocker {
    /// Records this for the running task's wait, until it is cleared.
    #[inline(always)]
    pub fn set(self, token: Token) {
        current::with_task(|scheduler, task| {
            if token.is_sole() {
                match self {
                    Blocker::Task(slot) => task.joins.set(Some(slot)),
                    Blocker::Group(group) => drop(task.extras().awaits.replace(Some(group))),
                }
                scheduler.chores.cycle_suspected.set(true);
            }
        });
    }

    #[inline(always)]
    pub fn clear_task() {
        current::with_task(|_, task| task.joins.set(None));
    }

    #[inline]
    pub fn clear_group() {
        current::with_task(|_, task| task.extras_if_any().map(|extras| extras.awaits.take()));
    }

    /// A group is one vertex, so that n waiters on m holders make n + m edges.
    fn vertex(&self) -> (bool, usize) {
        match self {
            Blocker::Task(slot) => (false, slot.index()),
            Blocker::Group(group) => (true, Rc::as_ptr(group) as usize),
        }
    }
}

impl Task {
    pub(super) fn blocker(&self) -> Option<Blocker> {
        let group = || self.extras_if_any()?.awaits.borrow().clone().map(Blocker::Group);
        self.joins.get().map(Blocker::Task).or_else(group).filter(|_| self.is_waiting())
    }
}

impl Scheduler {
    /// Up to `most` living tasks that `blocker` stands for.
    pub(super) fn tasks_behind(&self, blocker: &Blocker, most: usize) -> Vec<Rc<Task>> {
        match blocker {
            Blocker::Task(slot) => vec![self.tasks.get(*slot)],
            Blocker::Group(group) => {
                let (records, members) = (self.tasks.records(), group.0.borrow());
                let living = members.iter().filter_map(|(_, &(slot, id))| {
                    records.get(slot.index()).filter(|task| task.id.get() == id)
                });
                living.take(most).cloned().collect()
            }
        }
    }

    fn successors(&self, vertex: &Blocker) -> Vec<Blocker> {
        let tasks = self.tasks_behind(vertex, usize::MAX);
        match vertex {
            Blocker::Group(_) => tasks.iter().map(|task| Blocker::Task(task.slot)).collect(),
            Blocker::Task(_) => {
                let has_deadline =
                    || tasks[0].node.borrow().as_ref().is_some_and(|n| n.has_deadline());
                tasks[0].blocker().filter(|_| !has_deadline()).into_iter().collect()
            }
        }
    }

    /// A depth-first search that visits each vertex once.
    fn find_cycles(&self) -> Vec<Vec<Rc<Task>>> {
        let mut cycles = Vec::new();
        // A vertex's depth while it is on the path, and `None` afterwards.
        let mut seen = HashMap::new();
        let blocked = self.tasks.all().into_iter().filter(|task| task.blocker().is_some());
        let mut starts: Vec<_> = blocked.rev().map(|task| Blocker::Task(task.slot)).collect();
        let mut path: Vec<(Blocker, Vec<Blocker>)> = Vec::new();
        loop {
            let Some(next) = path.last_mut().map_or(&mut starts, |(_, rest)| rest).pop() else {
                let Some((done, _)) = path.pop() else { return cycles };
                seen.insert(done.vertex(), None);
                continue;
            };
            match seen.get(&next.vertex()) {
                Some(None) => {}
                Some(&Some(depth)) => {
                    let members = path[depth..].iter().filter_map(|(vertex, _)| match vertex {
                        Blocker::Task(slot) => Some(self.tasks.get(*slot)),
                        Blocker::Group(_) => None,
                    });
                    cycles.push(members.collect());
                }
                None => {
                    seen.insert(next.vertex(), Some(path.len()));
                    let successors = self.successors(&next);
                    path.push((next, successors));
                }
            }
        }
    }

    /// Logs each cycle that has not been logged before.
    pub(super) fn report_cycles(&self) {
        let known = self.chores.cycles_reported.take();
        let mut present = HashSet::new();
        let mut messages = Vec::new();
        for cycle in self.find_cycles() {
            let latest = cycle.iter().map(|task| task.wait.get()).max().unwrap_or_default();
            if present.insert(latest) && !known.contains(&latest) {
                let mut text = String::from("these tasks wait for each other in a cycle:");
                for task in cycle {
                    let (who, what) = (task.identity(), task.waits_for.get().0);
                    let _ = write!(text, "\n  {who} waits for {what} at {}", task.waits_at());
                }
                messages.push(text);
            }
        }
        self.chores.cycles_reported.replace(present);
        for message in messages {
            report!(Error, "{message}");
        }
    }
}
