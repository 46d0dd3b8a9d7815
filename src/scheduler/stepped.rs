//! A run that a host steps. It is the thread's current one between the steps too, so the host's calls reach its tasks directly.

use std::task::{Poll, Waker};
use std::time::{Duration, Instant};
use std::{io, mem};

use super::background::{self, Since};
use super::base::{Settings, later};
use super::listeners::Listeners;
use super::parts::Scheduler;
use super::run::Run;
use super::step::{self, Extent, Next};
use super::upkeep::Upkeep;
use super::wait::is_waker_of_thread;
use super::{idle, shutdown};
use crate::panics::AbortOnUnwind;
use crate::spans::{self, Floor};
use crate::sys::fork;

/// How long tasks run in one poll of `finish`, before the executor's own get their turn.
const POLL_SLICE: Duration = Duration::from_micros(200);

const FAILED: &str = "the dispatcher failed in the middle of a step";

/// It must be [ended](Stepped::end), or else it is leaked.
pub struct Stepped {
    run: Run,
    listeners: Listeners,
    /// The real time until which `finish` has found the virtual clock held.
    held_until: Option<Instant>,
    /// Since when background tasks have waited for the host, if any do, and whether it has moved the clock meanwhile.
    background_waits: Option<(Since, bool)>,
    forks_then: u32,
}

impl Stepped {
    pub fn begin(settings: Settings) -> io::Result<Stepped> {
        let run = Run::begin(settings)?;
        let Scheduler { tasks, driver, heartbeat, .. } = run.scheduler();
        let listeners = match run.start_watchdog().and_then(|()| Listeners::new(driver.poller())) {
            Ok(listeners) => listeners,
            Err(error) => {
                run.end();
                return Err(error);
            }
        };
        tasks.host.may_spawn.set(true);
        run.open_ring();
        driver.set_has_host(true);
        tasks.host.is_between_steps.set(true);
        heartbeat.note_idle();
        Ok(Stepped {
            run,
            listeners,
            held_until: None,
            background_waits: None,
            forks_then: fork::count(),
        })
    }

    /// With a `limit`, it goes on for as long as there is work and time.
    #[track_caller]
    pub fn step(&mut self, limit: Option<Duration>) -> Next {
        let extent = limit
            .map_or(Extent::OneEach, |limit| Extent::OneEachAndMore(later(Instant::now(), limit)));
        // With a limit, the host has said how much of the thread the tasks may have.
        if let (Some((since, has_advanced)), None) = (self.background_waits, limit) {
            background::after_host(self.run.scheduler(), since, has_advanced);
        }
        self.steps(extent, |_, _| {});
        self.background_waits =
            background::begin_waiting(self.run.scheduler()).map(|since| (since, false));
        self.begin_idle();
        step::next(self.run.scheduler())
    }

    /// Calls `last` before the host has the thread again.
    #[track_caller]
    fn steps(&mut self, extent: Extent, last: impl FnOnce(&Scheduler, &mut Upkeep)) {
        let guard = self.take_thread();
        let (scheduler, upkeep) = self.run.parts();
        loop {
            step::step(scheduler, upkeep, self.listeners.is_any(), extent);
            if !extent
                .until()
                .is_some_and(|until| step::has_work(scheduler) && Instant::now() < until)
            {
                break;
            }
        }
        last(scheduler, upkeep);
        scheduler.heartbeat.note_idle();
        scheduler.set_span_floor(Floor::default());
        scheduler.tasks.host.is_between_steps.set(true);
        mem::forget(guard);
    }

    /// Makes ready for turns. What the host is in the middle of, be it a span or a panic, may differ each time.
    #[track_caller]
    fn take_thread(&self) -> AbortOnUnwind {
        let scheduler = self.run.scheduler();
        let floor = if spans::is_anyone_listening() { Floor::here() } else { Floor::default() };
        assert!(
            scheduler.tasks.host.is_between_steps.replace(false),
            "a `Dispatcher` was stepped from inside a task, or elsewhere in one of its own steps; only its host may step it"
        );
        let guard = AbortOnUnwind(FAILED);
        scheduler.set_span_floor(floor);
        scheduler.tasks.unwinding.note_switch();
        self.listeners.end_idle(scheduler);
        guard
    }

    fn begin_idle(&self) {
        if self.listeners.is_any() {
            let scheduler = self.run.scheduler();
            self.listeners
                .begin_idle(scheduler, self.run.upkeep().earliest(scheduler, self.held_until));
        }
    }

    #[track_caller]
    pub fn advance(&mut self, by: Duration) {
        let Scheduler { tasks, time, .. } = self.run.scheduler();
        assert!(
            time.clock.is_virtual(),
            "`Dispatcher::advance` needs `Builder::virtual_time`: a real clock cannot be moved"
        );
        time.clock.skip_to(later(time.clock.now(), by));
        if time.timers.is_any_due(time.clock.now()) {
            tasks.tell_host();
        }
        if let Some((_, has_advanced)) = &mut self.background_waits {
            *has_advanced |= !by.is_zero();
        }
    }

    pub fn set_waker(&mut self, waker: &Waker) -> io::Result<()> {
        let scheduler = self.run.scheduler();
        if self.listeners.set_waker(scheduler, waker)? {
            scheduler.tasks.host.steps_in_block_on.set(is_waker_of_thread(waker));
            self.listeners.end_idle(scheduler);
            self.begin_idle();
        }
        Ok(())
    }

    #[cfg(unix)]
    pub fn descriptor(&self) -> std::os::fd::BorrowedFd<'_> {
        if !self.listeners.has_descriptor.replace(true) {
            self.listeners.end_idle(self.run.scheduler());
            self.begin_idle();
        }
        self.listeners.poller.descriptor().expect("epoll and kqueue have a descriptor")
    }

    /// Call this as the future of `finish` is made. Others may be polled beside it before its own first poll.
    pub fn expect_polls(&self) {
        self.run.scheduler().tasks.host.steps_in_block_on.set(true);
    }

    /// Makes steps for a while. From now on the run ends when only daemons remain, and a virtual clock skips by itself.
    #[track_caller]
    pub fn poll_end(&mut self, waker: &Waker) -> Poll<io::Result<()>> {
        let scheduler = self.run.scheduler();
        scheduler.tasks.host.may_spawn.set(false);
        let (mut held_until, mut has_skipped) = (None, false);
        let extent = Extent::Rounds(Instant::now() + POLL_SLICE);
        self.steps(extent, |scheduler, upkeep| {
            shutdown::end_if_only_daemons_remain(scheduler);
            let time = &scheduler.time;
            if time.clock.is_virtual() && !time.timers.is_empty() && !step::has_work(scheduler) {
                scheduler.heartbeat.note_busy();
                held_until = idle::skip_to_next_timer(scheduler, upkeep);
                has_skipped = held_until.is_none();
            }
        });
        self.held_until = held_until;
        let scheduler = self.run.scheduler();
        if scheduler.has_ended() {
            return Poll::Ready(Ok(()));
        }
        if has_skipped || step::has_work(scheduler) {
            waker.wake_by_ref();
        } else {
            self.listeners.set_waker(scheduler, waker)?;
            self.begin_idle();
        }
        Poll::Pending
    }

    /// Cancels every task, runs them to their end and frees the scheduler. It leaks the run where its tasks cannot or must not go on:
    ///
    /// - In a step. `process::exit` there drops the thread-locals, and one of them may hold the run.
    /// - In a forked child, which would act on its parent's descriptors.
    /// - Once the system has ended the other threads, which the tasks may wait for.
    pub fn end(self) {
        let scheduler = self.run.scheduler();
        if !scheduler.tasks.host.is_between_steps.get()
            || fork::count() != self.forks_then
            || fork::is_process_ending()
        {
            return mem::forget(self);
        }
        let guard = self.take_thread();
        let Stepped { mut run, listeners, .. } = self;
        listeners.stop();
        let (scheduler, upkeep) = run.parts();
        scheduler.tasks.host.may_spawn.set(false);
        shutdown::shut_down();
        step::step(scheduler, upkeep, false, Extent::OneEach);
        scheduler.driver.set_has_host(false);
        scheduler.heartbeat.note_busy();
        run.end();
        mem::forget(guard);
    }
}
