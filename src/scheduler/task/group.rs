//! A set of tasks that others wait for: the holders of a lock, or the children of a scope.

use std::cell::{Cell, RefCell};

use super::identity::Slot;
use crate::scheduler::base::{Key, Queue};

/// The task that took a lock may end while its guard lives on, and its slot may be reused. The id tells the two tasks
/// apart.
#[derive(Clone, Copy)]
pub struct Member {
    pub slot: Slot,
    pub id: u64,
}

pub struct Group {
    members: RefCell<Queue<Member>>,
    is_lock: bool,
    /// What the search for cycles has noted of this group.
    mark: Cell<(u32, u32)>,
}

impl Group {
    pub fn of_lock_holders() -> Group {
        Group { is_lock: true, ..Group::of_children() }
    }

    pub fn of_children() -> Group {
        Group { members: RefCell::default(), is_lock: false, mark: Cell::default() }
    }

    #[inline]
    pub(in crate::scheduler) fn add(&self, member: Member) -> Key {
        self.members.borrow_mut().push(member)
    }

    #[inline]
    pub fn remove(&self, key: Key) {
        self.members.borrow_mut().remove(key);
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.members.borrow().is_empty()
    }

    pub fn is_lock(&self) -> bool {
        self.is_lock
    }

    /// The first `most` members, in order of joining, for which `keep` gives something.
    pub(in crate::scheduler) fn first<T>(
        &self,
        most: usize,
        keep: impl FnMut(Member) -> Option<T>,
    ) -> Vec<T> {
        self.members.borrow().iter().copied().filter_map(keep).take(most).collect()
    }

    /// For a walk that others may interrupt: see [`Queue::at`].
    pub(in crate::scheduler) fn at(&self, position: usize) -> Option<Option<Member>> {
        self.members.borrow().at(position).map(Option::<&Member>::copied)
    }

    /// The mark that the search with this number has set, or zero.
    pub(in crate::scheduler) fn mark(&self, search: u32) -> u32 {
        let (set_by, mark) = self.mark.get();
        if set_by == search { mark } else { 0 }
    }

    pub(in crate::scheduler) fn set_mark(&self, search: u32, mark: u32) {
        self.mark.set((search, mark));
    }
}
