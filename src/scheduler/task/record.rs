//! What the scheduler keeps for each task. A record is reused once its task has ended.

use std::any::Any;
use std::cell::{Cell, OnceCell, RefCell};
use std::ptr;
use std::rc::Rc;
use std::sync::Arc;

use super::body::Body;
use super::budget::Budget;
use super::cancel_tree::Position;
use super::group::{Group, Member};
use super::identity::{Class, Identity, Site, Slot};
use super::inbox::{Address, Inbox};
use super::origin::Origin;
use super::scope_state::{Membership, ScopeState};
use super::sent::Work;
use super::token::{Token, TokenCell, WaitState};
use super::waker_state::KeptWaker;
use crate::scheduler::base::{Key, Queue};
use crate::spans::Spans;
use crate::sys::prefetch;
use crate::sys::stack::StackPool;

/// The public fields are parts that guard their own state. Those that every turn touches come first,
/// so that they lie close together in the cache.
#[repr(C)]
pub struct Task {
    pub budget: Budget,
    is_daemon: Cell<bool>,
    class: Cell<Class>,
    slot: Slot,
    pub position: Position,
    pub body: Body,
    pub wait: WaitState,
    /// The tag of the task's call on the ring, which a cancellation must stop.
    pub ring_call: Cell<Option<u32>>,
    /// The only part that another thread may read.
    pub origin: Origin,
    /// The task that has waited longest for this one to end. Any others are among the extras. Keeping one here is for the
    /// benchmark row `spawn-one`.
    first_joiner: TokenCell,
    extras: OnceCell<Box<Extras>>,
}

/// What many tasks never need, kept apart so that a million of them stay small.
#[derive(Default)]
struct Extras {
    name: RefCell<Option<Arc<str>>>,
    /// The tasks that wait for this one to end, behind the first.
    joiners: RefCell<Queue<Token>>,
    /// The waker of the future that the task's handle has become.
    awaiter: Cell<Option<KeptWaker>>,
    /// The stack size of a future's polls, unless it is the default.
    stack_size: Cell<Option<usize>>,
    membership: RefCell<Option<Membership>>,
    locals: RefCell<Vec<Local>>,
    /// The group that this task waits for.
    awaits: RefCell<Option<Rc<Group>>>,
    /// The user's line, while a call that is made of several waits is under way.
    caller: Cell<Option<Site>>,
    address: OnceCell<Arc<Address>>,
    /// What a sent task is to run, until it starts.
    sent_work: RefCell<Option<Arc<dyn Work>>>,
    /// The spans that the task is in, while it is switched out.
    spans: Cell<Spans>,
}

struct Local {
    /// The address of the value's `LocalKey`.
    key: usize,
    /// `None` once the task's end has dropped it.
    value: Option<Rc<dyn Any>>,
}

/// Whom a parked task cannot go on without.
#[derive(Clone)]
pub enum Blocker {
    Task(Slot),
    Group(Rc<Group>),
}

impl Task {
    pub(super) fn new(slot: Slot, site: Site) -> Task {
        Task {
            budget: Budget::default(),
            is_daemon: Cell::new(false),
            class: Cell::new(Class::Foreground),
            slot,
            position: Position::default(),
            body: Body::default(),
            wait: WaitState::new(site),
            ring_call: Cell::default(),
            origin: Origin::new(site),
            first_joiner: TokenCell::default(),
            extras: OnceCell::new(),
        }
    }

    /// Gives the record to a new task.
    #[inline]
    pub(super) fn occupy(&self, id: u64, site: Site, is_daemon: bool) {
        self.origin.set(id, site);
        self.is_daemon.set(is_daemon);
        self.class.set(Class::Foreground);
        self.position.set_cancelled(false);
    }

    #[inline]
    pub(super) fn vacate(&self) {
        self.origin.clear();
    }

    #[inline]
    fn extras(&self) -> &Extras {
        self.extras.get_or_init(Box::default)
    }

    /// Begins to load the record.
    #[inline]
    pub fn prefetch(&self) {
        prefetch::counted::<Task>(ptr::from_ref(self).addr());
    }

    // Who it is.

    #[inline]
    pub fn slot(&self) -> Slot {
        self.slot
    }

    #[inline]
    pub fn id(&self) -> u64 {
        self.origin.id()
    }

    pub fn is_alive(&self) -> bool {
        self.id() != 0
    }

    #[inline]
    pub fn is_daemon(&self) -> bool {
        self.is_daemon.get()
    }

    #[inline]
    pub fn class(&self) -> Class {
        self.class.get()
    }

    pub(super) fn set_class(&self, class: Class) {
        self.class.set(class);
    }

    #[inline]
    pub fn spawned_at(&self) -> Site {
        self.origin.site()
    }

    #[inline]
    pub fn name(&self) -> Option<Arc<str>> {
        self.extras.get()?.name.borrow().clone()
    }

    pub fn set_name(&self, name: Arc<str>) {
        self.extras().name.replace(Some(name));
    }

    pub fn identity(&self) -> Identity {
        Identity { id: self.id(), name: self.name(), spawned_at: self.spawned_at() }
    }

    #[inline]
    pub fn as_member(&self) -> Member {
        Member { slot: self.slot, id: self.id() }
    }

    #[inline]
    pub fn stack_size(&self) -> Option<usize> {
        self.extras.get()?.stack_size.get()
    }

    pub fn set_stack_size(&self, size: usize) {
        self.extras().stack_size.set(Some(size));
    }

    pub fn replace_sent_work(&self, work: Option<Arc<dyn Work>>) -> Option<Arc<dyn Work>> {
        self.extras().sent_work.replace(work)
    }

    pub fn has_sent_work(&self) -> bool {
        self.extras.get().is_some_and(|extras| extras.sent_work.borrow().is_some())
    }

    // Its scope.

    pub fn scope(&self) -> Option<Rc<ScopeState>> {
        Some(self.extras.get()?.membership.borrow().as_ref()?.scope().clone())
    }

    #[inline]
    pub fn set_membership(&self, membership: Membership) {
        self.extras().membership.replace(Some(membership));
    }

    /// Forgets the settings and the call site of a task that has ended, and returns its place in its scope.
    #[inline]
    pub fn clear_extras(&self, if_named: impl FnOnce()) -> Option<Membership> {
        let extras = self.extras.get()?;
        if extras.name.take().is_some() {
            if_named();
        }
        extras.stack_size.set(None);
        extras.caller.set(None);
        extras.membership.take()
    }

    // Those who wait for it.

    /// Returns the joiner's place in the queue, unless it is the first.
    #[inline]
    pub fn add_joiner(&self, token: Token) -> Option<Key> {
        let has_queue = || self.extras.get().is_some_and(|it| !it.joiners.borrow().is_empty());
        if self.first_joiner.get().is_some() || has_queue() {
            return Some(self.queue_joiner(token));
        }
        self.first_joiner.set(Some(token));
        None
    }

    #[cold]
    fn queue_joiner(&self, token: Token) -> Key {
        self.extras().joiners.borrow_mut().push(token)
    }

    pub fn remove_joiner(&self, place: Option<Key>) {
        match place {
            Some(key) => drop(self.extras().joiners.borrow_mut().remove(key)),
            None => self.first_joiner.set(None),
        }
    }

    /// Takes out the joiner that has waited longest. Its place must not be used again.
    #[inline]
    pub fn pop_joiner(&self) -> Option<Token> {
        match self.first_joiner.take() {
            None => self.extras.get()?.pop_joiner(),
            first => first,
        }
    }

    pub fn replace_awaiter(&self, waker: KeptWaker) -> Option<KeptWaker> {
        self.extras().awaiter.replace(Some(waker))
    }

    #[inline]
    pub fn take_awaiter(&self) -> Option<KeptWaker> {
        self.extras.get()?.awaiter.take()
    }

    // What it waits for.

    #[inline]
    pub fn set_awaits(&self, group: Option<Rc<Group>>) {
        self.extras().awaits.replace(group);
    }

    pub fn blocker(&self) -> Option<Blocker> {
        self.wait.number()?;
        let group = || self.extras.get()?.awaits.borrow().clone().map(Blocker::Group);
        self.wait.joins().map(Blocker::Task).or_else(group)
    }

    /// The user's line that the task waits at.
    pub fn waits_at(&self) -> Site {
        self.caller().unwrap_or(self.wait.site())
    }

    pub fn caller(&self) -> Option<Site> {
        self.extras.get()?.caller.get()
    }

    pub fn set_caller(&self, site: Option<Site>) {
        self.extras().caller.set(site);
    }

    /// How other threads reach this task. `inbox` is its scheduler's.
    #[inline]
    pub fn address(&self, inbox: &Arc<Inbox>) -> &Arc<Address> {
        self.extras().address.get_or_init(|| Arc::new(Address::new(inbox.clone())))
    }

    #[inline]
    pub(super) fn address_if_any(&self) -> Option<&Address> {
        self.extras.get()?.address.get().map(Arc::as_ref)
    }

    /// Gives back the stack pages that the task has touched but no longer uses, unless it has not run since
    /// the last time. Returns how many bytes it does use.
    pub fn discard_dead_pages(&self, pool: &StackPool) -> usize {
        self.body.discard_dead_pages(pool, self.wait.number())
    }

    // Its spans. Dropping them is user code.

    pub fn take_spans(&self) -> Spans {
        self.extras.get().map(|extras| extras.spans.take()).unwrap_or_default()
    }

    pub fn keep_spans(&self, spans: Spans) {
        if !spans.is_empty() {
            self.extras().spans.set(spans);
        }
    }

    // Its task-local values. Dropping one is user code, so that is left to the caller.

    /// `None` if the value was never made, and `Some(None)` if it has been dropped.
    pub fn local(&self, key: usize) -> Option<Option<Rc<dyn Any>>> {
        let locals = self.extras.get()?.locals.borrow();
        locals.iter().find(|local| local.key == key).map(|local| local.value.clone())
    }

    pub fn add_local(&self, key: usize, value: &Rc<dyn Any>) {
        self.extras().locals.borrow_mut().push(Local { key, value: Some(value.clone()) });
    }

    /// The keys stay behind until every value has been taken, so that a destructor cannot make a value
    /// anew without end.
    #[inline]
    pub fn take_newest_local(&self) -> Option<Rc<dyn Any>> {
        self.extras.get()?.take_newest_local()
    }
}

impl Extras {
    fn pop_joiner(&self) -> Option<Token> {
        self.joiners.borrow_mut().pop()
    }

    fn take_newest_local(&self) -> Option<Rc<dyn Any>> {
        let mut locals = self.locals.borrow_mut();
        let newest = locals.iter_mut().rev().find_map(|local| local.value.take());
        if newest.is_none() {
            locals.clear();
        }
        newest
    }
}
