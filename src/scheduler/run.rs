//! A whole run, from making its scheduler to closing it.

use std::{io, mem};

use super::backlog::intake;
use super::debug::snapshot::Dump;
use super::debug::watchdog;
use super::dispatch::dispatch;
use super::settings::Settings;
use super::{Scheduler, current, idle, time};
use crate::logging::write_log;
use crate::panics::AbortOnUnwind;
use crate::sys::fork;

/// Calls `spawn_main`, and runs until every task has ended. It neither returns nor unwinds before that.
/// Gives the dump of a deadlock, if there was one.
pub(crate) fn run(
    settings: Settings,
    spawn_main: impl FnOnce() -> io::Result<()>,
) -> io::Result<Option<Dump>> {
    let scheduler = Scheduler::new(settings)?;
    let guard = AbortOnUnwind("the dispatcher failed while tasks may borrow from its caller");
    scheduler.stacks.pool.begin_upkeep();
    fork::set_in_run(true);
    let mut wakers = Vec::new();
    let outcome = current::enter(&scheduler, || {
        let spawned = watchdog::start(&scheduler).and_then(|()| spawn_main());
        if scheduler.settings.prefers_ring {
            match scheduler.ring.open(scheduler.descriptors.poller()) {
                Ok(()) => write_log!(Info, "sockets go through io_uring"),
                Err(why) => {
                    write_log!(Warn, "io_uring cannot be used, so sockets are polled: {why}")
                }
            }
        }
        let deadlock = dispatch(&scheduler);
        intake::leave(&scheduler);
        // The timers that are left belong to timeouts in suspended coroutines, and to futures that outlive the
        // run. No later run would fire them.
        while let Some(next) = scheduler.timers.next() {
            time::fire_timers(&scheduler, next, |waker| wakers.push(waker));
        }
        wakers.extend(scheduler.descriptors.take_watchers().map(|watcher| watcher.waker));
        scheduler.watch.end();
        spawned.map(|()| deadlock)
    });
    fork::set_in_run(false);
    scheduler.stacks.give_back_spares();
    scheduler.stacks.pool.end_upkeep();
    mem::forget(guard);
    scheduler.ring.close();
    scheduler.descriptors.close();
    // Whoever polls those futures next will find that their scheduler has gone.
    wakers.into_iter().for_each(idle::call);
    outcome
}
