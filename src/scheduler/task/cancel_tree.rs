//! The cancel tree. It knows tasks only by their slots.
//!
//! A node is cancelled if it was cancelled itself, or if its parent is and it is not a shield. Each node
//! keeps that answer up to date, so asking costs nothing.
//!
//! A parent and its child hold each other, so every node is detached before it is let go. Nothing here
//! recurses, since the tree can be deeper than a stack.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::identity::Slot;
use crate::scheduler::base::TimerKey;
use crate::steps;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum NodeKind {
    /// The outermost node of a task.
    Task,
    /// Holds a scope's children. Once cancelled it stays so, even if a coroutine carries it elsewhere.
    Scope,
    Shield,
    /// The outermost node of a coroutine. No other kind ever gets a new parent.
    Coroutine,
    /// It has a timer until it expires.
    Timeout,
    /// A node with no rule of its own: that of `Region::witness`, or a shield that no longer holds.
    #[default]
    Plain,
}

#[derive(Default)]
pub struct Node {
    kind: Cell<NodeKind>,
    is_cancelled_itself: Cell<bool>,
    is_cancelled: Cell<bool>,
    /// How many calls have failed because this node was cancelled.
    calls_failed: Cell<u32>,
    /// How many calls were cut short here, for any cause. A node hands this to its parent as it is detached.
    calls_cut_short: Cell<u32>,
    /// See [`Node::number_of_cause`]. Zero until that is asked for.
    number: Cell<u64>,
    /// The timer that is set to cancel this node.
    timer: Cell<Option<TimerKey>>,
    /// Whether a shutdown has found a shield above this node.
    is_below_shield: Cell<bool>,
    /// What [`Node::has_deadline`] found, and for which search.
    deadline_memo: Cell<(u32, bool)>,
    /// The task whose innermost node this is.
    task: Cell<Option<Slot>>,
    parent: Link,
    /// An ancestor with no shield or coroutine in between, so that [`Node::cause`] can skip ahead.
    shortcut: Link,
    /// This node's index among its parent's children.
    index: Cell<usize>,
    children: RefCell<Vec<Rc<Node>>>,
}

/// A place that may hold a node.
#[derive(Default)]
pub struct Link(Cell<Option<Rc<Node>>>);

impl Link {
    pub const fn new() -> Link {
        Link(Cell::new(None))
    }

    #[inline]
    pub fn get(&self) -> Option<Rc<Node>> {
        let node = self.0.take();
        // The old value is the `None` that `take` left, so forgetting it saves a drop's check. That is for the
        // benchmark row "coroutine resume".
        std::mem::forget(self.0.replace(node.clone()));
        node
    }

    #[inline]
    pub fn replace(&self, node: Option<Rc<Node>>) -> Option<Rc<Node>> {
        self.0.replace(node)
    }
}

/// The tasks whose innermost node has become cancelled (true) or has stopped being so (false).
pub type Changes = Vec<(Slot, bool)>;

impl Node {
    /// Puts a node that is new, or has left the tree, under `parent`.
    #[inline]
    pub fn enter(self: &Rc<Node>, kind: NodeKind, parent: Option<Rc<Node>>) {
        self.kind.set(kind);
        self.is_cancelled_itself.set(false);
        self.calls_failed.set(0);
        self.calls_cut_short.set(0);
        self.number.set(0);
        self.is_below_shield.set(false);
        self.task.set(None);
        let inherits =
            kind != NodeKind::Shield && parent.as_ref().is_some_and(|it| it.is_cancelled());
        self.is_cancelled.set(inherits);
        self.attach(parent);
    }

    /// Takes the node out of the tree for good, and returns its parent.
    #[inline]
    pub fn leave(&self) -> Option<Rc<Node>> {
        self.shortcut.replace(None);
        self.detach()
    }

    /// Frees the capacity that has been unused since a peak.
    #[inline]
    pub fn shrink(&self) {
        steps::halve_if_sparse(&mut *self.children.borrow_mut());
    }

    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.get()
    }

    #[must_use]
    pub fn cancel(self: &Rc<Node>) -> Changes {
        self.is_cancelled_itself.set(true);
        self.update()
    }

    /// Moves a coroutine's node, with all below it.
    #[inline]
    #[must_use]
    pub fn move_under(self: &Rc<Node>, parent: Option<Rc<Node>>) -> Changes {
        self.detach();
        let inherits = parent.as_ref().is_some_and(|parent| parent.is_cancelled());
        self.attach(parent);
        let is_up_to_date = self.is_cancelled() == (self.is_cancelled_itself.get() || inherits);
        if is_up_to_date { Changes::new() } else { self.update() }
    }

    #[inline]
    fn attach(self: &Rc<Node>, parent: Option<Rc<Node>>) {
        if let Some(parent) = &parent {
            let mut children = parent.children.borrow_mut();
            self.index.set(children.len());
            children.push(self.clone());
        }
        self.parent.replace(parent);
    }

    #[inline]
    fn detach(&self) -> Option<Rc<Node>> {
        let parent = self.parent.replace(None)?;
        let mut siblings = parent.children.borrow_mut();
        siblings.swap_remove(self.index.get());
        if let Some(moved) = siblings.get(self.index.get()) {
            moved.index.set(self.index.get());
        }
        drop(siblings);
        if self.calls_cut_short.take() > 0 {
            parent.note_call_cut_short();
        }
        Some(parent)
    }

    /// The parent, if this node inherits a cancellation from it.
    fn cancelled_parent(&self) -> Option<Rc<Node>> {
        self.parent.get().filter(|it| it.is_cancelled() && self.kind.get() != NodeKind::Shield)
    }

    fn should_be_cancelled(&self) -> bool {
        self.is_cancelled_itself.get()
            || self.kind.get() == NodeKind::Scope && self.is_cancelled()
            || self.cancelled_parent().is_some()
    }

    /// Brings `is_cancelled` up to date here, and below as far as it changes.
    fn update(self: &Rc<Node>) -> Changes {
        let (mut changes, mut pending) = (Changes::new(), Vec::new());
        let mut next = Some(self.clone());
        while let Some(node) = next {
            let is_cancelled = node.should_be_cancelled();
            if node.is_cancelled.replace(is_cancelled) != is_cancelled {
                changes.extend(node.task.get().map(|task| (task, is_cancelled)));
                pending.extend(node.children.borrow().iter().cloned());
            }
            next = pending.pop();
        }
        changes
    }

    /// Blames a call that has failed in this node on its [cause](Node::cause).
    pub fn blame(self: &Rc<Node>) {
        self.cause().calls_failed.update(|calls| calls.saturating_add(1));
    }

    /// Undoes the [`Node::blame`] and the [`Node::note_call_cut_short`] that have just been made.
    pub fn take_back_failure(self: &Rc<Node>) {
        self.cause().calls_failed.update(|calls| calls.saturating_sub(1));
        self.calls_cut_short.update(|calls| calls.saturating_sub(1));
    }

    /// A number for the [cause](Node::cause) that no other node has had, since nodes are used again.
    pub fn number_of_cause(self: &Rc<Node>) -> u64 {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let cause = self.cause();
        if cause.number.get() == 0 {
            cause.number.set(NEXT.fetch_add(1, Relaxed));
        }
        cause.number.get()
    }

    /// The outermost node whose cancellation reaches this one. So a timeout inside a cancelled task reports
    /// the cancellation, and a loop that retries on `TimedOut` ends.
    ///
    /// Each walk halves the way for the next, so a deep chain that fails level by level is not quadratic.
    fn cause(self: &Rc<Node>) -> Rc<Node> {
        let further_out = |node: &Node| {
            node.shortcut.get().filter(|it| it.is_cancelled()).or_else(|| node.cancelled_parent())
        };
        let stays_put = |node: &Node| node.kind.get() != NodeKind::Coroutine;
        let (mut below, mut node) = (None::<Rc<Node>>, self.clone());
        while let Some(above) = further_out(&node) {
            if let Some(below) = below.filter(|below| stays_put(below) && stays_put(&node)) {
                below.shortcut.replace(Some(above.clone()));
            }
            (below, node) = (Some(node), above);
        }
        node
    }

    #[inline]
    pub fn is_blamed(&self) -> bool {
        self.calls_failed.get() > 0
    }

    pub fn note_call_cut_short(&self) {
        self.calls_cut_short.update(|calls| calls.saturating_add(1));
    }

    pub fn was_call_cut_short(&self) -> bool {
        self.calls_cut_short.get() > 0
    }

    /// Notes which timer is set to cancel this node, and returns the one that was.
    #[inline]
    pub fn set_timer(&self, timer: Option<TimerKey>) -> Option<TimerKey> {
        self.timer.replace(timer)
    }

    /// This node and those above it.
    fn path_to_root(self: &Rc<Node>) -> impl Iterator<Item = Rc<Node>> + use<> {
        std::iter::successors(Some(self.clone()), |node| node.parent.get())
    }

    /// The timers of the timeouts that can cancel this node. One that has expired gives `None`.
    pub fn timeouts(self: &Rc<Node>) -> impl Iterator<Item = Option<TimerKey>> + use<> {
        let path = self.path_to_root().take_while(|node| node.kind.get() != NodeKind::Shield);
        path.filter(|node| node.kind.get() == NodeKind::Timeout).map(|node| node.timer.get())
    }

    /// This node and those above it, as far as they belong to the same task.
    pub fn path_in_task(self: &Rc<Node>) -> impl Iterator<Item = Rc<Node>> + use<> {
        let parent =
            |node: &Rc<Node>| node.parent.get().filter(|_| node.kind.get() != NodeKind::Task);
        std::iter::successors(Some(self.clone()), parent)
    }

    /// Whether a shutdown must spare the task whose outermost node this is: the children of a scope
    /// inside a shield are part of the clean-up that it protects. The answer is kept for its own children.
    pub fn is_shielded_from_shutdown(self: &Rc<Node>) -> bool {
        let spares =
            |node: Rc<Node>| node.kind.get() == NodeKind::Shield || node.is_below_shield.get();
        self.is_below_shield.set(self.path_to_root().any(spares));
        self.is_below_shield.get()
    }

    /// Whether a timer will cancel this node. Answers are kept for as long as `search` stays the same,
    /// so asking about every node of a tree visits each only a few times. `search` is not zero.
    pub fn has_deadline(self: &Rc<Node>, search: u32) -> bool {
        let own_answer = |node: &Node| match node.deadline_memo.get() {
            (asked_in, answer) if asked_in == search => Some(answer),
            _ if node.timer.get().is_some() => Some(true),
            _ => (node.kind.get() == NodeKind::Shield).then_some(false),
        };
        let answer = self.path_to_root().find_map(|node| own_answer(&node)).unwrap_or(false);
        for node in self.path_to_root().take_while(|node| own_answer(node).is_none()) {
            node.deadline_memo.set((search, answer));
        }
        answer
    }
}

/// Where a task is in the tree.
#[derive(Default)]
pub struct Position {
    /// Whether the task is cancelled. It is cached from `node`, if there is one.
    is_cancelled: Cell<bool>,
    /// The innermost node that the task is in. Many tasks never need one.
    node: Link,
    /// The timer of a lazy timeout: one inside `node` that has no node of its own yet.
    pub lazy_timeout: Cell<Option<TimerKey>>,
}

impl Position {
    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.get()
    }

    #[inline]
    pub fn set_cancelled(&self, is_cancelled: bool) {
        self.is_cancelled.set(is_cancelled);
    }

    #[inline]
    pub fn node(&self) -> Option<Rc<Node>> {
        self.node.get()
    }

    /// Makes `node` the innermost one of the task in `slot`, and returns the one that was.
    #[inline]
    pub fn move_to(&self, slot: Slot, node: Option<Rc<Node>>) -> Option<Rc<Node>> {
        let old = self.node.replace(None);
        if let Some(old) = &old {
            old.task.set(None);
        }
        if let Some(node) = node {
            node.task.set(Some(slot));
            self.is_cancelled.set(node.is_cancelled());
            std::mem::forget(self.node.replace(Some(node)));
        }
        old
    }
}

#[cfg(test)]
mod tests;
