//! A stretch of code with a node of its own in the cancel tree: a shield, a scope or a coroutine.

use std::rc::Rc;

use super::marking::{cancel_node, tell_tasks};
use super::nodes::{innermost, move_to, new_node, recycle};
use crate::scheduler::task::{Node, NodeKind, Phase, with_tasks};

/// Owns one node of the tree, and takes it out again when it is dropped.
///
/// It remembers neither a task nor a scheduler, because a coroutine can carry it from one task to
/// another, or out of its run.
pub struct Region {
    /// `Some` until the drop.
    node: Option<Rc<Node>>,
    /// Whether the code that made the region is inside it.
    is_entered: bool,
    /// The node that a suspended coroutine was in.
    suspended_in: Option<Rc<Node>>,
}

impl Region {
    #[inline]
    fn new(node: Rc<Node>, is_entered: bool) -> Region {
        Region { node: Some(node), is_entered, suspended_in: None }
    }

    /// Holds off cancellation from outside, for the calling code.
    pub fn shield() -> Region {
        let phase = with_tasks(|tasks| tasks.phase.get());
        let holds = phase != Some(Phase::OverridingShields);
        let node = new_node(if holds { NodeKind::Shield } else { NodeKind::Plain }, innermost());
        move_to(Some(node.clone()));
        Region::new(node, true)
    }

    /// Changes nothing for the calling code, but notices if one of its calls is cut short, and can cancel it.
    pub fn witness() -> Region {
        let node = new_node(NodeKind::Plain, innermost());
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

    /// The region of a scope's children. They inherit the caller's cancellation, but the caller stays outside.
    #[inline]
    pub(in crate::scheduler) fn for_scope() -> Region {
        Region::new(new_node(NodeKind::Scope, innermost()), false)
    }

    /// The region of a coroutine. It is part of the tree only during [`Region::resume_inside`].
    pub fn for_coroutine() -> Region {
        let node = new_node(NodeKind::Coroutine, None);
        Region { suspended_in: Some(node.clone()), node: Some(node), is_entered: false }
    }

    /// Lets a coroutine inherit the caller's cancellation while `resume` runs it. That must not unwind.
    #[inline(always)]
    pub fn resume_inside<T>(&mut self, resume: impl FnOnce() -> T) -> T {
        tell_tasks(self.node().move_under(innermost()));
        let resumer = move_to(self.suspended_in.take());
        let value = resume();
        self.suspended_in = move_to(resumer);
        tell_tasks(self.node().move_under(None));
        value
    }

    pub fn cancel(&self) {
        cancel_node(self.node());
    }

    #[inline]
    pub(in crate::scheduler) fn node(&self) -> &Rc<Node> {
        self.node.as_ref().expect("only the drop takes the node")
    }
}

impl Drop for Region {
    #[inline]
    fn drop(&mut self) {
        let Some(node) = self.node.take() else { return };
        let parent = node.leave();
        if self.is_entered {
            move_to(parent);
        }
        recycle(node);
    }
}
