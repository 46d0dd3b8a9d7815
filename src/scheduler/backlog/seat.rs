//! What other threads know of one of a backlog's schedulers: its inbox, its counters and, on request, its tasks.

use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use crate::scheduler::cancel::Region;
use crate::scheduler::debug::snapshot::{Dump, SchedulerDump, TaskDump};
use crate::scheduler::debug::{Stats, dump};
use crate::scheduler::driver::inbox::{Inbox, Mail};
use crate::scheduler::time::ClockHold;
use crate::scheduler::wait::{FlagSet, WakeFlag, wait_within};
use crate::scheduler::{Scheduler, current};
use crate::sys::lock;

/// A dump is wanted most when something is stuck, so it does without a scheduler that has not answered for this long.
const PATIENCE: Duration = Duration::from_secs(1);

/// It has cache lines of its own, as its scheduler writes to it all the time.
#[repr(align(128))]
pub(super) struct Seat {
    inbox: OnceLock<Arc<Inbox>>,
    /// The name of its thread.
    thread: OnceLock<Arc<str>>,
    stats: Mutex<Stats>,
    /// Whether a request for a dump will be read. The scheduler reads its mail once more after it has cleared this.
    is_taken: Mutex<bool>,
}

impl Default for Seat {
    fn default() -> Seat {
        Seat {
            inbox: OnceLock::new(),
            thread: OnceLock::new(),
            stats: Mutex::new(Stats::NONE),
            is_taken: Mutex::new(false),
        }
    }
}

impl Seat {
    pub fn take(&self, inbox: &Arc<Inbox>) {
        self.inbox.get_or_init(|| inbox.clone());
        thread::current().name().inspect(|&name| _ = self.thread.set(name.into()));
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
        let request = Arc::new(DumpRequest { with_backtraces, ..DumpRequest::default() });
        let answer = |scheduler: &Scheduler| request.clone().answer(scheduler);
        if current::with_owner_of(self.inbox.get()?, answer).is_none() {
            lock(&self.is_taken).then(|| self.post(Mail::Dump(request.clone())))?;
        }
        Some(request)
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
        // The caller's own scheduler has answered already, and a wait could still switch tasks.
        if !self.is_done.is_set() {
            let (_shield, _hold) = (Region::shield(), ClockHold::new());
            let left = deadline.saturating_duration_since(Instant::now());
            wait_within(&mut FlagSet::new(&self.has_begun, LABEL), Some(left)).ok()?;
            wait_within(&mut FlagSet::new(&self.is_done, LABEL), None).ok()?;
        }
        lock(&self.dump).take()
    }
}

#[track_caller]
pub(super) fn dump_all<'a>(seats: impl Iterator<Item = &'a Seat>, with_backtraces: bool) -> Dump {
    let asked = Vec::from_iter(seats.map(|seat| (seat, seat.ask_for_dump(with_backtraces))));
    let deadline = Instant::now() + PATIENCE;
    let mut whole = Dump { tasks: Vec::new(), schedulers: Vec::new(), queued: 0 };
    for (scheduler, (seat, request)) in asked.into_iter().enumerate() {
        let part = match request {
            Some(request) => request.wait_for_answer(deadline).map(|dump| dump.tasks),
            None => Some(Vec::new()),
        };
        let thread = seat.thread.get().cloned();
        whole.schedulers.push(SchedulerDump { thread, is_silent: part.is_none() });
        whole.tasks.extend(part.into_iter().flatten().map(|task| TaskDump { scheduler, ..task }));
    }
    whole
}
