//! Doing as many jobs at once as the limits allow, each in a task of plain blocking code.

use std::collections::{HashMap, VecDeque};
use std::mem::ManuallyDrop;
use std::num::NonZeroUsize;
use std::{io, vec};

use turnwise::sync::Mutex;
use turnwise::{scope, task};

use crate::list::{Link, host_and_port};
use crate::progress::Progress;

pub trait Queued {
    fn link(&self) -> &Link;
}

impl Queued for &Link {
    fn link(&self) -> &Link {
        self
    }
}

/// Each job that is under way has a task, which then takes the next. So its connection is used again at once. The tasks
/// borrow from the caller, and have all ended when this returns. It fails if that was before the last job.
pub fn run_all<J: Queued>(
    jobs: Vec<J>,
    width: usize,
    per_host: Option<NonZeroUsize>,
    progress: &Progress,
    work: impl Fn(&J),
) -> io::Result<()> {
    let width = width.min(jobs.len());
    // Unlike a `RefCell`, this lock fails after Ctrl-C, and now and then lets other tasks run. The queue is never freed,
    // since a million hosts would hold up the exit.
    let queue = ManuallyDrop::new(Mutex::new(Queue::new(jobs, per_host)));
    let take_jobs = || {
        while let Some(job) = { queue.lock()?.next() } {
            work(&job);
            queue.lock()?.release(&job);
        }
        io::Result::Ok(())
    };
    scope(|scope| {
        task::Builder::new().daemon(true).spawn_scoped(scope, || progress.animate())?;
        let workers = (0..width).map(|_| task::Builder::new().spawn_scoped(scope, take_jobs));
        workers.collect::<io::Result<Vec<_>>>()?.into_iter().try_for_each(|worker| worker.join()?)
    })
}

/// Jobs in input order, except that those of a busy host step aside.
struct Queue<J> {
    unseen: vec::IntoIter<J>,
    per_host: Option<NonZeroUsize>,
    hosts: HashMap<String, Host<J>>,
    /// Jobs that have inherited a place on their host.
    released: VecDeque<J>,
}

struct Host<J> {
    running: usize,
    held: VecDeque<J>,
}

impl<J: Queued> Queue<J> {
    fn new(jobs: Vec<J>, per_host: Option<NonZeroUsize>) -> Queue<J> {
        let (hosts, released) = Default::default();
        Queue { unseen: jobs.into_iter(), per_host, hosts, released }
    }

    fn next(&mut self) -> Option<J> {
        let Some(most) = self.per_host else { return self.unseen.next() };
        self.released.pop_front().or_else(|| {
            loop {
                let job = self.unseen.next()?;
                let host = self
                    .hosts
                    .entry(host_and_port(&job.link().url))
                    .or_insert_with(|| Host { running: 0, held: VecDeque::new() });
                if host.running < most.get() {
                    host.running += 1;
                    return Some(job);
                }
                host.held.push_back(job);
            }
        })
    }

    fn release(&mut self, job: &J) {
        if self.per_host.is_some()
            && let Some(host) = self.hosts.get_mut(&host_and_port(&job.link().url))
        {
            match host.held.pop_front() {
                Some(next) => self.released.push_back(next),
                None => host.running -= 1,
            }
        }
    }
}
