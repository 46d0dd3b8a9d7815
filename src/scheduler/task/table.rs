//! The table that owns every task's record, and keeps the spare ones for reuse.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::{Ordering::Release, fence};

use super::group::Member;
use super::identity::{Site, Slot};
use super::record::Task;
use crate::steps::{self, Progress};
use crate::sys::prefetch;

/// How many records one step of upkeep frees.
const RECORDS_PER_STEP: usize = 256;

#[derive(Default)]
pub struct Table {
    /// By slot.
    records: RefCell<Vec<Option<Rc<Task>>>>,
    /// Every slot below this one has a record.
    first_gap: Cell<usize>,
    /// Records whose task has ended. They keep their slots.
    spare: RefCell<Vec<Rc<Task>>>,
}

impl Table {
    /// The record in `slot`. It may be spare, or belong to a later task than the caller means.
    #[inline]
    pub fn get(&self, slot: Slot) -> Option<Rc<Task>> {
        self.records.borrow().get(slot.index())?.clone()
    }

    /// The record of a task that the caller knows to be alive.
    #[inline]
    pub fn living(&self, slot: Slot) -> Rc<Task> {
        self.get(slot).expect("a living task has a record")
    }

    /// Begins to load the pointer to the record in `slot`.
    #[inline]
    pub fn prefetch_place(&self, slot: Slot) {
        prefetch::bytes(self.records.borrow().as_ptr().wrapping_add(slot.index()).addr(), 1);
    }

    /// Begins to load the record in `slot`. Unlike [`Table::get`], it does not wait for it.
    #[inline]
    pub fn prefetch_record(&self, slot: Slot) {
        if let Some(Some(task)) = self.records.borrow().get(slot.index()) {
            task.prefetch();
        }
    }

    /// The member's record, if that task is still alive.
    pub fn member(&self, member: Member) -> Option<Rc<Task>> {
        self.get(member.slot).filter(|task| task.id() == member.id)
    }

    /// Every living task.
    pub fn oldest_first(&self) -> Vec<Rc<Task>> {
        let records = self.records.borrow();
        let mut tasks =
            Vec::from_iter(records.iter().flatten().filter(|it| it.is_alive()).cloned());
        tasks.sort_by_key(|task| task.id());
        tasks
    }

    /// One more than the highest slot.
    pub fn slots(&self) -> usize {
        self.records.borrow().len()
    }

    #[inline]
    pub fn spare(&self) -> usize {
        self.spare.borrow().len()
    }

    /// A record that has no task.
    #[inline]
    pub(super) fn take_spare(&self, site: Site) -> Rc<Task> {
        let spare = self.spare.borrow_mut().pop();
        spare.unwrap_or_else(|| self.new_record(site))
    }

    #[cold]
    fn new_record(&self, site: Site) -> Rc<Task> {
        let mut records = self.records.borrow_mut();
        let taken = records[self.first_gap.get()..].iter().take_while(|it| it.is_some()).count();
        let index = self.first_gap.get() + taken;
        if index == records.len() {
            records.push(None);
        }
        self.first_gap.set(index + 1);
        let record = records[index].insert(Rc::new(Task::new(Slot::new(index), site))).clone();
        // The watchdog's thread may find this record as the running task's, and must then see it whole.
        fence(Release);
        record
    }

    #[inline]
    pub(super) fn put_spare(&self, task: Rc<Task>) {
        self.spare.borrow_mut().push(task);
    }

    /// Frees some of the spare records. The watchdog must be kept from looking meanwhile.
    pub fn free_some_spares(&self) -> Progress {
        let (mut records, mut spare) = (self.records.borrow_mut(), self.spare.borrow_mut());
        let left = spare.len().saturating_sub(RECORDS_PER_STEP);
        for task in spare.drain(left..) {
            records[task.slot().index()] = None;
            self.first_gap.update(|first| first.min(task.slot().index()));
        }
        while records.pop_if(|record| record.is_none()).is_some() {}
        Progress::done_if(left == 0)
    }

    pub(super) fn shrink_some(&self) -> Progress {
        let progress = steps::shrink(&mut *self.records.borrow_mut());
        progress.then(|| steps::shrink(&mut *self.spare.borrow_mut()))
    }
}
