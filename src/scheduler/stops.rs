//! Saying which tasks hold up a run or a server that has been told to stop.
//!
//! The report is part of the dispatcher's upkeep, which goes by real time. So it keeps no run going, and moves no virtual clock.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use super::backlog::{self, Intake};
use super::base::current::{self, Current};
use super::base::later;
use super::task::{Member, Phase, Slot, Tasks, with_tasks};
use super::time::is_time_virtual;
use crate::logging::log_or_print;

/// How long a stop may take, after its grace, before that is reported.
pub const STOP_PATIENCE: Duration = Duration::from_secs(5);

thread_local! {
    static STOPS: Current<Stops> = const { Current::none() };
}

#[derive(Default)]
pub struct Stops {
    /// The stops that are under way, each with the time at which it is late.
    pending: RefCell<Vec<(Instant, Stop)>>,
    /// The earliest of those times.
    next_due: Cell<Option<Instant>>,
    /// Whether a task has found the latch of Ctrl-C set.
    has_seen_signal: Cell<bool>,
}

enum Stop {
    /// A server has been told to stop. Its whole run is then expected to end too, if there has been a signal or if `main` has
    /// returned since.
    Server { life: Weak<()>, was_main_alive: bool },
    /// Ctrl-C or the like. It has no grace of its own, so it gets that of any server which is stopping.
    Signal,
    /// Every task has been cancelled.
    Shutdown,
}

impl Stops {
    pub fn set_current(this: Option<&'static Stops>) {
        current::set(&STOPS, this);
    }

    /// Call this as every task is cancelled.
    pub fn note_shutdown(&self) {
        self.expect(Stop::Shutdown, Duration::ZERO);
    }

    #[inline]
    pub fn next_due(&self) -> Option<Instant> {
        self.next_due.get()
    }

    fn expect(&self, stop: Stop, grace: Duration) {
        let due = later(Instant::now(), grace.saturating_add(STOP_PATIENCE));
        let mut pending = self.pending.borrow_mut();
        // A server that has returned by now has no part in this stop.
        pending.retain(
            |(_, stop)| !matches!(stop, Stop::Server { life, .. } if life.strong_count() == 0),
        );
        pending.push((due, stop));
        self.next_due.update(|next| Some(next.map_or(due, |next| next.min(due))));
    }

    fn take_late(&self) -> Vec<Stop> {
        let (mut pending, now) = (self.pending.borrow_mut(), Instant::now());
        let late = pending.extract_if(.., |(due, _)| *due <= now).map(|(_, stop)| stop).collect();
        self.next_due.set(pending.iter().map(|(due, _)| *due).min());
        late
    }
}

/// A server, for as long as it has not returned.
#[derive(Default)]
pub struct ServerLife(Rc<()>);

impl ServerLife {
    pub fn note_stop(&self, grace: Duration) {
        let real_grace = if is_time_virtual() { Duration::ZERO } else { grace };
        let was_main_alive = with_tasks(is_main_alive) == Some(true);
        let stop = Stop::Server { life: Rc::downgrade(&self.0), was_main_alive };
        current::with(&STOPS, |stops| stops.expect(stop, real_grace));
    }
}

/// Call this on finding the latch of Ctrl-C set.
pub fn note_signal() {
    current::with(&STOPS, |stops| {
        if !stops.has_seen_signal.replace(true) {
            stops.expect(Stop::Signal, Duration::ZERO);
        }
    });
}

/// A host stands in for `main`.
fn is_main_alive(tasks: &Tasks) -> bool {
    tasks.host.may_spawn.get()
        || tasks.table().member(Member { slot: Slot::new(0), id: 1 }).is_some()
}

/// Reports a stop that is late, if there is one. That report stands for all that are under way.
pub fn report_if_late(stops: &Stops, tasks: &Tasks, intake: &Intake) {
    if stops.next_due().is_none_or(|due| Instant::now() < due) {
        return;
    }
    let late = stops.take_late();
    let is_server_late =
        late.iter().any(|it| matches!(it, Stop::Server { life, .. } if life.strong_count() > 0));
    // Whoever ends a runtime reports for all its schedulers.
    let is_run_late = !intake.is_in_runtime()
        && late.iter().any(|stop| match stop {
            Stop::Server { was_main_alive, .. } => {
                stops.has_seen_signal.get() || *was_main_alive && !is_main_alive(tasks)
            }
            Stop::Signal | Stop::Shutdown => true,
        });
    let is_in_grace = tasks.phase.get() == Phase::Running
        && stops.pending.borrow().iter().any(|(_, stop)| matches!(stop, Stop::Server { .. }));
    if !(is_server_late || is_run_late && !is_in_grace) {
        return;
    }
    stops.pending.take();
    stops.next_due.set(None);

    let mut dump = backlog::dump(false).expect("the dispatcher is inside its run");
    if !is_server_late && tasks.phase.get() == Phase::Running {
        dump.tasks.retain(|task| !task.daemon);
    }
    let what = if is_server_late { "a server" } else { "a run" };
    log_or_print(format_args!(
        "{what} has been told to stop, but still waits for its tasks: {dump}"
    ));
}
