//! How a task is spawned, gets its stack, and is cleared away.

use std::alloc::Layout;
use std::io;
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::Arc;

use super::group::Member;
use super::identity::{Site, Slot};
use super::record::Task;
use super::resting;
use super::scope_state::ScopeState;
use crate::logging::{self, write_log};
use crate::panics::AbortOnUnwind;
use crate::scheduler::{Phase, Scheduler, backlog, cancel, current, shutdown};
use crate::sys::blocks;
use crate::sys::stack::root::{Job, Stop};
use crate::sys::stack::{Owner, Reservation};

/// How a task is to be spawned.
#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub name: Option<Arc<str>>,
    pub stack_size: Option<usize>,
    pub daemon: bool,
}

/// The part of a spawn that can fail. It gives a stack, and room for a job of type `J`. Call [`spawn`] next.
#[inline(always)]
#[track_caller]
pub(crate) fn prepare_spawn<J>(options: &Options) -> io::Result<(Reservation, NonNull<J>)> {
    let prepared = current::with_scheduler(
        #[inline(always)]
        |scheduler| {
            Ok((scheduler.stacks.reserve(options.stack_size)?, scheduler.spare_blocks.allocate()))
        },
    );
    let Some(prepared) = prepared else { current::needs_task("spawning") };
    prepared
}

/// Frees a job's room, in a run or outside one.
///
/// # Safety
///
/// It came from [`prepare_spawn`] for a type of this `layout`, and is never used again.
#[allow(unsafe_code)]
#[inline(always)]
pub(crate) unsafe fn free_job(room: NonNull<u8>, layout: Layout) {
    // SAFETY: the caller's promise. It is called once below.
    let free = |spares: Option<&_>| unsafe { blocks::free(room, layout, spares) };
    current::with_scheduler(|it| free(Some(&it.spare_blocks))).unwrap_or_else(|| free(None));
}

/// Puts a new task at the back of the run list. Returns its slot and its id.
///
/// The job is not complete until this has returned, so it must not unwind, pause or run user code.
#[inline(always)]
pub(crate) fn spawn(
    job: Job,
    stack: Reservation,
    options: &Options,
    scope: Option<&Rc<ScopeState>>,
    site: Site,
) -> (Slot, u64) {
    admit(job, Some(stack), options, scope, site)
}

/// As [`spawn`], for the first poll of a future. Its reservation has only shown that such a stack can be had.
#[inline(always)]
pub(crate) fn spawn_future(
    job: Job,
    stack: Reservation,
    options: &Options,
    scope: Option<&Rc<ScopeState>>,
    site: Site,
) -> (Slot, u64) {
    let (slot, id) = admit(job, None, options, scope, site);
    current::with_scheduler(|scheduler| {
        scheduler.stacks.release(stack);
        if let Some(size) = options.stack_size {
            scheduler.tasks.table().living(slot).set_stack_size(size);
        }
    });
    (slot, id)
}

/// As [`spawn`], for a job such as a backlog holds. It cannot fail: the task waits if no stack can be had.
pub(crate) fn spawn_job(sent: backlog::Job, scope: Option<&Rc<ScopeState>>) {
    fn run_body(_: NonNull<()>) {
        let guard = AbortOnUnwind("a task's body let a panic out");
        let body = current::with_task(|_, task| task.replace_sent_body(None));
        body.flatten().expect("a job runs once, in its task").run();
        std::mem::forget(guard);
    }
    #[allow(unsafe_code)]
    // SAFETY: the function does not use its pointer.
    let job = unsafe { Job::new(run_body, NonNull::dangling()) };
    let (slot, _) = admit(job, None, &Options::default(), scope, sent.site);
    current::with_scheduler(|it| it.tasks.table().living(slot).replace_sent_body(Some(sent.body)));
}

#[inline(always)]
fn admit(
    job: Job,
    stack: Option<Reservation>,
    options: &Options,
    scope: Option<&Rc<ScopeState>>,
    site: Site,
) -> (Slot, u64) {
    let is_daemon = options.daemon || scope.is_some_and(|scope| scope.is_owner_daemon());
    let admitted = current::with_scheduler(
        #[inline(always)]
        |scheduler| {
            let Member { slot, id } = scheduler.tasks.admit(job, stack, site, is_daemon);
            if options.name.is_some() || scope.is_some() || scheduler.phase.get() != Phase::Running
            {
                settle_in(scheduler, slot, options.name.clone(), scope, options.daemon);
            }
            (slot, id)
        },
    );
    admitted.expect("the scheduler that reserved the stack is still there")
}

/// The part of a spawn that a plain task does without.
#[inline(never)]
fn settle_in(
    scheduler: &Scheduler,
    slot: Slot,
    name: Option<Arc<str>>,
    scope: Option<&Rc<ScopeState>>,
    is_daemon_itself: bool,
) {
    let task = &scheduler.tasks.table().living(slot);
    if let Some(name) = name {
        scheduler.watch.note_name(task.id(), &name);
        task.set_name(name);
    }
    if let Some(scope) = scope {
        task.set_membership(scope.add(task.as_member(), is_daemon_itself));
        cancel::adopt(scheduler, task, scope.node());
    }
    if scheduler.phase.get() != Phase::Running {
        shutdown::cancel_for_shutdown(scheduler, task);
    }
}

/// Lets a task run until it yields, parks or ends.
#[inline(always)]
pub(in crate::scheduler) fn run(scheduler: &Scheduler, task: &Task) -> Stop {
    current::enter_task(
        task,
        #[inline(always)]
        || {
            match task.body.resume() {
                Some(Stop::Ended) => scheduler.stacks.keep(task.body.home().take()),
                Some(stop) => return stop,
                None => match start(scheduler, task) {
                    Stop::Ended => {}
                    stop => return stop,
                },
            }
            // A future that is pending has left its next job.
            if task.body.has_job() { Stop::Parked } else { Stop::Ended }
        },
    )
}

/// Runs the task's job until it stops. A poll or a sent job that can get no stack waits for one instead.
#[inline(always)]
fn start(scheduler: &Scheduler, task: &Task) -> Stop {
    let (job, stack) = task.body.take_job();
    if logging::is_enabled(log::Level::Trace) {
        let what = if stack.is_some() || task.has_sent_body() { "starts" } else { "is polled" };
        current::outside_task(|| write_log!(Trace, "{} {what}", task.identity()));
    }
    match stack.map_or_else(|| scheduler.stacks.reserve(task.stack_size()), Ok) {
        Ok(stack) => {
            let owner = || Owner { kind: &"task", name: task.name(), site: task.spawned_at() };
            scheduler.stacks.start(job, stack, owner, || task.body.home())
        }
        Err(why) => {
            resting::wait_for_stack(scheduler, task, job, why);
            Stop::Parked
        }
    }
}

/// Clears up after a task whose code has returned.
#[inline(always)]
pub(in crate::scheduler) fn finish(scheduler: &Scheduler, task: Rc<Task>) {
    write_log!(Trace, "{} has ended", task.identity());
    cancel::leave_tree(scheduler, &task);
    let membership = task.clear_extras(|| scheduler.watch.forget_name(task.id()));
    if let Some(owner) = membership.and_then(|membership| membership.leave()) {
        scheduler.tasks.claim(owner);
    }
    scheduler.tasks.retire(task);
    scheduler.unwinding.refresh();
    shutdown::end_if_only_daemons_remain(scheduler);
}
