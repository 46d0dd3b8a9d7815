//! What other threads know of one of a backlog's schedulers: its inbox, its counters and, on request, its tasks.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use crate::scheduler::cancel::Region;
use crate::scheduler::debug::snapshot::Dump;
use crate::scheduler::debug::{Stats, dump};
use crate::scheduler::driver::inbox::{Inbox, Mail};
use crate::scheduler::time::ClockHold;
use crate::scheduler::wait::{FlagSet, WakeFlag, wait_within};
use crate::scheduler::{Scheduler, current};
use crate::sys::lock;

/// A dump is wanted most when something is stuck, so it does without a scheduler that has not stirred for this long.
const PATIENCE: Duration = Duration::from_secs(1);

/// It has cache lines of its own, as its scheduler writes to it all the time.
#[repr(align(128))]
pub(super) struct Seat {
    inbox: OnceLock<Arc<Inbox>>,
    stats: Mutex<Stats>,
    /// Whether a request for a dump will be read. The scheduler reads its mail once more after it has cleared this.
    is_taken: Mutex<bool>,
}

impl Default for Seat {
    fn default() -> Seat {
        Seat { inbox: OnceLock::new(), stats: Mutex::new(Stats::NONE), is_taken: Mutex::new(false) }
    }
}

impl Seat {
    pub fn take(&self, inbox: &Arc<Inbox>) {
        self.inbox.get_or_init(|| inbox.clone());
        *lock(&self.is_taken) = true;
    }

    pub fn leave(&self) {
        *lock(&self.is_taken) = false;
    }

    pub fn post(&self, mail: Mail) {
        if let Some(inbox) = self.inbox.get() {
            inbox.post(mail);
        }
    }

    pub fn publish(&self, stats: Stats) {
        *lock(&self.stats) = stats;
    }

    pub fn stats(&self) -> Stats {
        *lock(&self.stats)
    }

    /// `None` if there is no scheduler.
    fn ask_for_dump(&self, with_backtraces: bool) -> Option<Arc<DumpRequest>> {
        let is_taken = lock(&self.is_taken);
        is_taken.then(|| {
            let request = Arc::new(DumpRequest { with_backtraces, ..DumpRequest::default() });
            self.post(Mail::Dump(request.clone()));
            request
        })
    }
}

#[derive(Default)]
pub(in crate::scheduler) struct DumpRequest {
    with_backtraces: bool,
    /// Backtraces can take far longer than [`PATIENCE`].
    has_begun: WakeFlag,
    is_done: WakeFlag,
    dump: Mutex<Option<Dump>>,
}

impl DumpRequest {
    pub fn answer(self: Arc<Self>, scheduler: &Scheduler) {
        // After a long turn, those who asked may have given up.
        if Arc::strong_count(&self) > 1 {
            self.has_begun.set();
            *lock(&self.dump) = Some(dump::take(scheduler.tasks.table(), self.with_backtraces));
            self.is_done.set();
        }
    }

    #[track_caller]
    fn wait_for_answer(&self, deadline: Instant) -> Option<Dump> {
        const LABEL: &str = "another scheduler's dump";
        let (_shield, _hold) = (Region::shield(), ClockHold::new());
        let left = deadline.saturating_duration_since(Instant::now());
        wait_within(&mut FlagSet::new(&self.has_begun, LABEL), Some(left)).ok()?;
        wait_within(&mut FlagSet::new(&self.is_done, LABEL), None).ok()?;
        lock(&self.dump).take()
    }
}

/// `own` is the number of the current scheduler, if it has one of the `seats`.
#[track_caller]
pub(super) fn dump_all(seats: &[Seat], own: Option<usize>, with_backtraces: bool) -> Dump {
    let others = seats.iter().enumerate().filter(|&(number, _)| Some(number) != own);
    let requests = Vec::from_iter(
        others.filter_map(|(number, seat)| Some((number, seat.ask_for_dump(with_backtraces)?))),
    );
    let deadline = Instant::now() + PATIENCE;
    let take_own = || current::with_scheduler(|it| dump::take(it.tasks.table(), with_backtraces));
    let mut parts = Vec::from_iter(own.map(|number| (number, take_own())));
    for (number, request) in requests {
        parts.push((number, request.wait_for_answer(deadline)));
    }
    parts.sort_by_key(|&(number, _)| number);

    let mut whole = Dump { schedulers: seats.len(), ..Dump::of(Vec::new()) };
    for (number, part) in parts {
        match part {
            None => whole.silent.push(number),
            Some(Dump { mut tasks, .. }) => {
                tasks.iter_mut().for_each(|task| task.scheduler = number);
                whole.tasks.append(&mut tasks);
            }
        }
    }
    whole
}
