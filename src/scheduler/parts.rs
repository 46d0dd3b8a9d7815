//! All the parts of one scheduler. The frame of `run` owns them.

use std::cell::Cell;
use std::io;
use std::sync::Arc;

use super::backlog::Intake;
use super::base::Settings;
use super::base::current::{self, Current};
use super::cancel::Cancellation;
use super::debug::Heartbeat;
use super::driver::{Driver, stop_ring_call};
use super::stops::Stops;
use super::task::{Inbox, Tasks};
use super::time::Time;
use super::warm_up::WarmUp;
use crate::spans::Floor;
use crate::sys::blocks::SpareBlocks;
use crate::sys::explain;
use crate::sys::poller::Poller;

thread_local! {
    static SCHEDULER: Current<Scheduler> = const { Current::none() };
}

pub struct Scheduler {
    pub settings: Settings,
    pub tasks: Tasks,
    pub time: Time,
    pub cancellation: Cancellation,
    pub driver: Driver,
    pub heartbeat: Heartbeat,
    pub intake: Intake,
    pub spare_blocks: SpareBlocks,
    pub warm_up: WarmUp,
    pub stops: Stops,
    /// False once there is a seed or a `tracing` subscriber.
    pub has_plain_rounds: Cell<bool>,
    pub span_floor: Floor,
}

impl Scheduler {
    pub fn new(settings: Settings) -> io::Result<Scheduler> {
        let poller = Poller::new().map_err(|error| explain("no poller can be had", error))?;
        Ok(Scheduler {
            tasks: Tasks::new(&settings, Inbox::new(Arc::downgrade(&poller))),
            time: Time::new(&settings),
            cancellation: Cancellation::new(stop_ring_call),
            driver: Driver::new(&settings, poller),
            heartbeat: Heartbeat::default(),
            intake: Intake::default(),
            spare_blocks: SpareBlocks::default(),
            warm_up: WarmUp::default(),
            stops: Stops::default(),
            has_plain_rounds: Cell::new(settings.seed.is_none()),
            span_floor: Floor::here(),
            settings,
        })
    }

    /// Makes this scheduler and each of its parts the current one while `work` runs. `work` must not unwind.
    pub fn enter<T>(&self, work: impl FnOnce() -> T) -> T {
        let work = || current::enter(&SCHEDULER, self, work);
        let work = || self.stops.enter(work);
        let work = || self.intake.enter(work);
        let work = || self.driver.enter(work);
        let work = || self.cancellation.enter(work);
        let work = || self.time.enter(work);
        self.tasks.enter(work)
    }
}

/// Calls `work` if this thread is inside a run. It must call no user code.
#[inline(always)]
pub fn with_scheduler<T>(work: impl FnOnce(&Scheduler) -> T) -> Option<T> {
    current::with(&SCHEDULER, work)
}

/// What the current scheduler was started with.
pub fn current_settings() -> Option<Settings> {
    with_scheduler(|scheduler| scheduler.settings.clone())
}

/// The span below which no task or coroutine has any. Outside a run there is none.
pub fn span_floor() -> Floor {
    with_scheduler(|scheduler| scheduler.span_floor.clone()).unwrap_or_default()
}

/// Has the watchdog watch the current scheduler from now on, unless its settings say otherwise.
pub fn start_watchdog_by_default() {
    with_scheduler(|it| it.heartbeat.start_by_default(&it.settings.watchdog, it.tasks.table()));
}
