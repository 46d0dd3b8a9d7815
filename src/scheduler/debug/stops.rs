//! Saying which tasks hold up a run or a server that has been told to stop.
//!
//! The report is a chore of the dispatcher's, on real time. So it keeps no run going, and moves no virtual clock.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use crate::logging::log_or_print;
use crate::scheduler::task::group::Member;
use crate::scheduler::task::identity::Slot;
use crate::scheduler::time::later;
use crate::scheduler::{Phase, Scheduler, current};

/// How long a stop may take, after its grace, before that is reported.
pub(crate) const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(in crate::scheduler) struct Stops {
    /// Each with the time at which it is late.
    pending: RefCell<Vec<(Instant, Stop)>>,
    /// The earliest of those times.
    next_due: Cell<Option<Instant>>,
    /// Whether a task has found the latch of Ctrl-C set.
    has_seen_signal: Cell<bool>,
}

enum Stop {
    /// Its run is expected to end with it if there has been a signal, or if `main` has returned since the stop.
    Server { life: Weak<()>, was_main_alive: bool },
    /// It has no grace of its own, so it gets that of any server which is stopping.
    Signal,
    /// Every task has been cancelled.
    Shutdown,
}

impl Stops {
    #[inline(always)]
    pub fn next_due(&self) -> Option<Instant> {
        self.next_due.get()
    }

    fn expect(&self, stop: Stop, grace: Duration) {
        let due = later(Instant::now(), grace.saturating_add(PATIENCE));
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
pub(crate) struct ServerLife(Rc<()>);

impl ServerLife {
    pub fn note_stop(&self, grace: Duration) {
        current::with_scheduler(|scheduler| {
            let real_grace = if scheduler.clock.is_virtual() { Duration::ZERO } else { grace };
            let stop = Stop::Server {
                life: Rc::downgrade(&self.0),
                was_main_alive: is_main_alive(scheduler),
            };
            scheduler.stops.expect(stop, real_grace);
        });
    }
}

/// Call this on finding the latch of Ctrl-C set.
pub(crate) fn note_signal() {
    current::with_scheduler(|scheduler| {
        if !scheduler.stops.has_seen_signal.replace(true) {
            scheduler.stops.expect(Stop::Signal, Duration::ZERO);
        }
    });
}

pub(in crate::scheduler) fn note_shutdown(scheduler: &Scheduler) {
    if scheduler.tasks.alive() > 0 {
        scheduler.stops.expect(Stop::Shutdown, Duration::ZERO);
    }
}

fn is_main_alive(scheduler: &Scheduler) -> bool {
    scheduler.tasks.table().member(Member { slot: Slot::new(0), id: 1 }).is_some()
}

/// Reports a stop that is late, if there is one. That report stands for all that are under way.
pub(in crate::scheduler) fn report_if_late(scheduler: &Scheduler) {
    let stops = &scheduler.stops;
    if stops.next_due().is_none_or(|due| Instant::now() < due) {
        return;
    }
    let late = stops.take_late();
    let is_server_late =
        late.iter().any(|it| matches!(it, Stop::Server { life, .. } if life.strong_count() > 0));
    // Whoever ends a runtime reports for all its schedulers.
    let is_run_late = !scheduler.intake.is_in_runtime()
        && late.iter().any(|stop| match stop {
            Stop::Server { was_main_alive, .. } => {
                stops.has_seen_signal.get() || *was_main_alive && !is_main_alive(scheduler)
            }
            Stop::Signal | Stop::Shutdown => true,
        });
    let is_in_grace = scheduler.phase.get() == Phase::Running
        && stops.pending.borrow().iter().any(|(_, stop)| matches!(stop, Stop::Server { .. }));
    if !(is_server_late || is_run_late && !is_in_grace) {
        return;
    }
    stops.pending.take();
    stops.next_due.set(None);

    let mut dump = super::dump(false).expect("the dispatcher is inside its run");
    if !is_server_late && scheduler.phase.get() == Phase::Running {
        dump.tasks.retain(|task| !task.daemon);
    }
    let what = if is_server_late { "a server" } else { "a run" };
    log_or_print(format_args!(
        "{what} has been told to stop, but still waits for its tasks: {dump}"
    ));
}
