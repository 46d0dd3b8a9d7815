//! How a task is spawned, gets its stack, and is cleared away.

use std::io;
use std::rc::Rc;
use std::sync::Arc;

use super::body::Job;
use super::identity::{Site, Slot};
use super::record::Task;
use super::scope_state::ScopeState;
use crate::logging::write_log;
use crate::scheduler::{Phase, Scheduler, cancel, current, shutdown};
use crate::sys::stack::fibre::Root;
use crate::sys::stack::{Owner, Reservation};

/// How a task is to be spawned.
#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub name: Option<Arc<str>>,
    pub stack_size: Option<usize>,
    pub daemon: bool,
}

/// The part of a spawn that can fail. Pass the result to [`spawn`] next.
#[inline(always)]
#[track_caller]
pub(crate) fn reserve_stack(options: &Options) -> io::Result<Reservation> {
    let reserved = current::with_scheduler(
        #[inline(always)]
        |scheduler| {
            scheduler.stacks.reserve(options.stack_size.unwrap_or(scheduler.settings.stack_size))
        },
    );
    let Some(reserved) = reserved else { current::needs_task("spawning") };
    reserved
}

/// Puts a new task at the back of the run list. Returns its slot and its id.
#[inline(always)]
pub(crate) fn spawn(
    job: Rc<dyn Job>,
    stack: Reservation,
    options: Options,
    scope: Option<&Rc<ScopeState>>,
    site: Site,
) -> (Slot, u64) {
    let is_daemon = options.daemon || scope.is_some_and(|scope| scope.is_owner_daemon());
    let admitted = current::with_scheduler(
        #[inline(always)]
        |scheduler| {
            scheduler.tasks.admit(
                site,
                is_daemon,
                #[inline(always)]
                |task| {
                    task.body.set(job, stack);
                    if let Some(name) = options.name {
                        task.set_name(name);
                    }
                    if let Some(scope) = scope {
                        task.set_membership(scope.add(task.as_member(), options.daemon));
                        cancel::adopt(scheduler, task, scope.node());
                    }
                    if scheduler.phase.get() != Phase::Running {
                        shutdown::cancel_for_shutdown(scheduler, task);
                    }
                    (task.slot(), task.id())
                },
            )
        },
    );
    admitted.expect("the scheduler that reserved the stack is still there")
}

/// Makes a task's fibre, on its first turn.
#[inline(always)]
pub(in crate::scheduler) fn start(
    scheduler: &Scheduler,
    task: &Task,
    job: Rc<dyn Job>,
    stack: Reservation,
) -> Root {
    write_log!(Trace, "{} starts", task.identity());
    let owner = Owner { kind: &"task", name: task.name(), site: task.spawned_at() };
    Root::new(scheduler.stacks.take(stack), owner, move || job.run())
}

/// Clears up after a task whose fibre has ended.
#[inline(always)]
pub(in crate::scheduler) fn finish(scheduler: &Scheduler, task: Rc<Task>) {
    write_log!(Trace, "{} has ended", task.identity());
    task.body.clear(&scheduler.stacks);
    cancel::leave_tree(scheduler, &task);
    if let Some(owner) = task.clear_extras().and_then(|membership| membership.leave()) {
        scheduler.tasks.claim(owner);
    }
    scheduler.tasks.retire(task);
    scheduler.unwinding.refresh();
    if scheduler.tasks.only_daemons_remain() {
        shutdown::shut_down();
    }
}
