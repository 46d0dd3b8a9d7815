//! A whole run, from making its scheduler to closing it.

#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::{io, mem};

use super::base::Settings;
use super::debug::Dump;
use super::dispatch::run_to_end;
use super::idle::fire_timers;
use super::parts::Scheduler;
use super::task::{in_run, in_task};
use super::upkeep::Upkeep;
use crate::logging::write_log;
use crate::panics::{AbortOnUnwind, wake_ignoring_panic};
use crate::spans::Floor;
use crate::sys::fork;

/// Calls `spawn_main`, and runs until every task has ended. It neither returns nor unwinds before that.
/// Gives the dump of a deadlock, if there was one.
pub fn run(
    settings: Settings,
    spawn_main: impl FnOnce() -> io::Result<()>,
) -> io::Result<Option<Dump>> {
    let floor = Floor::here();
    let run = Run::begin(settings)?;
    let guard = AbortOnUnwind("the dispatcher failed while tasks may borrow from its caller");
    run.scheduler().set_span_floor(floor);
    let spawned = run.start_watchdog().and_then(|()| spawn_main());
    run.open_ring();
    let deadlock = run.end();
    mem::forget(guard);
    spawned.map(|()| deadlock)
}

/// Why this thread cannot begin another run, if it cannot.
pub fn obstacle_to_run() -> Option<&'static str> {
    match (in_task(), in_run()) {
        (true, _) => Some("inside a task; use `spawn` or `scope` there"),
        (false, true) => {
            Some("on a thread that has a `Dispatcher` already; spawn on that one, or drop it first")
        }
        (false, false) => None,
    }
}

/// Owns a scheduler, which is this thread's current one until [`Run::end`].
///
/// A run that never ends is leaked whole, and stays the current one. So its tasks keep their stacks, and whatever names one
/// of them by its slot never meets another scheduler.
pub(super) struct Run {
    /// It comes from `Box::leak`. The thread-locals point to it too.
    scheduler: NonNull<Scheduler>,
    upkeep: Upkeep,
}

impl Run {
    /// The caller has found no [obstacle](obstacle_to_run).
    pub fn begin(settings: Settings) -> io::Result<Run> {
        let scheduler = Box::new(Scheduler::new(settings)?);
        assert!(!in_run(), "a thread has one run at a time");
        let scheduler = NonNull::from(Box::leak(scheduler));
        // SAFETY: only `end` frees it, after it has taken back these references.
        let lasting = unsafe { scheduler.as_ref() };
        Scheduler::set_current(Some(lasting));
        lasting.tasks.stacks.pool.begin_upkeep();
        fork::set_in_run(true);
        Ok(Run { scheduler, upkeep: Upkeep::new() })
    }

    #[inline]
    pub fn scheduler(&self) -> &Scheduler {
        // SAFETY: only `end` frees it, and that takes `self`.
        unsafe { self.scheduler.as_ref() }
    }

    pub fn upkeep(&self) -> &Upkeep {
        &self.upkeep
    }

    #[inline]
    pub fn parts(&mut self) -> (&Scheduler, &mut Upkeep) {
        // SAFETY: as in `scheduler`.
        (unsafe { self.scheduler.as_ref() }, &mut self.upkeep)
    }

    pub fn start_watchdog(&self) -> io::Result<()> {
        let Scheduler { heartbeat, settings, tasks, .. } = self.scheduler();
        heartbeat.start(&settings.watchdog, tasks.table())
    }

    /// Does nothing unless the settings ask for the ring.
    pub fn open_ring(&self) {
        let Scheduler { driver, settings, .. } = self.scheduler();
        if settings.prefers_ring {
            match driver.open_ring() {
                Ok(()) => write_log!(Info, "sockets go through io_uring"),
                Err(why) => {
                    write_log!(Warn, "io_uring cannot be used, so sockets are polled: {why}")
                }
            }
        }
    }

    /// Runs until every task has ended, and frees the scheduler. Gives the dump of a deadlock, if there was one.
    ///
    /// The dispatcher must not be at work further up the stack, and this must not unwind.
    #[inline]
    pub fn end(mut self) -> Option<Dump> {
        let (scheduler, upkeep) = self.parts();
        let deadlock = run_to_end(scheduler, upkeep);
        self.close();
        deadlock
    }

    fn close(self) {
        let (scheduler, mut wakers) = (self.scheduler(), Vec::new());
        scheduler.intake.leave();
        // The timers that are left belong to timeouts in suspended coroutines, and to futures that outlive the
        // run. No later run would fire them.
        while let Some(next) = scheduler.time.timers.next() {
            fire_timers(scheduler, next, |waker| wakers.push(waker));
        }
        wakers.extend(scheduler.driver.take_watchers());
        scheduler.heartbeat.end();
        Scheduler::set_current(None);
        fork::set_in_run(false);
        // SAFETY: it came from a box. The thread-locals no longer point to it, and no task is left that could be paused with a
        // reference from one of them.
        let scheduler = unsafe { Box::from_raw(self.scheduler.as_ptr()) };
        scheduler.tasks.stacks.give_back_spares();
        scheduler.tasks.stacks.pool.end_upkeep();
        scheduler.driver.close();
        // Whoever polls those futures next will find that their scheduler has gone.
        wakers.into_iter().for_each(wake_ignoring_panic);
    }
}
