//! Cancellation: which node of the cancel tree the running code is in, and whom a cancel wakes.
//!
//! To cancel is to mark a node. That marks the tasks below it and ends their waits. Each of their calls
//! that could wait then fails, and blames the node that caused it.

pub(super) mod remote;
pub(super) mod spare;
pub(super) mod timeout;
pub(super) mod tree;

use std::mem::ManuallyDrop;
use std::rc::Rc;

use super::task::identity::Slot;
use super::task::record::Task;
use super::wait::event::GaveUp;
use super::{Phase, Scheduler, current};
pub(crate) use remote::RemoteTask;
use tree::{Changes, Kind, Link, Node};

thread_local! {
    /// The innermost node of code that runs outside any task. It is empty again before the thread ends.
    static OUTSIDE: ManuallyDrop<Link> = const { ManuallyDrop::new(Link::new()) };
}

/// Owns one node of the tree, and takes it out again when it is dropped.
///
/// It remembers neither a task nor a scheduler, because a coroutine can carry it from one task to
/// another, or out of its run.
pub(crate) struct Region {
    /// `Some` until the drop.
    node: Option<Rc<Node>>,
    /// Whether the code that made the region is inside it.
    is_entered: bool,
    /// The node that a suspended coroutine was in.
    suspended_in: Option<Rc<Node>>,
}

impl Region {
    #[inline(always)]
    fn new(node: Rc<Node>, is_entered: bool) -> Region {
        Region { node: Some(node), is_entered, suspended_in: None }
    }

    /// Holds off cancellation from outside, for the calling code.
    pub fn shield() -> Region {
        let phase = current::with_scheduler(|scheduler| scheduler.phase.get());
        let holds = phase != Some(Phase::OverridingShields);
        let node = new_node(if holds { Kind::Shield } else { Kind::Plain }, innermost());
        move_to(Some(node.clone()));
        Region::new(node, true)
    }

    /// Changes nothing for the calling code, but notices if one of its calls is cut short, and can cancel it.
    pub fn witness() -> Region {
        let node = new_node(Kind::Plain, innermost());
        move_to(Some(node.clone()));
        Region::new(node, true)
    }

    /// Whether a cancellation or a descriptor's timeout has failed a call inside, or in a scope that has ended inside.
    pub fn was_call_cut_short(&self) -> bool {
        self.node().was_call_cut_short()
    }

    /// Whether a call has failed because this region, and nothing further out, was cancelled.
    pub fn is_blamed(&self) -> bool {
        self.node().is_blamed()
    }

    /// For a scope's children. They inherit the caller's cancellation, but the caller stays outside.
    pub(super) fn for_scope() -> Region {
        Region::new(new_node(Kind::Scope, innermost()), false)
    }

    /// For a coroutine. It is part of the tree only during [`Region::resume_inside`].
    pub fn for_coroutine() -> Region {
        let node = new_node(Kind::Coroutine, None);
        Region { suspended_in: Some(node.clone()), node: Some(node), is_entered: false }
    }

    /// Lets a coroutine inherit the caller's cancellation while `resume` runs it. That must not unwind.
    #[inline(always)]
    pub fn resume_inside<T>(&mut self, resume: impl FnOnce() -> T) -> T {
        tell_tasks_if_any(self.node().move_under(innermost()));
        let resumer = move_to(self.suspended_in.take());
        let value = resume();
        self.suspended_in = move_to(resumer);
        tell_tasks_if_any(self.node().move_under(None));
        value
    }

    pub fn cancel(&self) {
        cancel_node(self.node());
    }

    #[inline(always)]
    pub(super) fn node(&self) -> &Rc<Node> {
        self.node.as_ref().expect("only the drop takes the node")
    }
}

impl Drop for Region {
    #[inline(always)]
    fn drop(&mut self) {
        let Some(node) = self.node.take() else { return };
        let parent = node.leave();
        if self.is_entered {
            move_to(parent);
        }
        current::with_scheduler(|scheduler| scheduler.spare_nodes.put(node));
    }
}

/// Cancels `node`, and all below it that no shield protects.
pub(super) fn cancel_node(node: &Rc<Node>) {
    tell_tasks_if_any(node.cancel());
}

/// Cancels a living task of the current scheduler, with the children of its scopes.
pub(crate) fn cancel_task(slot: Slot) {
    current::with_scheduler(|scheduler| {
        cancel_whole_task(scheduler, &scheduler.tasks.table().living(slot));
    });
}

fn cancel_whole_task(scheduler: &Scheduler, task: &Task) {
    match outermost_node(task) {
        Some(node) => tell_tasks(scheduler, node.cancel()),
        None => tell_task(scheduler, task, true),
    }
}

/// For a shutdown: cancels `task`, unless it is the child of a scope inside a shield.
pub(super) fn cancel_unless_shielded(scheduler: &Scheduler, task: &Task) {
    if !outermost_node(task)
        .is_some_and(|node| node.is_cancelled() || node.is_shielded_from_shutdown())
    {
        cancel_whole_task(scheduler, task);
    }
}

/// For a shutdown that has deadlocked: cancels each of the task's nodes, shields included.
pub(super) fn cancel_through_shields(scheduler: &Scheduler, task: &Task) {
    node_of(scheduler, task).path_in_task().for_each(|node| tell_tasks(scheduler, node.cancel()));
}

#[inline(always)]
fn tell_tasks_if_any(changes: Changes) {
    if !changes.is_empty() {
        current::with_scheduler(|scheduler| tell_tasks(scheduler, changes));
    }
}

/// The oldest task is told first, and so runs first.
fn tell_tasks(scheduler: &Scheduler, mut changes: Changes) {
    let table = scheduler.tasks.table();
    changes.sort_by_cached_key(|&(slot, _)| table.living(slot).id());
    for (slot, is_cancelled) in changes {
        tell_task(scheduler, &table.living(slot), is_cancelled);
    }
}

#[inline]
fn tell_task(scheduler: &Scheduler, task: &Task, is_cancelled: bool) {
    task.position.set_cancelled(is_cancelled);
    if is_cancelled {
        scheduler.tasks.interrupt(task);
        scheduler.ring.cancel(task, &scheduler.tasks);
    }
}

/// Code outside any task can be cancelled too: a dropped coroutine is.
#[inline]
pub(crate) fn is_caller_cancelled() -> bool {
    current::with_task(|_, task| task.position.is_cancelled())
        .unwrap_or_else(|| OUTSIDE.with(|node| node.get()).is_some_and(|node| node.is_cancelled()))
}

/// The error of a call that fails because its task is cancelled. It notes which node is to blame. None is if
/// the task is only unwinding.
#[cold]
pub(crate) fn fail_call() -> GaveUp {
    if let Some(node) = cancelled_node() {
        node.blame();
    }
    cut_short(GaveUp::Cancelled)
}

/// Call this if a wait has just failed as cancelled, but the call that made it succeeds all the same. Otherwise a
/// timeout round that call would drop its result.
#[cold]
pub(crate) fn take_back_failure() {
    if let Some(node) = cancelled_node() {
        node.take_back_failure();
    }
}

/// Tells one cancellation from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cause(Option<u64>);

impl Cause {
    /// Of the call that has just failed. All that fail only because their task unwinds have the same.
    #[cold]
    pub fn current() -> Cause {
        Cause(innermost().filter(|node| node.is_cancelled()).map(|node| node.number_of_cause()))
    }
}

/// The running task's innermost node, if that is cancelled.
fn cancelled_node() -> Option<Rc<Node>> {
    current::with_task(|_, task| task.position.node())?.filter(|node| node.is_cancelled())
}

/// Passes on why a call fails, and tells any [`Region::witness`] that the calling code is in.
#[cold]
pub(crate) fn cut_short(why: GaveUp) -> GaveUp {
    let node = current::with_task(|_, task| task.position.node());
    let node = node.unwrap_or_else(|| OUTSIDE.with(|node| node.get()));
    node.inspect(|node| node.note_call_cut_short());
    why
}

/// Puts a new task under its scope's node.
pub(super) fn adopt(scheduler: &Scheduler, task: &Task, scope: &Rc<Node>) {
    let node = scheduler.spare_nodes.take();
    node.enter(Kind::Task, Some(scope.clone()));
    task.position.move_to(task.slot(), Some(node));
}

/// Takes the node of a task that has ended out of the tree.
#[inline(always)]
pub(super) fn leave_tree(scheduler: &Scheduler, task: &Task) {
    if let Some(node) = task.position.move_to(task.slot(), None) {
        node.leave().inspect(|scope| scope.shrink());
        scheduler.spare_nodes.put(node);
    }
}

fn new_node(kind: Kind, parent: Option<Rc<Node>>) -> Rc<Node> {
    let node =
        current::with_scheduler(|scheduler| scheduler.spare_nodes.take()).unwrap_or_default();
    node.enter(kind, parent);
    node
}

/// The task's innermost node, which is made now if it has none.
#[inline(always)]
fn node_of(scheduler: &Scheduler, task: &Task) -> Rc<Node> {
    timeout::give_node_if_bare(scheduler, task);
    task.position.node().unwrap_or_else(|| first_node_of(scheduler, task))
}

#[cold]
fn first_node_of(scheduler: &Scheduler, task: &Task) -> Rc<Node> {
    let node = new_node(Kind::Task, None);
    if task.position.is_cancelled() {
        tell_tasks(scheduler, node.cancel());
    }
    task.position.move_to(task.slot(), Some(node.clone()));
    node
}

fn outermost_node(task: &Task) -> Option<Rc<Node>> {
    task.position.node()?.path_in_task().last()
}

/// The node that the calling code is in.
#[inline(always)]
fn innermost() -> Option<Rc<Node>> {
    current::with_task(node_of).or_else(|| OUTSIDE.with(|node| node.get()))
}

/// Puts the calling code in `node`, and returns the node that it was in.
#[inline(always)]
fn move_to(node: Option<Rc<Node>>) -> Option<Rc<Node>> {
    match current::in_task() {
        true => current::with_task(
            #[inline(always)]
            |scheduler, task| {
                timeout::give_node_if_bare(scheduler, task);
                task.position.move_to(task.slot(), node)
            },
        )?,
        false => OUTSIDE.with(|outside| outside.replace(node)),
    }
}
