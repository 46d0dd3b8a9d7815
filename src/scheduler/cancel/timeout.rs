//! Timeouts: nodes of the cancel tree that a timer cancels.
//!
//! Most never fire and hold nothing but plain calls. So a timeout begins *bare*: it is only a timer, noted in its
//! task's position. It gets its node when the timer fires, or when the task needs its innermost node for
//! something else. Only a task's innermost timeout can be bare.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::tree::{Kind, Node};
use super::{cancel_node, innermost, move_to, node_of};
use crate::scheduler::task::identity::Slot;
use crate::scheduler::task::record::Task;
use crate::scheduler::time::action::Action;
use crate::scheduler::{Scheduler, current};

/// The calling code is inside a timeout for as long as this lives. Whatever it enters meanwhile it leaves first,
/// so at the end this timeout is the innermost, even if a coroutine has carried it to another task.
pub(in crate::scheduler) struct Timeout(());

impl Timeout {
    /// Cancels the calling code at `deadline`. `None` outside a task.
    #[inline(always)]
    pub fn begin(deadline: Instant) -> Option<Timeout> {
        current::with_task(
            #[inline(always)]
            |scheduler, task| {
                give_node_if_bare(scheduler, task);
                let timer = scheduler.timers.set(deadline, Action::TimeOut(task.slot()));
                task.position.bare_timeout.set(Some(timer));
                Timeout(())
            },
        )
    }

    /// Returns whether a call inside has failed because this timeout, and nothing further out, has struck.
    #[inline(always)]
    pub fn end(self) -> bool {
        std::mem::forget(self);
        end_innermost()
    }
}

impl Drop for Timeout {
    fn drop(&mut self) {
        end_innermost();
    }
}

/// The time until the first timeout that can cancel the running task.
pub(crate) fn remaining() -> Option<Duration> {
    current::with_task(|scheduler, task| {
        let with_nodes = task.position.node().into_iter().flat_map(|node| node.timeouts());
        let timers = with_nodes.chain(task.position.bare_timeout.get().map(Some));
        // One that has struck has no time, and `None` is the least.
        let first = timers.map(|timer| scheduler.timers.time_of(timer?)).min()?;
        Some(first.map_or(Duration::ZERO, |at| at.saturating_duration_since(scheduler.clock.now())))
    })?
}

#[inline(always)]
fn end_innermost() -> bool {
    let was_bare = current::with_task(
        #[inline(always)]
        |scheduler, task| task.position.bare_timeout.take().map(|it| scheduler.timers.remove(it)),
    );
    was_bare.flatten().is_none() && leave_node()
}

#[inline(never)]
fn leave_node() -> bool {
    let node = innermost().expect("a timeout that is not bare has a node");
    move_to(node.leave());
    let is_blamed = node.is_blamed();
    current::with_scheduler(|scheduler| {
        // A timer that is still set belongs to this run, as a run fires all of its own as it ends.
        if let Some(timer) = node.set_timer(None) {
            scheduler.timers.remove(timer);
        }
        scheduler.spare_nodes.put(node);
    });
    is_blamed
}

#[inline(always)]
pub(super) fn give_node_if_bare(scheduler: &Scheduler, task: &Task) {
    if task.position.bare_timeout.get().is_some() {
        give_node(scheduler, task);
    }
}

#[inline(never)]
fn give_node(scheduler: &Scheduler, task: &Task) -> Rc<Node> {
    let timer = task.position.bare_timeout.take().expect("the timeout is bare");
    let node = scheduler.spare_nodes.take();
    node.enter(Kind::Timeout, Some(node_of(scheduler, task)));
    node.set_timer(Some(timer));
    scheduler.timers.change(timer, Action::Cancel(node.clone()));
    task.position.move_to(task.slot(), Some(node.clone()));
    node
}

/// The timer of a task's bare timeout has fired.
pub(in crate::scheduler) fn strike_bare(scheduler: &Scheduler, slot: Slot) {
    strike(&give_node(scheduler, &scheduler.tasks.table().living(slot)));
}

/// The timer of a timeout's node has fired.
pub(in crate::scheduler) fn strike(node: &Rc<Node>) {
    node.set_timer(None);
    cancel_node(node);
}
