//! The one allocation that a task shares with its handle: first the closure, then the result.
//!
//! All of a task's user code, destructors included, runs on its own fibre and inside a catch.

use std::cell::Cell;
use std::rc::Rc;
use std::{io, mem};

use super::{JoinError, Panic, local};
use crate::scheduler::cycles::Blocker;
use crate::scheduler::lifecycle::{Family, Job, Options, Unclaimed};
use crate::scheduler::queue::{Key, Waiters};
use crate::scheduler::report::{self, Payload, catch};
use crate::scheduler::tasks::{Site, Slot};
use crate::scheduler::token::{Reason, Token};
use crate::scheduler::wait::{self, Event, GaveUp};
use crate::scheduler::{cancel, current};

pub(crate) struct Packet<T, F: ?Sized> {
    /// The task, until it has finished. A handle cannot leave its thread and a run outlasts its
    /// tasks, so the slot is one of the current scheduler's.
    task: Cell<Option<Slot>>,
    outcome: Cell<Option<Result<T, Unclaimed>>>,
    work: F,
}

/// Hides the closure's type from the handle.
pub(crate) trait Erased {}
impl<F> Erased for F {}

pub(crate) type Shared<'a, T> = Rc<Packet<T, dyn Erased + 'a>>;

/// Spawns `work` on the current scheduler.
///
/// # Safety
///
/// The task must have ended before `'a` does.
#[allow(unsafe_code)]
#[inline(always)]
#[track_caller]
pub(crate) unsafe fn spawn<'a, T: 'a>(
    work: impl FnOnce() -> T + 'a,
    options: Options,
    family: Option<&Rc<Family>>,
    site: Site,
) -> io::Result<Shared<'a, T>> {
    let packet = Rc::new(Packet {
        task: Cell::new(None),
        outcome: Cell::new(None),
        work: Cell::new(Some(work)),
    });
    let spawned = current::with_scheduler(
        #[inline(always)]
        |scheduler| {
            let stack = scheduler.reserve_stack(&options)?;
            let job: Rc<dyn Job + 'a> = packet.clone();
            // SAFETY: the scheduler gives the job to the task's fibre, which drops it before it
            // ends. The caller promises that `'a` lasts so long.
            let job = unsafe { mem::transmute::<Rc<dyn Job + 'a>, Rc<dyn Job>>(job) };
            io::Result::Ok(scheduler.spawn(job, stack, options, family, site))
        },
    );
    let Some(slot) = spawned else { current::needs_task("spawning") };
    packet.task.set(Some(slot?));
    Ok(packet)
}

impl<T, F: FnOnce() -> T> Job for Packet<T, Cell<Option<F>>> {
    fn run(self: Rc<Self>) {
        let outcome = catch(|| self.work.take().expect("a job runs once")()).map_err(record_panic);
        drop_locals();
        self.outcome.set(Some(outcome));
        self.task.set(None);
        current::with_task(|_, task| {
            if let Some(extras) = task.extras_if_any() {
                let mut joiners = extras.joiners.borrow_mut();
                joiners.claim_all();
                joiners.clear();
            }
        });
        // With the handle gone, the result is dropped here: before a scope counts this task as ended.
        if Rc::strong_count(&self) == 1 {
            last_rites(|| drop(self));
            drop_locals();
        }
    }
}

#[inline(always)]
fn drop_locals() {
    while let Some(value) = local::pop() {
        last_rites(|| drop(value));
    }
}

/// Runs destructors whose panic no join can get. A scope still resumes it.
#[inline]
fn last_rites(destructors: impl FnOnce()) {
    if let Err(payload) = catch(destructors) {
        let panic = record_panic(payload);
        report::contain(|| drop(panic));
    }
}

/// Says which task has panicked, and tells its scope if it has one.
#[cold]
fn record_panic(payload: Payload) -> Unclaimed {
    let (task, family) = current::with_task(|_, task| {
        (task.identity(), task.extras().family.borrow().as_ref().map(|(family, _)| family.clone()))
    })
    .expect("a job runs in a task");
    let panic = Panic::new(task.clone(), payload);
    let text = panic.to_string();
    let unclaimed = Rc::new(Cell::new(Some((task, panic.into_payload()))));
    if let Some(family) = family {
        family.panics.borrow_mut().push(unclaimed.clone());
        cancel::cancel(&family.node);
    }
    report::announce(format_args!("{text}"));
    unclaimed
}

impl<T, F: ?Sized> Packet<T, F> {
    #[inline]
    pub fn is_finished(&self) -> bool {
        self.task.get().is_none()
    }

    pub fn cancel(&self) {
        if let Some(slot) = self.task.get() {
            current::with_scheduler(|scheduler| scheduler.cancel_task(slot));
        }
    }

    #[inline(always)]
    pub(crate) fn finishing(&self) -> Finishing<'_> {
        Finishing { task: &self.task, key: Key::default() }
    }

    /// Succeeds once the task has finished, even if the caller is cancelled.
    #[inline(always)]
    #[track_caller]
    pub fn wait(&self) -> Result<(), GaveUp> {
        if self.is_finished() {
            wait::spend_budget();
            return Ok(());
        }
        wait::wait(&mut self.finishing())
            .or_else(|cause| self.is_finished().then_some(()).ok_or(cause))
    }

    #[inline(always)]
    #[track_caller]
    pub fn join(&self) -> Result<T, JoinError> {
        self.wait().map_err(|_| JoinError::Cancelled)?;
        self.outcome.take().expect("a task is joined once").map_err(claim_panic)
    }
}

#[cold]
fn claim_panic(unclaimed: Unclaimed) -> JoinError {
    let (task, payload) = unclaimed.take().expect("a handle does not outlive its scope");
    JoinError::Panicked(Panic::new(task, payload))
}

/// The event of a task finishing.
pub(crate) struct Finishing<'a> {
    task: &'a Cell<Option<Slot>>,
    key: Key,
}

impl Finishing<'_> {
    /// Does nothing once the task has finished, as it then empties the list itself.
    #[inline(always)]
    fn with_joiners(&mut self, change: impl FnOnce(&mut Waiters, &mut Key)) {
        if let Some(slot) = self.task.get() {
            current::with_scheduler(|scheduler| {
                let records = scheduler.tasks.records();
                change(&mut records[slot.index()].extras().joiners.borrow_mut(), &mut self.key);
            });
        }
    }
}

impl Event for Finishing<'_> {
    type Output = ();

    #[inline(always)]
    fn label(&self) -> &'static str {
        "a task to end"
    }

    #[inline(always)]
    fn attempt(&mut self) -> Option<()> {
        self.task.get().is_none().then_some(())
    }

    #[inline(always)]
    fn enlist(&mut self, token: Token) {
        self.with_joiners(|joiners, key| *key = joiners.push((token, ())));
        if let Some(slot) = self.task.get() {
            Blocker::Task(slot).set(token);
        }
    }

    #[inline(always)]
    fn delist(&mut self, reason: Reason) -> Option<()> {
        self.with_joiners(|joiners, key| joiners.remove(*key).1);
        Blocker::clear_task();
        (reason == Reason::EVENT).then_some(())
    }
}
