//! Nodes of the cancel tree that are kept for reuse, so that a timeout allocates nothing.

use std::cell::RefCell;
use std::rc::Rc;

use super::tree::Node;
use crate::steps::{self, Progress};

const FREED_PER_STEP: usize = 256;

#[derive(Default)]
pub(in crate::scheduler) struct SpareNodes(RefCell<Vec<Rc<Node>>>);

impl SpareNodes {
    #[inline(always)]
    pub fn take(&self) -> Rc<Node> {
        self.0.borrow_mut().pop().unwrap_or_default()
    }

    /// Keeps a node that has left the tree, unless someone else still holds it.
    #[inline(always)]
    pub fn put(&self, node: Rc<Node>) {
        if Rc::strong_count(&node) == 1 {
            self.0.borrow_mut().push(node);
        }
    }

    pub fn len(&self) -> usize {
        self.0.borrow().len()
    }

    pub fn free_some(&self) -> Progress {
        let nodes = &mut *self.0.borrow_mut();
        let left = nodes.len().saturating_sub(FREED_PER_STEP);
        nodes.truncate(left);
        Progress::done_if(left == 0).then(|| steps::shrink(nodes))
    }
}
