//! The cancel tree. It knows tasks only by their slots.
//!
//! A node is cancelled if it was cancelled itself, or if its parent is and it is no shield. That
//! verdict is kept up to date in every node, so asking costs nothing. Parent and child hold each
//! other, so every node is detached before it is let go.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::tasks::Slot;
use super::timers::TimerKey;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    /// The outermost node of a task.
    Task,
    /// Holds a scope's children. Once cancelled it stays so, even if it is moved.
    Scope,
    Shield,
    /// A timeout or a coroutine.
    #[default]
    Plain,
}

#[derive(Default)]
pub(crate) struct Node {
    pub(super) kind: Cell<Kind>,
    cancelled_itself: Cell<bool>,
    cancelled: Cell<bool>,
    /// Whether a call has failed because of this node.
    pub(super) struck: Cell<bool>,
    /// The task whose innermost node this is.
    pub(super) task: Cell<Option<Slot>>,
    pub(super) timer: Cell<Option<TimerKey>>,
    parent: RefCell<Option<Rc<Node>>>,
    /// This node's index among its parent's children.
    index: Cell<usize>,
    children: RefCell<Vec<Rc<Node>>>,
}

/// The tasks whose verdict has changed, each with its new one.
#[must_use]
#[derive(Default)]
pub(crate) struct Changes(pub(super) Vec<(Slot, bool)>);

impl Node {
    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.cancelled.get()
    }

    /// Readies a node that has no relatives.
    #[inline(always)]
    pub(super) fn reset(self: &Rc<Node>, kind: Kind, parent: Option<Rc<Node>>) {
        self.kind.set(kind);
        self.struck.set(false);
        self.task.set(None);
        self.cancelled_itself.set(false);
        self.link(parent);
        self.cancelled.set(self.inherits_cancel());
    }

    pub(super) fn cancel(self: &Rc<Node>) -> Changes {
        self.cancelled_itself.set(true);
        self.update()
    }

    /// Moves the node, with all below it.
    #[inline]
    pub(super) fn hang_under(self: &Rc<Node>, parent: Option<Rc<Node>>) -> Changes {
        self.unlink();
        self.link(parent);
        self.update()
    }

    #[inline(always)]
    fn link(self: &Rc<Node>, parent: Option<Rc<Node>>) {
        if let Some(parent) = &parent {
            let mut children = parent.children.borrow_mut();
            self.index.set(children.len());
            children.push(self.clone());
        }
        self.parent.replace(parent);
    }

    /// Detaches the node and returns its parent. Verdicts stay as they are.
    #[inline(always)]
    pub(super) fn unlink(&self) -> Option<Rc<Node>> {
        let parent = self.parent.take()?;
        let mut siblings = parent.children.borrow_mut();
        siblings.swap_remove(self.index.get());
        if let Some(moved) = siblings.get(self.index.get()) {
            moved.index.set(self.index.get());
        }
        drop(siblings);
        Some(parent)
    }

    #[inline]
    fn inherits_cancel(&self) -> bool {
        self.kind.get() != Kind::Shield
            && self.parent.borrow().as_ref().is_some_and(|parent| parent.is_cancelled())
    }

    #[inline]
    fn is_out_of_date(&self) -> bool {
        let sticks = self.kind.get() == Kind::Scope && self.is_cancelled();
        self.is_cancelled() != (self.cancelled_itself.get() || sticks || self.inherits_cancel())
    }

    #[inline]
    fn update(self: &Rc<Node>) -> Changes {
        if self.is_out_of_date() { self.spread() } else { Changes::default() }
    }

    /// A loop, not recursion: the tree can be deeper than the caller's stack.
    fn spread(self: &Rc<Node>) -> Changes {
        let mut changes = Changes::default();
        let mut pending = Vec::new();
        let mut next = Some(self.clone());
        while let Some(node) = next {
            if node.is_out_of_date() {
                node.cancelled.set(!node.is_cancelled());
                changes.0.extend(node.task.get().map(|task| (task, node.is_cancelled())));
                pending.extend(node.children.borrow().iter().cloned());
            }
            next = pending.pop();
        }
        changes
    }

    /// This node and those above it.
    pub(super) fn lineage(self: &Rc<Node>) -> impl Iterator<Item = Rc<Node>> + use<> {
        std::iter::successors(Some(self.clone()), |node| node.parent.borrow().clone())
    }

    /// Blames a failed call on the outermost cause. So a timeout inside a cancelled region reports
    /// the cancellation, and a loop that retries on `TimedOut` ends.
    pub(super) fn strike(self: &Rc<Node>) {
        if let Some(cause) = self.lineage().find(|node| !node.inherits_cancel()) {
            cause.struck.set(true);
        }
    }

    /// Whether a timer will cancel this node.
    pub(super) fn has_deadline(self: &Rc<Node>) -> bool {
        let last = |node: &Rc<Node>| node.timer.get().is_some() || node.kind.get() == Kind::Shield;
        self.lineage().find(last).is_some_and(|node| node.timer.get().is_some())
    }
}
