//! Cancelling nodes and tasks, and waking the tasks that this reaches.

use std::rc::Rc;

use super::nodes::{node_of, stop_ring_call};
use crate::scheduler::task::{Changes, Member, Node, Phase, Slot, Task, Tasks, with_tasks};

/// Cancels `node`, and all below it that no shield protects.
pub fn cancel_node(node: &Rc<Node>) {
    tell_tasks(node.cancel());
}

/// Cancels a living task of the current scheduler, with the children of its scopes.
pub fn cancel_task(slot: Slot) {
    with_tasks(|tasks| cancel_whole_task(tasks, &tasks.table().living(slot)));
}

/// As [`cancel_task`], for a task that may have ended.
pub fn cancel_member(tasks: &Tasks, member: Member) {
    if let Some(task) = tasks.table().member(member) {
        cancel_whole_task(tasks, &task);
    }
}

/// Cancels as much of `task` as the run's phase calls for.
#[cold]
pub fn cancel_for_shutdown(tasks: &Tasks, task: &Task) {
    match tasks.phase.get() {
        Phase::Running => {}
        Phase::ShuttingDown => {
            let is_spared =
                |node: Rc<Node>| node.is_cancelled() || node.is_shielded_from_shutdown();
            if !outermost_node(task).is_some_and(is_spared) {
                cancel_whole_task(tasks, task);
            }
        }
        Phase::OverridingShields => {
            for node in node_of(task).path_in_task() {
                cancel_node(&node);
            }
        }
    }
}

fn cancel_whole_task(tasks: &Tasks, task: &Task) {
    match outermost_node(task) {
        Some(node) => cancel_node(&node),
        None => tell_task(tasks, task, true),
    }
}

fn outermost_node(task: &Task) -> Option<Rc<Node>> {
    task.position.node()?.path_in_task().last()
}

#[inline]
pub(super) fn tell_tasks(changes: Changes) {
    if !changes.is_empty() {
        tell_oldest_first(changes);
    }
}

/// The task that is told first runs first.
fn tell_oldest_first(mut changes: Changes) {
    with_tasks(|tasks| {
        changes.sort_by_cached_key(|&(slot, _)| tasks.table().living(slot).id());
        for (slot, is_cancelled) in changes {
            tell_task(tasks, &tasks.table().living(slot), is_cancelled);
        }
    });
}

fn tell_task(tasks: &Tasks, task: &Task, is_cancelled: bool) {
    task.position.set_cancelled(is_cancelled);
    if is_cancelled {
        tasks.interrupt(task);
        if let Some(tag) = task.ring_call.get() {
            stop_ring_call(tag);
        }
    }
}
