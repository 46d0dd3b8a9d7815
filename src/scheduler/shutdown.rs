//! Ending a run early. Tasks are never dropped half done: they are cancelled, and run to their end.

use super::cancel::cancel_for_shutdown;
use super::debug::{Dump, dump_table};
use super::parts::{Scheduler, with_scheduler};
use super::task::Phase;
use crate::logging::write_log;
use crate::panics::{abort, ignore_panic};

/// Cancels every task of the current run, and every task that is spawned later.
#[cold]
pub fn shut_down() {
    with_scheduler(|scheduler| {
        if scheduler.tasks.phase.get() == Phase::Running {
            scheduler.intake.close();
            if scheduler.tasks.alive() > 0 {
                scheduler.stops.note_shutdown();
            }
            enter_phase(scheduler, Phase::ShuttingDown);
        }
    });
}

#[inline]
pub(super) fn end_if_only_daemons_remain(scheduler: &Scheduler) {
    let Scheduler { tasks, intake, .. } = scheduler;
    if tasks.only_daemons_remain()
        && tasks.phase.get() == Phase::Running
        && !tasks.host.may_spawn.get()
        && intake.may_end()
    {
        shut_down();
    }
}

fn enter_phase(scheduler: &Scheduler, phase: Phase) {
    scheduler.tasks.phase.set(phase);
    for task in scheduler.tasks.table().oldest_first() {
        cancel_for_shutdown(&scheduler.tasks, &task);
    }
}

/// Call this when no task can ever run again. Each call tries harder to end them than the last: it
/// cancels them, then it overrides their shields, and then it aborts.
#[cold]
pub(super) fn break_deadlock(scheduler: &Scheduler, first_dump: &mut Option<Dump>) {
    let tasks = &scheduler.tasks;
    if first_dump.is_none() {
        *first_dump = Some(dump_table(tasks.table(), false));
        shut_down();
        write_log!(Error, "deadlock: none of {} tasks can ever run again", tasks.alive());
    } else if scheduler.tasks.phase.get() != Phase::OverridingShields {
        enter_phase(scheduler, Phase::OverridingShields);
        write_log!(Error, "still deadlocked after cancelling every task; overriding shields");
    } else {
        ignore_panic(|| eprintln!("{}", dump_table(tasks.table(), true)));
        abort("these tasks are deadlocked and cannot be cancelled");
    }
}
