//! What a scope shares with its children.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::cancel_tree::Node;
use super::group::{Group, Member};
use super::identity::{Class, Identity, Site};
use super::token::Token;
use crate::panics::Payload;
use crate::scheduler::base::Key;

/// A task's panic. It goes to whoever takes it first: a join, or the end of the task's scope.
pub type CaughtPanic = Rc<Cell<Option<(Identity, Payload)>>>;

pub struct ScopeState {
    /// The children's nodes in the cancel tree hang under this one.
    node: Rc<Node>,
    /// The ordinary children, and then those that were spawned as daemons.
    groups: [Rc<Group>; 2],
    /// The owner's token, while it waits for a group to become empty.
    waiter: Cell<Option<Token>>,
    /// The panics, in the order in which they were caught.
    panics: RefCell<Vec<CaughtPanic>>,
    owner: Identity,
    is_owner_daemon: bool,
    owner_class: Class,
    opened_at: Site,
}

/// A child's place in its scope.
pub struct Membership {
    scope: Rc<ScopeState>,
    is_daemon: bool,
    key: Key,
}

impl ScopeState {
    pub(in crate::scheduler) fn new(
        node: Rc<Node>,
        owner: Identity,
        is_owner_daemon: bool,
        owner_class: Class,
        site: Site,
    ) -> Self {
        ScopeState {
            node,
            groups: [(); 2].map(|()| Rc::new(Group::of_children())),
            waiter: Cell::new(None),
            panics: RefCell::default(),
            owner,
            is_owner_daemon,
            owner_class,
            opened_at: site,
        }
    }

    pub(in crate::scheduler) fn node(&self) -> &Rc<Node> {
        &self.node
    }

    pub(in crate::scheduler) fn group(&self, of_daemons: bool) -> &Rc<Group> {
        &self.groups[usize::from(of_daemons)]
    }

    pub fn owner(&self) -> &Identity {
        &self.owner
    }

    pub(in crate::scheduler) fn is_owner_daemon(&self) -> bool {
        self.is_owner_daemon
    }

    pub(in crate::scheduler) fn owner_class(&self) -> Class {
        self.owner_class
    }

    pub fn opened_at(&self) -> Site {
        self.opened_at
    }

    #[inline]
    pub(in crate::scheduler) fn add(self: &Rc<Self>, child: Member, is_daemon: bool) -> Membership {
        Membership { scope: self.clone(), is_daemon, key: self.group(is_daemon).add(child) }
    }

    pub(in crate::scheduler) fn set_waiter(&self, token: Option<Token>) {
        self.waiter.set(token);
    }

    pub(in crate::scheduler) fn add_panic(&self, panic: CaughtPanic) {
        self.panics.borrow_mut().push(panic);
    }

    pub(in crate::scheduler) fn take_panics(&self) -> Vec<CaughtPanic> {
        self.panics.take()
    }
}

impl Membership {
    pub(in crate::scheduler) fn scope(&self) -> &Rc<ScopeState> {
        &self.scope
    }

    /// Returns the owner's token if this was the last child of its group.
    pub(in crate::scheduler) fn leave(self) -> Option<Token> {
        let group = self.scope.group(self.is_daemon);
        group.remove(self.key);
        group.is_empty().then(|| self.scope.waiter.take())?
    }
}
