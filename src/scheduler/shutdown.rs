//! Ending a run early. Tasks are never dropped half done: they are cancelled, and run to their end.

use super::debug::snapshot::Dump;
use super::debug::{dump, stops};
use super::task::record::Task;
use super::{Phase, Scheduler, cancel, current};
use crate::logging::write_log;
use crate::panics::{abort, ignore_panic};

/// Cancels every task of the current run, and every task that is spawned later.
#[cold]
pub(crate) fn shut_down() {
    current::with_scheduler(|scheduler| {
        if scheduler.phase.get() == Phase::Running {
            scheduler.intake.close();
            stops::note_shutdown(scheduler);
            enter_phase(scheduler, Phase::ShuttingDown);
        }
    });
}

#[inline(always)]
pub(super) fn end_if_only_daemons_remain(scheduler: &Scheduler) {
    #[cold]
    fn end(scheduler: &Scheduler) {
        if scheduler.phase.get() == Phase::Running && scheduler.intake.may_end() {
            shut_down();
        }
    }
    if scheduler.tasks.only_daemons_remain() {
        end(scheduler);
    }
}

fn enter_phase(scheduler: &Scheduler, phase: Phase) {
    scheduler.phase.set(phase);
    for task in scheduler.tasks.table().oldest_first() {
        cancel_for_shutdown(scheduler, &task);
    }
}

#[cold]
pub(super) fn cancel_for_shutdown(scheduler: &Scheduler, task: &Task) {
    match scheduler.phase.get() {
        Phase::Running => {}
        Phase::ShuttingDown => cancel::cancel_unless_shielded(scheduler, task),
        Phase::OverridingShields => cancel::cancel_through_shields(scheduler, task),
    }
}

/// Call this when no task can ever run again. Each call tries harder to end them than the last: it
/// cancels them, then it overrides their shields, and then it aborts.
#[cold]
pub(super) fn break_deadlock(scheduler: &Scheduler, first_dump: &mut Option<Dump>) {
    let tasks = &scheduler.tasks;
    if first_dump.is_none() {
        *first_dump = Some(dump::take(tasks.table(), false));
        shut_down();
        write_log!(Error, "deadlock: none of {} tasks can ever run again", tasks.alive());
    } else if scheduler.phase.get() != Phase::OverridingShields {
        enter_phase(scheduler, Phase::OverridingShields);
        write_log!(Error, "still deadlocked after cancelling every task; overriding shields");
    } else {
        ignore_panic(|| eprintln!("{}", dump::take(tasks.table(), true)));
        abort("these tasks are deadlocked and cannot be cancelled");
    }
}
