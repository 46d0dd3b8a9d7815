//! What the schedulers of one backlog share with each other and with those who send to it.

use std::iter;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Acquire;
use std::sync::{Arc, Mutex};

use super::queue::{ToWake, WorkQueue};
use super::remote::{RemoteScheduler, dump_all};
use crate::scheduler::debug::{Dump, Stats};
use crate::scheduler::task::{Mail, SentTask};
use crate::sys::fork::Generation;
use crate::sys::lock;

pub(super) struct Backlog {
    pub queue: WorkQueue<SentTask>,
    pub schedulers: Box<[RemoteScheduler]>,
    /// A runtime's schedulers go on without tasks. A plain run ends with its last one, and closes the queue.
    pub is_runtime: bool,
    /// How many senders there are. Only a plain run counts them.
    pub senders: AtomicUsize,
    /// The runtimes that its tasks have started for their own use. Its dumps and counters cover them too.
    pub nested: Mutex<Vec<Arc<Backlog>>>,
    pub made_in: Generation,
}

impl Backlog {
    pub fn new(schedulers: usize, is_runtime: bool) -> Arc<Backlog> {
        Arc::new(Backlog {
            queue: WorkQueue::new(),
            schedulers: (0..schedulers).map(|_| RemoteScheduler::default()).collect(),
            is_runtime,
            senders: AtomicUsize::new(0),
            nested: Mutex::default(),
            made_in: Generation::current(),
        })
    }

    pub fn has_senders(&self) -> bool {
        self.is_runtime || self.senders.load(Acquire) > 0
    }

    /// This backlog and those that are nested in it, however deep. A forked child has none.
    fn with_nested(self: &Arc<Self>) -> Vec<Arc<Backlog>> {
        if !self.made_in.is_current() {
            return Vec::new();
        }
        let nested = lock(&self.nested).clone();
        iter::once(self.clone()).chain(nested.iter().flat_map(Backlog::with_nested)).collect()
    }

    /// The sum of what the schedulers have last published. It does not wait for them.
    pub fn stats(self: &Arc<Self>) -> Stats {
        self.with_nested().iter().fold(Stats::NONE, |sum, backlog| {
            let sum = Stats { queued: sum.queued + backlog.queue.len(), ..sum };
            backlog.schedulers.iter().map(RemoteScheduler::stats).fold(sum, Stats::plus)
        })
    }

    /// The tasks of all the schedulers. It waits for the others to answer.
    #[track_caller]
    pub fn dump(self: &Arc<Self>, with_backtraces: bool) -> Dump {
        let backlogs = self.with_nested();
        let dump = dump_all(backlogs.iter().flat_map(|it| &it.schedulers), with_backtraces);
        Dump { queued: backlogs.iter().map(|it| it.queue.len()).sum(), ..dump }
    }

    pub fn shut_down(&self) {
        self.queue.close();
        self.schedulers.iter().for_each(|scheduler| scheduler.post(Mail::ShutDown));
    }

    pub fn wake(&self, whom: ToWake) {
        match whom {
            ToWake::Nobody => {}
            ToWake::One(number) => self.schedulers[number].post(Mail::Look),
            ToWake::All => self.schedulers.iter().for_each(|scheduler| scheduler.post(Mail::Look)),
        }
    }
}
