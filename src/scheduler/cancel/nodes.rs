//! Which node of the cancel tree the running code is in. A task gets its first node only when it needs one.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::rc::Rc;

use crate::scheduler::base::TimerKey;
use crate::scheduler::base::current::{self, Current};
use crate::scheduler::task::{Link, Node, NodeKind, Task, in_task, with_task};
use crate::scheduler::time::{Action, with_time};
use crate::steps::{self, Progress};

const FREED_PER_STEP: usize = 256;

thread_local! {
    static CANCELLATION: Current<Cancellation> = const { Current::none() };
    /// The innermost node of code that runs outside any task. It is empty again before the thread ends.
    static OUTSIDE: ManuallyDrop<Link> = const { ManuallyDrop::new(Link::new()) };
}

pub struct Cancellation {
    /// Nodes that have left the tree, kept for reuse. That is for the benchmark row "a scope with one child".
    spare_nodes: RefCell<Vec<Rc<Node>>>,
    /// Takes the tag of a cancelled task's call on the ring. That call must be stopped at once, or it could take bytes that
    /// come after the cancellation.
    stop_ring_call: fn(u32),
}

impl Cancellation {
    pub fn new(stop_ring_call: fn(u32)) -> Cancellation {
        Cancellation { spare_nodes: RefCell::default(), stop_ring_call }
    }

    pub fn set_current(this: Option<&'static Cancellation>) {
        current::set(&CANCELLATION, this);
    }

    pub fn spare_nodes(&self) -> usize {
        self.spare_nodes.borrow().len()
    }

    pub fn free_some_spare_nodes(&self) -> Progress {
        let nodes = &mut *self.spare_nodes.borrow_mut();
        let left = nodes.len().saturating_sub(FREED_PER_STEP);
        nodes.truncate(left);
        Progress::done_if(left == 0).then(|| steps::shrink(nodes))
    }
}

pub(super) fn stop_ring_call(tag: u32) {
    current::with(&CANCELLATION, |it| (it.stop_ring_call)(tag));
}

#[inline]
pub(super) fn new_node(kind: NodeKind, parent: Option<Rc<Node>>) -> Rc<Node> {
    let spare = current::with(&CANCELLATION, |it| it.spare_nodes.borrow_mut().pop());
    let node = spare.flatten().unwrap_or_default();
    node.enter(kind, parent);
    node
}

/// Keeps a node that has left the tree, unless someone else still holds it.
#[inline]
pub(super) fn recycle(node: Rc<Node>) {
    if Rc::strong_count(&node) == 1 {
        current::with(&CANCELLATION, |it| it.spare_nodes.borrow_mut().push(node));
    }
}

/// Puts a new task under its scope's node.
pub fn adopt(task: &Task, scope: &Rc<Node>) {
    task.position.move_to(task.slot(), Some(new_node(NodeKind::Task, Some(scope.clone()))));
}

/// Takes the node of a task that has ended out of the tree.
#[inline]
pub fn leave_tree(task: &Task) {
    if let Some(node) = task.position.move_to(task.slot(), None) {
        if let Some(scope) = node.leave() {
            scope.shrink();
        }
        recycle(node);
    }
}

/// The task's innermost node, which is made now if it has none.
#[inline]
pub(super) fn node_of(task: &Task) -> Rc<Node> {
    give_node_to_lazy_timeout(task);
    task.position.node().unwrap_or_else(|| first_node_of(task))
}

#[cold]
fn first_node_of(task: &Task) -> Rc<Node> {
    let node = new_node(NodeKind::Task, None);
    if task.position.is_cancelled() {
        // No task is in the node yet, so there is none to tell.
        let _ = node.cancel();
    }
    task.position.move_to(task.slot(), Some(node.clone()));
    node
}

/// If the task is in a timeout that is only a timer so far, that gets its node.
#[inline]
pub(super) fn give_node_to_lazy_timeout(task: &Task) {
    if let Some(timer) = task.position.lazy_timeout.get() {
        give_node(task, timer);
    }
}

fn give_node(task: &Task, timer: TimerKey) {
    task.position.lazy_timeout.set(None);
    let node = new_node(NodeKind::Timeout, Some(node_of(task)));
    node.set_timer(Some(timer));
    with_time(|time| time.timers.change(timer, Action::Cancel(node.clone())));
    task.position.move_to(task.slot(), Some(node));
}

/// The node that the calling code is in. In a task there always is one.
#[inline]
pub(super) fn innermost() -> Option<Rc<Node>> {
    with_task(|_, task| node_of(task)).or_else(|| OUTSIDE.with(|node| node.get()))
}

/// As [`innermost`], but it makes no node.
pub(super) fn innermost_so_far() -> Option<Rc<Node>> {
    with_task(|_, task| task.position.node()).unwrap_or_else(|| OUTSIDE.with(|node| node.get()))
}

/// Puts the calling code in `node`, and returns the node that it was in.
#[inline]
pub(super) fn move_to(node: Option<Rc<Node>>) -> Option<Rc<Node>> {
    if !in_task() {
        return OUTSIDE.with(|outside| outside.replace(node));
    }
    with_task(|_, task| {
        give_node_to_lazy_timeout(task);
        task.position.move_to(task.slot(), node)
    })?
}
