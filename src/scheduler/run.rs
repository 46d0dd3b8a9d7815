//! A whole run, from making its scheduler to closing it.

use std::{io, mem};

use super::base::Settings;
use super::debug::Dump;
use super::dispatch::dispatch;
use super::idle::fire_timers;
use super::parts::Scheduler;
use crate::logging::write_log;
use crate::panics::{AbortOnUnwind, wake_ignoring_panic};
use crate::sys::fork;

/// Calls `spawn_main`, and runs until every task has ended. It neither returns nor unwinds before that.
/// Gives the dump of a deadlock, if there was one.
pub fn run(
    settings: Settings,
    spawn_main: impl FnOnce() -> io::Result<()>,
) -> io::Result<Option<Dump>> {
    let scheduler = Scheduler::new(settings)?;
    let guard = AbortOnUnwind("the dispatcher failed while tasks may borrow from its caller");
    scheduler.tasks.stacks.pool.begin_upkeep();
    fork::set_in_run(true);
    let mut wakers = Vec::new();
    let outcome = scheduler.enter(|| {
        let watched =
            scheduler.heartbeat.start(&scheduler.settings.watchdog, scheduler.tasks.table());
        let spawned = watched.and_then(|()| spawn_main());
        if scheduler.settings.prefers_ring {
            match scheduler.driver.open_ring() {
                Ok(()) => write_log!(Info, "sockets go through io_uring"),
                Err(why) => {
                    write_log!(Warn, "io_uring cannot be used, so sockets are polled: {why}")
                }
            }
        }
        let deadlock = dispatch(&scheduler);
        scheduler.intake.leave();
        // The timers that are left belong to timeouts in suspended coroutines, and to futures that outlive the
        // run. No later run would fire them.
        while let Some(next) = scheduler.time.timers.next() {
            fire_timers(&scheduler, next, |waker| wakers.push(waker));
        }
        wakers.extend(scheduler.driver.take_watchers());
        scheduler.heartbeat.end();
        spawned.map(|()| deadlock)
    });
    fork::set_in_run(false);
    scheduler.tasks.stacks.give_back_spares();
    scheduler.tasks.stacks.pool.end_upkeep();
    mem::forget(guard);
    scheduler.driver.close();
    // Whoever polls those futures next will find that their scheduler has gone.
    wakers.into_iter().for_each(wake_ignoring_panic);
    outcome
}
