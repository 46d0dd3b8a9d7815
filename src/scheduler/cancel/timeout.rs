//! Timeouts: nodes of the cancel tree that a timer cancels.
//!
//! Most never expire and hold nothing but plain calls. So a timeout begins *lazy*: it is only a timer, noted in its
//! task's position. It gets its node when the timer fires, or when the task needs its innermost node for something
//! else. Only a task's innermost timeout can be lazy.
//! This and the forced inlining are for the benchmark row `trip-timeout`.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::marking::cancel_node;
use super::nodes::{give_node_to_lazy_timeout, innermost, move_to, node_of, recycle};
use crate::scheduler::task::{Node, Task, needs_task, with_task};
use crate::scheduler::time::{Action, with_time};

/// Runs `work`, and cancels it at `deadline`. Also returns whether that made a call inside fail.
#[inline(always)]
#[track_caller]
pub fn cancel_at<T>(deadline: Instant, work: impl FnOnce() -> T) -> (T, bool) {
    let Some(timeout) = Timeout::begin(deadline) else { needs_task("a timeout") };
    (work(), timeout.end())
}

/// The calling code is inside a timeout for as long as this lives. Whatever it enters meanwhile it leaves first,
/// so at the end this timeout is the innermost, even if a coroutine has carried it to another task.
struct Timeout(());

impl Timeout {
    /// `None` outside a task.
    #[inline(always)]
    fn begin(deadline: Instant) -> Option<Timeout> {
        with_task(
            #[inline(always)]
            |_, task| {
                give_node_to_lazy_timeout(task);
                let timer =
                    with_time(|time| time.timers.set(deadline, Action::TimeOut(task.slot())));
                task.position.lazy_timeout.set(timer);
                Timeout(())
            },
        )
    }

    /// Returns whether a call inside has failed because this timeout, and nothing further out, has expired.
    #[inline]
    fn end(self) -> bool {
        std::mem::forget(self);
        end_innermost()
    }
}

impl Drop for Timeout {
    fn drop(&mut self) {
        end_innermost();
    }
}

#[inline(always)]
fn end_innermost() -> bool {
    let Some(timer) = with_task(|_, task| task.position.lazy_timeout.take()).flatten() else {
        return leave_node();
    };
    with_time(|time| time.timers.remove(timer));
    false
}

fn leave_node() -> bool {
    let node = innermost().expect("a timeout that is not lazy has a node");
    move_to(node.leave());
    // A timer that is still set belongs to this run, as a run fires all of its own as it ends.
    if let Some(timer) = node.set_timer(None) {
        with_time(|time| time.timers.remove(timer));
    }
    let is_blamed = node.is_blamed();
    recycle(node);
    is_blamed
}

/// The time until the first timeout that can cancel the running task.
pub fn time_until_timeout() -> Option<Duration> {
    let (node, lazy) =
        with_task(|_, task| (task.position.node(), task.position.lazy_timeout.get()))?;
    let timers = node.into_iter().flat_map(|node| node.timeouts()).chain(lazy.map(Some));
    with_time(|time| {
        // One that has expired has no time, and `None` is the least.
        let first = timers.map(|timer| time.timers.time_of(timer?)).min()?;
        Some(first.map_or(Duration::ZERO, |at| at.saturating_duration_since(time.clock.now())))
    })?
}

/// Call this when the timer of the task's lazy timeout has fired.
pub fn expire_lazy(task: &Task) {
    expire(&node_of(task));
}

/// Call this when the timer of a timeout's node has fired.
pub fn expire(node: &Rc<Node>) {
    node.set_timer(None);
    cancel_node(node);
}
