//! All the parts of one scheduler. A `Run` owns them.

use std::cell::{Cell, RefCell};
use std::io;
use std::sync::Arc;

use super::backlog::Intake;
use super::base::current::{self, Current};
use super::base::{Settings, Share};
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
    pub share: Share,
    /// False once there is a seed, a `tracing` subscriber or a background task.
    pub has_plain_rounds: Cell<bool>,
    span_floor: RefCell<Floor>,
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
            share: Share::default(),
            has_plain_rounds: Cell::new(settings.seed.is_none()),
            span_floor: RefCell::default(),
            settings,
        })
    }

    /// Makes a scheduler and each of its parts the current one.
    pub fn set_current(this: Option<&'static Scheduler>) {
        current::set(&SCHEDULER, this);
        Tasks::set_current(this.map(|it| &it.tasks));
        Time::set_current(this.map(|it| &it.time));
        Cancellation::set_current(this.map(|it| &it.cancellation));
        Driver::set_current(this.map(|it| &it.driver));
        Intake::set_current(this.map(|it| &it.intake));
        Stops::set_current(this.map(|it| &it.stops));
    }

    /// Whether no task is left, and none can come.
    #[inline]
    pub fn has_ended(&self) -> bool {
        self.tasks.alive() == 0 && !self.intake.is_work_expected(self.tasks.phase.get())
    }

    pub fn span_floor(&self) -> Floor {
        self.span_floor.borrow().clone()
    }

    pub fn set_span_floor(&self, floor: Floor) {
        self.span_floor.replace(floor);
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

/// The span below which no task or coroutine has any. Outside a run, and between steps, there is none.
pub fn span_floor() -> Floor {
    with_scheduler(Scheduler::span_floor).unwrap_or_default()
}

/// Has the watchdog watch the current scheduler from now on, unless its settings say otherwise.
pub fn start_watchdog_by_default() {
    with_scheduler(|it| it.heartbeat.start_by_default(&it.settings.watchdog, it.tasks.table()));
}
