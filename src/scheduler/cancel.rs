//! Joins the cancel tree to tasks: which node the running code is in, and whom a cancel wakes.
//!
//! Nothing here remembers a task or a scheduler across user code, since a coroutine can carry a
//! [`Region`] from one task to another, or out of its run.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::time::Instant;

use super::lifecycle::Phase;
use super::tasks::{Slot, Task};
use super::timers::Action;
use super::tree::{Changes, Kind, Node};
use super::{Scheduler, current};

thread_local! {
    /// The innermost node outside any task. Empty again by the time the thread ends.
    static OUTSIDE: ManuallyDrop<RefCell<Option<Rc<Node>>>> = const { ManuallyDrop::new(RefCell::new(None)) };
}

impl Task {
    /// Makes `node` the task's innermost one, and returns the one that was.
    #[inline(always)]
    pub(super) fn move_to(&self, node: Option<Rc<Node>>) -> Option<Rc<Node>> {
        let old = self.node.take();
        if let Some(old) = &old {
            old.task.set(None);
        }
        if let Some(node) = &node {
            node.task.set(Some(self.slot));
            self.cancelled.set(node.is_cancelled());
        }
        self.node.replace(node);
        old
    }

    /// Notes that a call has failed because the task is cancelled.
    pub(super) fn strike(&self) {
        if let Some(node) = &*self.node.borrow() {
            node.strike();
        }
    }
}

impl Scheduler {
    #[inline(always)]
    pub(super) fn new_node(&self, kind: Kind, parent: Option<Rc<Node>>) -> Rc<Node> {
        let node = self.spare_nodes.borrow_mut().pop().unwrap_or_default();
        let overridden = kind == Kind::Shield && self.phase.get() == Phase::OverridingShields;
        node.reset(if overridden { Kind::Plain } else { kind }, parent);
        node
    }

    #[inline(always)]
    pub(super) fn retire_node(&self, node: Rc<Node>) {
        node.unlink();
        if Rc::strong_count(&node) == 1 {
            self.spare_nodes.borrow_mut().push(node);
        }
    }

    #[inline(always)]
    fn node_of(&self, task: &Task) -> Rc<Node> {
        let node = task.node.borrow().clone();
        node.unwrap_or_else(|| self.first_node_of(task))
    }

    #[cold]
    fn first_node_of(&self, task: &Task) -> Rc<Node> {
        let node = self.new_node(Kind::Task, None);
        if task.cancelled.get() {
            self.apply(node.cancel());
        }
        task.move_to(Some(node.clone()));
        node
    }

    /// Tells tasks their new verdicts, and wakes the cancelled ones, oldest first.
    pub(super) fn apply(&self, Changes(mut changes): Changes) {
        let records = self.tasks.records();
        changes.sort_by_cached_key(|(slot, _)| records[slot.index()].id.get());
        for (slot, cancelled) in changes {
            let task = &records[slot.index()];
            task.cancelled.set(cancelled);
            if cancelled {
                self.interrupt(task);
            }
        }
    }

    pub fn cancel_task(&self, slot: Slot) {
        let task = self.tasks.get(slot);
        match outermost_node(&task) {
            Some(node) => self.apply(node.cancel()),
            None => {
                task.cancelled.set(true);
                self.interrupt(&task);
            }
        }
    }

    #[cold]
    pub(super) fn cancel_for_shutdown(&self, task: &Task) {
        if self.phase.get() == Phase::OverridingShields {
            for node in self.node_of(task).lineage() {
                self.apply(node.cancel());
                if node.kind.get() == Kind::Task {
                    break;
                }
            }
            return;
        }
        // The children of a scope inside a shield are part of the clean-up that it protects.
        let is_spared = |node: Rc<Node>| {
            node.is_cancelled() || node.lineage().any(|node| node.kind.get() == Kind::Shield)
        };
        if !outermost_node(task).is_some_and(is_spared) {
            self.cancel_task(task.slot);
        }
    }
}

fn outermost_node(task: &Task) -> Option<Rc<Node>> {
    task.node.borrow().as_ref()?.lineage().find(|node| node.kind.get() == Kind::Task)
}

#[inline]
fn apply(changes: Changes) {
    if !changes.0.is_empty() {
        current::with_scheduler(|scheduler| scheduler.apply(changes));
    }
}

#[inline]
fn innermost() -> Option<Rc<Node>> {
    current::with_task(|scheduler, task| scheduler.node_of(task))
        .or_else(|| OUTSIDE.with(|node| node.borrow().clone()))
}

/// Puts the running code in `node`, and returns where it was.
#[inline(always)]
fn move_to(node: Option<Rc<Node>>) -> Option<Rc<Node>> {
    match current::in_task() {
        true => current::with_task(|_, task| task.move_to(node))?,
        false => OUTSIDE.with(|outside| outside.replace(node)),
    }
}

/// Whether code outside any task is cancelled, as a dropped coroutine is.
pub(super) fn is_cancelled_outside() -> bool {
    OUTSIDE.with(|node| node.borrow().as_ref().is_some_and(|node| node.is_cancelled()))
}

/// A new node under the running code's, detached on drop.
pub(crate) struct Branch(pub Rc<Node>);

impl Branch {
    pub fn for_scope() -> Branch {
        let node = Rc::<Node>::default();
        node.reset(Kind::Scope, innermost());
        Branch(node)
    }
}

impl Drop for Branch {
    fn drop(&mut self) {
        self.0.unlink();
    }
}

/// Cancels `node` and all below it that no shield protects.
pub(crate) fn cancel(node: &Rc<Node>) {
    apply(node.cancel());
}

/// A timeout or a shield that the running code is inside until this is dropped.
pub(crate) struct Region(Option<Rc<Node>>);

impl Region {
    pub fn shield() -> Region {
        let parent = innermost();
        let node =
            current::with_scheduler(|scheduler| scheduler.new_node(Kind::Shield, parent.clone()));
        let node = node.unwrap_or_else(|| {
            let node = Rc::<Node>::default();
            node.reset(Kind::Shield, parent);
            node
        });
        move_to(Some(node.clone()));
        Region(Some(node))
    }

    /// `None` outside a task.
    #[inline(always)]
    pub fn until(deadline: Instant) -> Option<Region> {
        current::with_task(
            #[inline(always)]
            |scheduler, task| {
                let node = scheduler.new_node(Kind::Plain, Some(scheduler.node_of(task)));
                let timer =
                    scheduler.timers.borrow_mut().set(deadline, Action::Cancel(node.clone()));
                node.timer.set(Some(timer));
                task.move_to(Some(node.clone()));
                Region(Some(node))
            },
        )
    }

    /// Whether a call inside has failed because of this region's deadline.
    #[inline]
    pub fn has_struck(&self) -> bool {
        self.0.as_ref().is_some_and(|node| node.struck.get())
    }
}

impl Drop for Region {
    #[inline(always)]
    fn drop(&mut self) {
        let Some(node) = self.0.take() else { return };
        move_to(node.unlink());
        current::with_scheduler(|scheduler| {
            // A timer that is still set belongs to this run: a run fires all of its own as it ends.
            if let Some(timer) = node.timer.take() {
                scheduler.timers.borrow_mut().remove(timer);
            }
            scheduler.retire_node(node);
        });
    }
}

/// A coroutine's part of the tree, which hangs under its resumer only while it runs.
pub(crate) struct Graft {
    root: Rc<Node>,
    /// Where the coroutine was when it suspended.
    innermost: Option<Rc<Node>>,
}

impl Graft {
    pub fn new() -> Graft {
        let root = Rc::<Node>::default();
        Graft { innermost: Some(root.clone()), root }
    }

    pub fn cancel(&self) {
        cancel(&self.root);
    }

    /// `resume` must not unwind.
    #[inline(always)]
    pub fn around<T>(&mut self, resume: impl FnOnce() -> T) -> T {
        apply(self.root.hang_under(innermost()));
        let resumer = move_to(self.innermost.take());
        let value = resume();
        self.innermost = move_to(resumer);
        apply(self.root.hang_under(None));
        value
    }
}
