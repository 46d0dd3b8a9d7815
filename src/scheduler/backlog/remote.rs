//! What other threads know of one of a backlog's schedulers: its inbox, its counters and, on request, its tasks.

use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use crate::scheduler::cancel::Region;
use crate::scheduler::debug::{Dump, SchedulerDump, Stats, TaskDump, dump_table};
use crate::scheduler::task::{Inbox, Mail, with_owner_of, with_tasks};
use crate::scheduler::time::ClockHold;
use crate::scheduler::wait::{FlagSet, WakeFlag, wait_within};
use crate::sys::lock;

/// A dump is wanted most when something is stuck, so it does without a scheduler that has not answered for this long.
const PATIENCE: Duration = Duration::from_secs(1);

/// It has cache lines of its own, as its scheduler writes to it all the time. That is for the benchmark row `cores-spawn-1k`.
#[repr(align(128))]
pub(super) struct RemoteScheduler {
    inbox: OnceLock<Arc<Inbox>>,
    /// The name of its thread.
    thread: OnceLock<Arc<str>>,
    stats: Mutex<Stats>,
    /// `None` before the scheduler has started, and after it has ended.
    dump_requests: Mutex<Option<Vec<Arc<DumpRequest>>>>,
}

impl Default for RemoteScheduler {
    fn default() -> RemoteScheduler {
        RemoteScheduler {
            inbox: OnceLock::new(),
            thread: OnceLock::new(),
            stats: Mutex::new(Stats::NONE),
            dump_requests: Mutex::new(None),
        }
    }
}

impl RemoteScheduler {
    /// The scheduler calls this as it starts.
    pub fn attach(&self, inbox: &Arc<Inbox>) {
        self.inbox.get_or_init(|| inbox.clone());
        if let Some(name) = thread::current().name() {
            self.thread.get_or_init(|| name.into());
        }
        *lock(&self.dump_requests) = Some(Vec::new());
    }

    /// The scheduler calls this as it ends.
    pub fn detach(&self) {
        let requests = lock(&self.dump_requests).take();
        requests.into_iter().flatten().for_each(DumpRequest::answer);
    }

    /// The scheduler calls this when it gets [`Mail::Dump`].
    pub fn answer_dump_requests(&self) {
        let requests = lock(&self.dump_requests).as_mut().map(std::mem::take);
        requests.into_iter().flatten().for_each(DumpRequest::answer);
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
        if with_owner_of(self.inbox.get()?, |_| request.clone().answer()).is_none() {
            lock(&self.dump_requests).as_mut()?.push(request.clone());
            self.post(Mail::Dump);
        }
        Some(request)
    }
}

#[derive(Default)]
struct DumpRequest {
    with_backtraces: bool,
    /// Backtraces can take far longer than [`PATIENCE`].
    has_begun: WakeFlag,
    is_done: WakeFlag,
    dump: Mutex<Option<Dump>>,
}

impl DumpRequest {
    fn answer(self: Arc<Self>) {
        // After a long turn, those who asked may have given up.
        if Arc::strong_count(&self) > 1 {
            self.has_begun.set();
            *lock(&self.dump) = with_tasks(|tasks| dump_table(tasks.table(), self.with_backtraces));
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
pub(super) fn dump_all<'a>(
    remotes: impl Iterator<Item = &'a RemoteScheduler>,
    with_backtraces: bool,
) -> Dump {
    let asked =
        Vec::from_iter(remotes.map(|remote| (remote, remote.ask_for_dump(with_backtraces))));
    let deadline = Instant::now() + PATIENCE;
    let mut whole = Dump { tasks: Vec::new(), schedulers: Vec::new(), queued: 0 };
    for (scheduler, (remote, request)) in asked.into_iter().enumerate() {
        let part = match request {
            Some(request) => request.wait_for_answer(deadline).map(|dump| dump.tasks),
            None => Some(Vec::new()),
        };
        let thread = remote.thread.get().cloned();
        whole.schedulers.push(SchedulerDump { thread, is_silent: part.is_none() });
        whole.tasks.extend(part.into_iter().flatten().map(|task| TaskDump { scheduler, ..task }));
    }
    whole
}
