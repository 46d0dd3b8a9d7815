//! The jobs in a backlog, and the schedulers that rest meanwhile.
//!
//! A job *calls* a scheduler that rests, which must then take a job before it does anything else. As it does, it calls
//! the next if jobs are left. So while there is a job and any scheduler rests, one is on its way.
//!
//! A started task never moves, so tasks that last must be spread as they start. A scheduler therefore *gives way* to
//! a called one that has fewer tasks, or it would take a whole burst while the other was waking.
//!
//! A job is accepted under the same lock under which the queue is closed. So each is either refused or taken.
//!
//! A queue that *drains* takes jobs only from its own schedulers' tasks. It closes when it is empty and every scheduler
//! has *finished*: it has said that only daemons remain there, and has taken no job since.

use std::collections::VecDeque;

use crate::steps;
use crate::sys::sync::atomic::Ordering::{Acquire, Release};
use crate::sys::sync::atomic::{AtomicBool, AtomicUsize};
use crate::sys::sync::{Mutex, lock};

pub(super) struct JobQueue<J> {
    state: Mutex<State<J>>,
    /// These two are written under the lock, and read without.
    len: AtomicUsize,
    is_draining: Apart<AtomicBool>,
}

/// Keeps what every task's end reads out of the cache lines that every job writes.
#[derive(Default)]
#[repr(align(128))]
struct Apart<T>(T);

struct State<J> {
    jobs: VecDeque<J>,
    /// Those that have not been called, in the order in which they came to rest.
    resting: Vec<Taker>,
    /// Those that have been called, and have yet to answer.
    called: Vec<Taker>,
    finished: Vec<usize>,
    is_closed: bool,
}

/// A scheduler, as the queue sees it.
#[derive(Clone, Copy)]
pub(super) struct Taker {
    pub number: usize,
    pub tasks: usize,
}

impl<J> State<J> {
    fn gives_way(&self, taker: Taker) -> bool {
        self.called.iter().any(|called| called.tasks + 1 < taker.tasks)
    }

    /// Calls the scheduler with the fewest tasks. Among equals it calls the last to have rested, whose caches are warm.
    fn call_if_needed(&mut self) -> Rouse {
        if self.jobs.len() <= self.called.len() {
            return Rouse::Nobody;
        }
        let best = self.resting.iter().enumerate().rev().min_by_key(|(_, it)| it.tasks);
        let Some((place, &taker)) = best.filter(|&(_, &it)| !self.gives_way(it)) else {
            return Rouse::Nobody;
        };
        self.called.push(self.resting.remove(place));
        Rouse::One(taker.number)
    }

    /// Returns whether the scheduler has been called.
    fn end_rest(&mut self, number: usize) -> bool {
        let called = self.called.len();
        self.called.retain(|it| it.number != number);
        self.resting.retain(|it| it.number != number);
        self.called.len() < called
    }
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
        let state = State {
            jobs: VecDeque::new(),
            resting: Vec::new(),
            called: Vec::new(),
            finished: Vec::new(),
            is_closed: false,
        };
        let (len, is_draining) = Default::default();
        JobQueue { state: Mutex::new(state), len, is_draining }
    }

    pub fn len(&self) -> usize {
        self.len.load(Acquire)
    }

    /// It stays so once it is closed.
    pub fn is_draining(&self) -> bool {
        self.is_draining.0.load(Acquire)
    }

    pub fn push(&self, job: J, is_from_inside: bool) -> Result<Rouse, J> {
        let mut state = lock(&self.state);
        if state.is_closed || self.is_draining() && !is_from_inside {
            return Err(job);
        }
        state.jobs.push_back(job);
        self.len.store(state.jobs.len(), Release);
        Ok(state.call_if_needed())
    }

    /// False if there is a job for `taker`. Otherwise its next [`JobQueue::take`] must say that it has rested.
    pub fn begin_rest(&self, taker: Taker) -> bool {
        let mut state = lock(&self.state);
        let may_rest = state.jobs.is_empty() || state.gives_way(taker);
        if may_rest {
            state.resting.push(taker);
        }
        may_rest
    }

    /// The oldest job. With the last one of a queue that drains, the others must be told that they can finish.
    pub fn take(&self, taker: Taker, has_rested: bool, appetite: Appetite) -> Option<(J, Rouse)> {
        if !has_rested && (appetite == Appetite::None || self.len() == 0) {
            return None;
        }
        let mut state = lock(&self.state);
        let is_wanted = match appetite {
            _ if has_rested && state.end_rest(taker.number) => true,
            _ if state.gives_way(taker) => false,
            Appetite::None => false,
            Appetite::Unclaimed => state.jobs.len() > state.called.len(),
            Appetite::Any => true,
        };
        let job = state.jobs.pop_front_if(|_| is_wanted)?;
        steps::halve_if_sparse(&mut state.jobs);
        self.len.store(state.jobs.len(), Release);
        state.finished.retain(|&number| number != taker.number);
        let is_last = state.jobs.is_empty() && self.is_draining();
        Some((job, if is_last { Rouse::All } else { state.call_if_needed() }))
    }

    pub fn drain(&self) {
        let _state = lock(&self.state);
        self.is_draining.0.store(true, Release);
    }

    pub fn close(&self) {
        lock(&self.state).is_closed = true;
        self.drain();
    }

    /// Says that only daemons remain on one of so many `schedulers`. If that was the last, the queue closes, and
    /// the caller must end them all.
    pub fn finish(&self, number: usize, schedulers: usize) -> bool {
        let mut state = lock(&self.state);
        if !state.jobs.is_empty() || state.finished.contains(&number) {
            return false;
        }
        state.finished.push(number);
        let is_last = state.finished.len() == schedulers;
        state.is_closed |= is_last;
        is_last
    }
}

#[cfg(all(test, not(turnwise_loom)))]
mod tests {
    use super::*;

    fn taker(number: usize, tasks: usize) -> Taker {
        Taker { number, tasks }
    }

    #[test]
    fn each_job_calls_the_resting_scheduler_with_the_fewest_tasks() {
        let queue = JobQueue::new();
        assert!([taker(0, 3), taker(1, 2), taker(2, 2)].into_iter().all(|it| queue.begin_rest(it)));
        let calls = [(); 4].map(|()| queue.push((), false).unwrap());
        assert_eq!(calls, [Rouse::One(2), Rouse::One(1), Rouse::One(0), Rouse::Nobody]);
    }

    #[test]
    fn a_busy_scheduler_leaves_a_job_to_the_one_that_was_called() {
        let (queue, busy, idle) = (JobQueue::new(), taker(0, 1), taker(1, 0));
        let take = || queue.take(busy, false, Appetite::Unclaimed).map(|(job, _)| job);
        assert!(queue.begin_rest(idle));
        assert_eq!((queue.push(1, false), take()), (Ok(Rouse::One(1)), None));
        assert_eq!((queue.push(2, false), take()), (Ok(Rouse::Nobody), Some(1)));
        assert!(!queue.begin_rest(busy));
        assert_eq!(queue.take(idle, true, Appetite::None), Some((2, Rouse::Nobody)));
    }

    #[test]
    fn one_with_more_tasks_gives_way_until_the_called_one_has_answered() {
        let (queue, full, empty) = (JobQueue::new(), taker(0, 9), taker(1, 0));
        assert!(queue.begin_rest(empty));
        assert_eq!(
            [1, 2].map(|job| queue.push(job, false)),
            [Ok(Rouse::One(1)), Ok(Rouse::Nobody)]
        );
        assert!(queue.take(full, false, Appetite::Any).is_none() && queue.begin_rest(full));
        assert_eq!(queue.push(3, false), Ok(Rouse::Nobody));
        assert_eq!(queue.take(empty, true, Appetite::Any), Some((1, Rouse::One(0))));
    }
}

#[cfg(all(test, turnwise_loom))]
mod models {
    use std::sync::Arc;

    use loom::sync::Notify;
    use loom::thread::spawn;

    use super::*;

    /// Two schedulers' queue. A `Notify` stands for an inbox: it keeps a wake-up that comes early. The flag stands for
    /// the mail that ends them.
    struct Runtime(JobQueue<u8>, [Notify; 2], AtomicBool);

    impl Runtime {
        fn rouse(&self, whom: Rouse) {
            let is_meant = |&number: &usize| [Rouse::One(number), Rouse::All].contains(&whom);
            (0..2).filter(is_meant).for_each(|number| self.1[number].notify());
        }

        /// An idle dispatcher, up to its first job. `None` if the queue has ended.
        fn next_job(&self, number: usize) -> Option<u8> {
            // The second has more tasks, and so gives way.
            let (taker, mut has_rested) = (Taker { number, tasks: 9 * number }, false);
            loop {
                let taken = self.0.take(taker, std::mem::take(&mut has_rested), Appetite::Any);
                if let Some((job, whom)) = taken {
                    self.rouse(whom);
                    return Some(job);
                } else if self.0.is_draining() && self.0.finish(number, 2) {
                    self.2.store(true, Release);
                    self.rouse(Rouse::All);
                } else if self.2.load(Acquire) {
                    return None;
                } else if self.0.begin_rest(taker) {
                    self.1[number].wait();
                    has_rested = true;
                } else {
                    loom::thread::yield_now();
                }
            }
        }
    }

    fn model(test: fn(Arc<Runtime>)) {
        let mut builder = loom::model::Builder::new();
        builder.preemption_bound = Some(2);
        builder.check(move || {
            test(Arc::new(Runtime(JobQueue::new(), Default::default(), false.into())))
        });
    }

    /// Each scheduler stops at its first job, as if that never paused.
    #[test]
    fn no_job_waits_behind_a_long_turn_while_another_scheduler_rests() {
        model(|runtime| {
            let schedulers = [(0, runtime.clone()), (1, runtime.clone())]
                .map(|(number, runtime)| spawn(move || runtime.next_job(number)));
            (1..=2).for_each(|job| runtime.rouse(runtime.0.push(job, false).unwrap()));
            assert_eq!(schedulers.map(|it| it.join().unwrap().unwrap()).iter().sum::<u8>(), 3);
        });
    }

    #[test]
    fn a_job_that_races_a_shutdown_is_run_or_refused_and_every_scheduler_ends() {
        model(|runtime| {
            let schedulers = [(0, runtime.clone()), (1, runtime.clone())].map(|(number, it)| {
                // The job sends one more, which must not be refused.
                spawn(move || {
                    let send =
                        |&job: &u8| _ = (job == 1).then(|| it.rouse(it.0.push(2, true).unwrap()));
                    std::iter::from_fn(|| it.next_job(number)).inspect(send).count()
                })
            });
            let theirs = runtime.clone();
            let sender =
                spawn(move || theirs.0.push(1, false).map(|whom| theirs.rouse(whom)).is_ok());
            runtime.0.drain();
            runtime.rouse(Rouse::All);
            let started = schedulers.map(|it| it.join().unwrap()).iter().sum::<usize>();
            assert_eq!(started, 2 * usize::from(sender.join().unwrap()));
        });
    }

    #[test]
    fn a_plain_run_never_ends_on_a_job_that_it_has_accepted() {
        model(|runtime| {
            let theirs = runtime.clone();
            let sender = spawn(move || theirs.0.push(1, false).is_ok());
            assert_eq!(runtime.0.finish(0, 1), !sender.join().unwrap());
        });
    }
}
