//! The jobs in a backlog, and the schedulers that rest meanwhile.
//!
//! A scheduler may rest only while there is no job. A new job *calls* one that rests, which must then take a job
//! before it does anything else. So while any scheduler rests, there is a called one for each job.
//!
//! A job is accepted under the same lock under which the queue is closed. So each is either refused or taken.

use std::collections::VecDeque;

use crate::steps;
use crate::sys::sync::atomic::Ordering::{Acquire, Release};
use crate::sys::sync::atomic::{AtomicBool, AtomicUsize};
use crate::sys::sync::{Mutex, lock};

/// It has cache lines of its own, as all its threads write to it.
#[repr(align(128))]
pub(super) struct JobQueue<J> {
    state: Mutex<State<J>>,
    /// These two are written under the lock, and read without.
    len: AtomicUsize,
    is_closed: AtomicBool,
}

struct State<J> {
    jobs: VecDeque<J>,
    /// Those that have not been called, in the order in which they came to rest.
    resting: Vec<Resting>,
    /// How many have been called, and have yet to answer.
    called: usize,
}

struct Resting {
    scheduler: usize,
    tasks: usize,
}

/// Which schedulers the caller must now wake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub(super) enum Rouse {
    Nobody,
    One(usize),
    All,
}

/// Which jobs a scheduler will take if it has not been called.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Appetite {
    None,
    /// Those that no other has been called for.
    Unclaimed,
    Any,
}

impl<J> JobQueue<J> {
    pub fn new() -> JobQueue<J> {
        let state = State { jobs: VecDeque::new(), resting: Vec::new(), called: 0 };
        let (len, is_closed) = Default::default();
        JobQueue { state: Mutex::new(state), len, is_closed }
    }

    pub fn len(&self) -> usize {
        self.len.load(Acquire)
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Acquire)
    }

    /// Calls the scheduler with the fewest tasks, so that lasting ones spread evenly. Among equals it calls the last
    /// to have rested, whose caches are warm.
    pub fn push(&self, job: J) -> Result<Rouse, J> {
        let state = &mut *lock(&self.state);
        if self.is_closed() {
            return Err(job);
        }
        state.jobs.push_back(job);
        self.len.store(state.jobs.len(), Release);
        if state.jobs.len() <= state.called {
            return Ok(Rouse::Nobody);
        }
        let resting = state.resting.iter().enumerate().rev();
        let Some((place, _)) = resting.min_by_key(|(_, it)| it.tasks) else {
            return Ok(Rouse::Nobody);
        };
        state.called += 1;
        Ok(Rouse::One(state.resting.remove(place).scheduler))
    }

    /// False if there is a job. Otherwise the scheduler must pass its number to the next [`JobQueue::take`].
    pub fn begin_rest(&self, scheduler: usize, tasks: usize) -> bool {
        let mut state = lock(&self.state);
        let may_rest = state.jobs.is_empty();
        if may_rest {
            state.resting.push(Resting { scheduler, tasks });
        }
        may_rest
    }

    /// The oldest job. With the last one of a closed queue, the others must be told that they can end.
    pub fn take(&self, has_rested: Option<usize>, mut appetite: Appetite) -> Option<(J, Rouse)> {
        if has_rested.is_none() && (appetite == Appetite::None || self.len() == 0) {
            return None;
        }
        let state = &mut *lock(&self.state);
        if let Some(scheduler) = has_rested {
            match state.resting.iter().rposition(|it| it.scheduler == scheduler) {
                Some(place) => drop(state.resting.remove(place)),
                None => (state.called, appetite) = (state.called - 1, Appetite::Any),
            }
        }
        let job = match appetite {
            Appetite::None => None,
            Appetite::Unclaimed if state.jobs.len() <= state.called => None,
            Appetite::Unclaimed | Appetite::Any => state.jobs.pop_front(),
        }?;
        steps::halve_if_sparse(&mut state.jobs);
        self.len.store(state.jobs.len(), Release);
        let is_last = state.jobs.is_empty() && self.is_closed();
        Some((job, if is_last { Rouse::All } else { Rouse::Nobody }))
    }

    pub fn close(&self) {
        let _state = lock(&self.state);
        self.is_closed.store(true, Release);
    }

    /// Returns whether it was empty.
    pub fn close_if_empty(&self) -> bool {
        let state = lock(&self.state);
        if state.jobs.is_empty() {
            self.is_closed.store(true, Release);
        }
        state.jobs.is_empty()
    }
}

#[cfg(all(test, not(turnwise_loom)))]
mod tests {
    use super::*;

    #[test]
    fn each_job_calls_the_resting_scheduler_with_the_fewest_tasks() {
        let queue = JobQueue::new();
        assert!([5, 2, 2].into_iter().enumerate().all(|(it, tasks)| queue.begin_rest(it, tasks)));
        let calls = [(); 4].map(|()| queue.push(()).unwrap());
        assert_eq!(calls, [Rouse::One(2), Rouse::One(1), Rouse::One(0), Rouse::Nobody]);
    }

    #[test]
    fn a_busy_scheduler_leaves_a_job_to_the_one_that_was_called() {
        let queue = JobQueue::new();
        let take = |has_rested, appetite| queue.take(has_rested, appetite).map(|(job, _)| job);
        assert!(queue.begin_rest(0, 0));
        assert_eq!((queue.push(1), take(None, Appetite::Unclaimed)), (Ok(Rouse::One(0)), None));
        assert_eq!((queue.push(2), take(None, Appetite::Unclaimed)), (Ok(Rouse::Nobody), Some(1)));
        assert!(!queue.begin_rest(1, 0));
        assert_eq!(take(Some(0), Appetite::None), Some(2));
    }
}

#[cfg(all(test, turnwise_loom))]
mod models {
    use std::sync::Arc;

    use loom::sync::Notify;
    use loom::thread::spawn;

    use super::*;

    /// Two schedulers' queue. A `Notify` stands for an inbox: it keeps a wake-up that comes early.
    struct Runtime(JobQueue<u8>, [Notify; 2]);

    impl Runtime {
        fn rouse(&self, whom: Rouse) {
            let is_meant = |&number: &usize| [Rouse::One(number), Rouse::All].contains(&whom);
            (0..2).filter(is_meant).for_each(|number| self.1[number].notify());
        }

        /// An idle dispatcher, up to its first job. `None` if the queue has ended.
        fn next_job(&self, number: usize) -> Option<u8> {
            let mut has_rested = None;
            loop {
                if let Some((job, whom)) = self.0.take(has_rested.take(), Appetite::Any) {
                    self.rouse(whom);
                    return Some(job);
                } else if self.0.is_closed() && self.0.close_if_empty() {
                    return None;
                } else if self.0.begin_rest(number, 0) {
                    self.1[number].wait();
                    has_rested = Some(number);
                } else {
                    loom::thread::yield_now();
                }
            }
        }
    }

    fn model(test: fn(Arc<Runtime>)) {
        let mut builder = loom::model::Builder::new();
        builder.preemption_bound = Some(2);
        builder.check(move || test(Arc::new(Runtime(JobQueue::new(), Default::default()))));
    }

    /// Each scheduler stops at its first job, as if that never paused.
    #[test]
    fn no_job_waits_behind_a_long_turn_while_another_scheduler_rests() {
        model(|runtime| {
            let schedulers = [(0, runtime.clone()), (1, runtime.clone())]
                .map(|(number, runtime)| spawn(move || runtime.next_job(number)));
            (1..=2).for_each(|job| runtime.rouse(runtime.0.push(job).unwrap()));
            assert_eq!(schedulers.map(|it| it.join().unwrap().unwrap()).iter().sum::<u8>(), 3);
        });
    }

    #[test]
    fn a_job_that_races_a_shutdown_is_run_or_refused_and_every_scheduler_ends() {
        model(|runtime| {
            let schedulers = [(0, runtime.clone()), (1, runtime.clone())].map(|(number, it)| {
                spawn(move || std::iter::from_fn(|| it.next_job(number)).count())
            });
            let theirs = runtime.clone();
            let sender = spawn(move || theirs.0.push(1).map(|whom| theirs.rouse(whom)).is_ok());
            runtime.0.close();
            runtime.rouse(Rouse::All);
            let started = schedulers.map(|it| it.join().unwrap()).iter().sum::<usize>();
            assert_eq!(started, usize::from(sender.join().unwrap()));
        });
    }

    #[test]
    fn a_plain_run_never_ends_on_a_job_that_it_has_accepted() {
        model(|runtime| {
            let theirs = runtime.clone();
            let sender = spawn(move || theirs.0.push(1).is_ok());
            assert_eq!(runtime.0.close_if_empty(), !sender.join().unwrap());
        });
    }
}
