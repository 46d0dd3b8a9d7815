//! How a task is spawned, gets its stack, and is cleared away.

use std::alloc::Layout;
use std::io;
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::base::later;
use super::cancel;
use super::parts::{Scheduler, with_scheduler};
use super::shutdown;
use super::task::{
    Class, Member, Phase, ScopeState, SentTask, Site, Slot, Task, enter_task, needs_task,
    outside_task, with_task,
};
use super::time::Action;
use crate::logging::{self, write_log};
use crate::panics::AbortOnUnwind;
use crate::sys::blocks;
use crate::sys::stack::root::{Job, Stop};
use crate::sys::stack::{Owner, Reservation};

/// How long a turn is put off when there is no stack for it.
const STACK_RETRY: Duration = Duration::from_millis(10);

/// How a task is to be spawned.
#[derive(Clone, Debug, Default)]
pub struct SpawnOptions {
    pub name: Option<Arc<str>>,
    pub stack_size: Option<usize>,
    pub daemon: bool,
    pub background: bool,
}

/// The part of a spawn that can fail. It gives a stack, and memory for a job of type `J`. Call [`spawn`] next.
#[inline]
#[track_caller]
pub fn prepare_spawn<J>(options: &SpawnOptions) -> io::Result<(Reservation, NonNull<J>)> {
    let prepared = with_scheduler(|scheduler| {
        Ok((scheduler.tasks.stacks.reserve(options.stack_size)?, scheduler.spare_blocks.allocate()))
    });
    let Some(prepared) = prepared else { needs_task("spawning") };
    prepared
}

/// Frees a job's memory, in a run or outside one.
///
/// # Safety
///
/// It came from [`prepare_spawn`] for a type of this `layout`, and is never used again.
#[allow(unsafe_code)]
#[inline]
pub unsafe fn free_job(memory: NonNull<u8>, layout: Layout) {
    // SAFETY: the caller's promise. It is called once below.
    let free = |spares: Option<&_>| unsafe { blocks::free(memory, layout, spares) };
    with_scheduler(|it| free(Some(&it.spare_blocks))).unwrap_or_else(|| free(None));
}

/// Puts a new task at the back of the run list. Returns its slot and its id.
///
/// The job is not complete until this has returned, so it must not unwind, pause or run user code.
#[inline]
pub fn spawn(
    job: Job,
    stack: Reservation,
    options: &SpawnOptions,
    scope: Option<&Rc<ScopeState>>,
    site: Site,
) -> (Slot, u64) {
    admit(job, Some(stack), options, scope, site)
}

/// As [`spawn`], for the first poll of a future. Its reservation has only shown that such a stack can be had.
#[inline]
pub fn spawn_future(
    job: Job,
    stack: Reservation,
    options: &SpawnOptions,
    scope: Option<&Rc<ScopeState>>,
    site: Site,
) -> (Slot, u64) {
    let (slot, id) = admit(job, None, options, scope, site);
    with_scheduler(|scheduler| {
        scheduler.tasks.stacks.release(stack);
        if let Some(size) = options.stack_size {
            scheduler.tasks.table().living(slot).set_stack_size(size);
        }
    });
    (slot, id)
}

/// As [`spawn`], for a task that has been sent. It cannot fail: the task waits if no stack can be had.
pub fn spawn_sent(sent: SentTask, scope: Option<&Rc<ScopeState>>) {
    fn run_body(_: NonNull<()>) {
        let guard = AbortOnUnwind("a task's body let a panic out");
        let body = with_task(|_, task| task.replace_sent_work(None));
        body.flatten().expect("a job runs once, in its task").run();
        std::mem::forget(guard);
    }
    #[allow(unsafe_code)]
    // SAFETY: the function does not use its pointer.
    let job = unsafe { Job::new(run_body, NonNull::dangling()) };
    let (slot, _) = admit(job, None, &SpawnOptions::default(), scope, sent.site);
    with_scheduler(|it| it.tasks.table().living(slot).replace_sent_work(Some(sent.work)));
}

/// The forced inlining is for the benchmark row `spawn-100`.
#[inline(always)]
fn admit(
    job: Job,
    stack: Option<Reservation>,
    options: &SpawnOptions,
    scope: Option<&Rc<ScopeState>>,
    site: Site,
) -> (Slot, u64) {
    let is_daemon = options.daemon || scope.is_some_and(|scope| scope.is_owner_daemon());
    let admitted = with_scheduler(
        #[inline(always)]
        |scheduler| {
            let Member { slot, id } = scheduler.tasks.admit(job, stack, site, is_daemon);
            if options.name.is_some()
                || options.background
                || scope.is_some()
                || scheduler.tasks.phase.get() != Phase::Running
            {
                apply_options(
                    scheduler,
                    slot,
                    options.name.clone(),
                    scope,
                    options.daemon,
                    options.background,
                );
            }
            (slot, id)
        },
    );
    admitted.expect("the scheduler that reserved the stack is still there")
}

/// The part of a spawn that a plain task does without.
#[inline(never)]
fn apply_options(
    scheduler: &Scheduler,
    slot: Slot,
    name: Option<Arc<str>>,
    scope: Option<&Rc<ScopeState>>,
    is_daemon_itself: bool,
    is_background_itself: bool,
) {
    let task = &scheduler.tasks.table().living(slot);
    if is_background_itself || scope.is_some_and(|scope| scope.owner_class() == Class::Background) {
        scheduler.tasks.move_newest_to_background();
        scheduler.has_plain_rounds.set(false);
    }
    if let Some(name) = name {
        scheduler.heartbeat.note_name(task.id(), &name);
        task.set_name(name);
    }
    if let Some(scope) = scope {
        task.set_membership(scope.add(task.as_member(), is_daemon_itself));
        cancel::adopt(task, scope.node());
    }
    if scheduler.tasks.phase.get() != Phase::Running {
        cancel::cancel_for_shutdown(&scheduler.tasks, task);
    }
}

/// Lets a task run until it yields, parks or ends.
#[inline(always)]
pub fn run(scheduler: &Scheduler, task: &Task) -> Stop {
    enter_task(
        task,
        #[inline(always)]
        || {
            match task.body.resume() {
                Some(Stop::Ended) => scheduler.tasks.stacks.keep(task.body.home().take()),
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

/// Runs the task's job until it stops. A future or a sent task that can get no stack waits for one instead.
#[inline(always)]
fn start(scheduler: &Scheduler, task: &Task) -> Stop {
    let (job, stack) = task.body.take_job();
    if logging::is_enabled(log::Level::Trace) {
        let what = if stack.is_some() || task.has_sent_work() { "starts" } else { "is polled" };
        outside_task(|| write_log!(Trace, "{} {what}", task.identity()));
    }
    match stack.map_or_else(|| scheduler.tasks.stacks.reserve(task.stack_size()), Ok) {
        Ok(stack) => {
            let owner = || Owner { kind: &"task", name: task.name(), site: task.spawned_at() };
            scheduler.tasks.stacks.start(job, stack, owner, || task.body.home())
        }
        Err(why) => {
            wait_for_stack(scheduler, task, job, why);
            Stop::Parked
        }
    }
}

/// Stands in for a turn that can get no stack. Those that have the stacks will give them back in time.
#[cold]
fn wait_for_stack(scheduler: &Scheduler, task: &Task, job: Job, why: io::Error) {
    let Scheduler { tasks, time, .. } = scheduler;
    if tasks.stacks.is_first_shortage() {
        outside_task(|| {
            write_log!(Warn, "futures must wait to be polled, and sent work to start: {why}")
        });
    }
    task.body.set_job(job, None);
    let token = tasks.open_wait(task, "a stack", task.spawned_at());
    time.timers.set(later(time.clock.now(), STACK_RETRY), Action::Wake(token));
}

/// Clears up after a task whose code has returned.
#[inline]
pub fn finish(scheduler: &Scheduler, task: Rc<Task>) {
    write_log!(Trace, "{} has ended", task.identity());
    cancel::leave_tree(&task);
    let membership = task.clear_extras(|| scheduler.heartbeat.forget_name(task.id()));
    if let Some(owner) = membership.and_then(|membership| membership.leave()) {
        scheduler.tasks.claim(owner);
    }
    scheduler.tasks.retire(task);
    scheduler.tasks.unwinding.refresh();
    shutdown::end_if_only_daemons_remain(scheduler);
}
