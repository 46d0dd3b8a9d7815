//! Work that any thread can send to a run, or to all the schedulers of a runtime.
//!
//! A *job* is a task that has not started. It has no stack and belongs to no scheduler, so it waits in a backlog that
//! they share. A scheduler takes one only to give it its first turn at once. So no job waits behind a long turn.

pub(super) mod intake;
mod queue;
mod seat;

use std::iter;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::{Arc, Mutex};

use super::debug::Stats;
use super::debug::snapshot::Dump;
use super::driver::inbox::Mail;
use super::task::Site;
use super::{Phase, current};
use crate::sys::fork::Generation;
use crate::sys::lock;
use queue::{JobQueue, Rouse};
pub(super) use seat::DumpRequest;
use seat::Seat;

/// It is shared, so that one allocation can serve both the task and its handle.
pub(crate) type Body = Arc<dyn Work>;

pub(crate) trait Work: Send + Sync {
    /// All that the task does. It is called once. It must drop the task's locals, and a panic that it lets out aborts.
    fn run(self: Arc<Self>);
}

pub(crate) struct Job {
    pub body: Body,
    pub site: Site,
}

pub(super) struct Backlog {
    queue: JobQueue<Job>,
    /// One for each scheduler.
    seats: Box<[Seat]>,
    /// A runtime's schedulers go on without tasks. A plain run ends with its last one, and closes the queue.
    is_runtime: bool,
    /// How many [`JobSender`]s there are. Only a plain run counts them.
    senders: AtomicUsize,
    /// The runtimes that its tasks have started for their own use. Its dumps and counters cover them too.
    guests: Mutex<Vec<Arc<Backlog>>>,
    made_in: Generation,
}

impl Backlog {
    fn new(schedulers: usize, is_runtime: bool) -> Arc<Backlog> {
        Arc::new(Backlog {
            queue: JobQueue::new(),
            seats: (0..schedulers).map(|_| Seat::default()).collect(),
            is_runtime,
            senders: AtomicUsize::new(0),
            guests: Mutex::default(),
            made_in: Generation::current(),
        })
    }

    fn has_senders(&self) -> bool {
        self.is_runtime || self.senders.load(Acquire) > 0
    }

    fn own_seat(&self) -> Option<usize> {
        current::with_scheduler(|scheduler| scheduler.intake.seat_in(self))?
    }

    /// This backlog, its guests and theirs. A forked child has none.
    fn with_guests(self: &Arc<Self>) -> Vec<Arc<Backlog>> {
        if !self.made_in.is_current() {
            return Vec::new();
        }
        let guests = lock(&self.guests).clone();
        iter::once(self.clone()).chain(guests.iter().flat_map(Backlog::with_guests)).collect()
    }

    /// The sum for all the schedulers. It does not wait for them.
    pub fn stats(self: &Arc<Self>) -> Stats {
        current::with_scheduler(intake::publish_stats);
        self.with_guests().iter().fold(Stats::NONE, |sum, backlog| {
            let sum = Stats { queued: sum.queued + backlog.queue.len(), ..sum };
            backlog.seats.iter().map(Seat::stats).fold(sum, Stats::plus)
        })
    }

    /// The tasks of all the schedulers. It waits for the others to answer.
    #[track_caller]
    pub fn dump(self: &Arc<Self>, with_backtraces: bool) -> Dump {
        let backlogs = self.with_guests();
        let dump = seat::dump_all(backlogs.iter().flat_map(|it| &it.seats), with_backtraces);
        Dump { queued: backlogs.iter().map(|it| it.queue.len()).sum(), ..dump }
    }

    fn shut_down(&self) {
        self.queue.close();
        self.seats.iter().for_each(|seat| seat.post(Mail::ShutDown));
    }

    fn rouse(&self, whom: Rouse) {
        match whom {
            Rouse::Nobody => {}
            Rouse::One(number) => self.seats[number].post(Mail::Look),
            Rouse::All => self.seats.iter().for_each(|seat| seat.post(Mail::Look)),
        }
    }
}

/// The way into a backlog, for any thread.
pub(crate) struct JobSender(Arc<Backlog>);

impl JobSender {
    fn new(backlog: Arc<Backlog>) -> JobSender {
        if !backlog.is_runtime {
            backlog.senders.fetch_add(1, Relaxed);
        }
        JobSender(backlog)
    }

    /// A new backlog. Each of its schedulers must [take its seat](JobSender::take_seat).
    pub fn for_runtime(schedulers: usize) -> JobSender {
        JobSender::new(Backlog::new(schedulers, true))
    }

    /// Makes the current scheduler, which is new, the one with this number.
    pub fn take_seat(&self, number: usize) {
        current::with_scheduler(|scheduler| _ = intake::join(scheduler, self.0.clone(), number));
    }

    /// To the current scheduler's backlog, which is made now if it has none. `None` outside a run.
    pub fn current() -> Option<JobSender> {
        current::with_scheduler(|scheduler| {
            let backlog = scheduler.intake.backlog().unwrap_or_else(|| {
                let backlog = Backlog::new(1, false);
                if scheduler.phase.get() != Phase::Running {
                    backlog.queue.close();
                }
                intake::join(scheduler, backlog, 0)
            });
            JobSender::new(backlog.clone())
        })
    }

    /// The number of the current scheduler, if it is one of this backlog's.
    pub fn own_seat(&self) -> Option<usize> {
        self.0.own_seat()
    }

    /// Whether this is a forked child, which has none of the schedulers.
    pub fn is_inherited(&self) -> bool {
        !self.0.made_in.is_current()
    }

    /// A job that is accepted is sure to run.
    pub fn send(&self, job: Job) -> Result<(), Job> {
        if self.is_inherited() {
            return Err(job);
        }
        self.0.queue.push(job, self.own_seat().is_some()).map(|whom| self.0.rouse(whom))
    }

    /// Takes jobs only from its own tasks. The schedulers end once none is left, and only daemons remain on all of them.
    pub fn drain(&self) {
        self.0.queue.drain();
        self.0.rouse(Rouse::All);
    }

    /// Closes it, and cancels every task, present and future.
    pub fn shut_down(&self) {
        self.0.shut_down();
    }

    /// Makes the current scheduler's dumps and counters cover this runtime, for as long as the result lives.
    pub fn be_guest(&self) -> Option<Visit> {
        let host = JobSender::current()?.0.clone();
        lock(&host.guests).push(self.0.clone());
        Some(Visit { host, guest: self.0.clone() })
    }

    pub fn stats(&self) -> Stats {
        self.0.stats()
    }

    #[track_caller]
    pub fn dump(&self, with_backtraces: bool) -> Dump {
        self.0.dump(with_backtraces)
    }
}

pub(crate) struct Visit {
    host: Arc<Backlog>,
    guest: Arc<Backlog>,
}

impl Drop for Visit {
    fn drop(&mut self) {
        lock(&self.host.guests).retain(|guest| !Arc::ptr_eq(guest, &self.guest));
    }
}

/// The current scheduler's, if it has one.
pub(super) fn current() -> Option<Arc<Backlog>> {
    current::with_scheduler(|scheduler| scheduler.intake.backlog().cloned())?
}

impl Clone for JobSender {
    fn clone(&self) -> JobSender {
        JobSender::new(self.0.clone())
    }
}

impl Drop for JobSender {
    /// With the last one gone, the run may find itself deadlocked.
    fn drop(&mut self) {
        if !self.0.is_runtime && self.0.senders.fetch_sub(1, AcqRel) == 1 && !self.is_inherited() {
            self.0.rouse(Rouse::All);
        }
    }
}
