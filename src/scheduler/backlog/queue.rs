//! The tasks in a backlog, and the schedulers that are idle meanwhile.
//!
//! A new task *notifies* an idle scheduler, which must then take a task before it does anything else. As it does, it
//! notifies the next if tasks are left. So while there is a task and any scheduler is idle, one is on its way.
//!
//! A task that has started never moves, so tasks that last must be spread as they start. A scheduler therefore *gives way*
//! to a notified one that has fewer tasks. Otherwise it would take a whole burst while the other was waking.
//!
//! A task is accepted under the same lock under which the queue is closed. So each is either refused or taken.
//!
//! A queue that *drains* accepts only what its own schedulers' tasks send. It closes when it is empty and every scheduler
//! has *finished*: it has said that only daemons remain there, and has taken no task since.

use std::collections::VecDeque;

use crate::steps;
use crate::sys::sync::atomic::Ordering::{Acquire, Release};
use crate::sys::sync::atomic::{AtomicBool, AtomicUsize};
use crate::sys::sync::{Mutex, lock};

pub(super) struct WorkQueue<T> {
    state: Mutex<State<T>>,
    /// These two are written under the lock, and read without.
    len: AtomicUsize,
    is_draining: Apart<AtomicBool>,
}

/// Gives a value cache lines of its own, away from those that every push writes. It is for the benchmark row `cores-spawn-1k`.
#[derive(Default)]
#[repr(align(128))]
struct Apart<T>(T);

struct State<T> {
    queued: VecDeque<T>,
    /// The idle schedulers that have not been notified, in the order in which they became idle.
    idle: Vec<Load>,
    /// The schedulers that have been notified, and have yet to answer.
    notified: Vec<Load>,
    finished: Vec<usize>,
    is_closed: bool,
}

/// A scheduler's number, and how many tasks it has.
#[derive(Clone, Copy)]
pub(super) struct Load {
    pub number: usize,
    pub tasks: usize,
}

impl<T> State<T> {
    fn gives_way(&self, load: Load) -> bool {
        self.notified.iter().any(|notified| notified.tasks + 1 < load.tasks)
    }

    /// Notifies the scheduler with the fewest tasks. Among equals it notifies the last to have become idle, whose caches are warm.
    fn notify_if_needed(&mut self) -> ToWake {
        if self.queued.len() <= self.notified.len() {
            return ToWake::Nobody;
        }
        let best = self.idle.iter().enumerate().rev().min_by_key(|(_, it)| it.tasks);
        let Some((place, &load)) = best.filter(|&(_, &it)| !self.gives_way(it)) else {
            return ToWake::Nobody;
        };
        self.notified.push(self.idle.remove(place));
        ToWake::One(load.number)
    }

    /// Returns whether the scheduler has been notified.
    fn end_idle(&mut self, number: usize) -> bool {
        let notified = self.notified.len();
        self.notified.retain(|it| it.number != number);
        self.idle.retain(|it| it.number != number);
        self.notified.len() < notified
    }
}

/// Which schedulers the caller must now wake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub(super) enum ToWake {
    Nobody,
    One(usize),
    All,
}

/// Which tasks a scheduler will take if it has not been notified.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wanted {
    None,
    /// Only the tasks that no other scheduler has been notified for.
    Unclaimed,
    Any,
}

impl<T> WorkQueue<T> {
    pub fn new() -> WorkQueue<T> {
        let state = State {
            queued: VecDeque::new(),
            idle: Vec::new(),
            notified: Vec::new(),
            finished: Vec::new(),
            is_closed: false,
        };
        let (len, is_draining) = Default::default();
        WorkQueue { state: Mutex::new(state), len, is_draining }
    }

    pub fn len(&self) -> usize {
        self.len.load(Acquire)
    }

    /// A queue that is closed counts as draining too.
    pub fn is_draining(&self) -> bool {
        self.is_draining.0.load(Acquire)
    }

    pub fn push(&self, task: T, is_from_inside: bool) -> Result<ToWake, T> {
        let mut state = lock(&self.state);
        if state.is_closed || self.is_draining() && !is_from_inside {
            return Err(task);
        }
        state.queued.push_back(task);
        self.len.store(state.queued.len(), Release);
        Ok(state.notify_if_needed())
    }

    /// False if there is a task for `load`. Otherwise its next [`WorkQueue::take`] must say that it was idle.
    pub fn begin_idle(&self, load: Load) -> bool {
        let mut state = lock(&self.state);
        let may_idle = state.queued.is_empty() || state.gives_way(load);
        if may_idle {
            state.idle.push(load);
        }
        may_idle
    }

    /// The oldest task. With the last one of a queue that drains, the others must be told that they can finish.
    pub fn take(&self, load: Load, was_idle: bool, wanted: Wanted) -> Option<(T, ToWake)> {
        if !was_idle && (wanted == Wanted::None || self.len() == 0) {
            return None;
        }
        let mut state = lock(&self.state);
        let is_wanted = match wanted {
            _ if was_idle && state.end_idle(load.number) => true,
            _ if state.gives_way(load) => false,
            Wanted::None => false,
            Wanted::Unclaimed => state.queued.len() > state.notified.len(),
            Wanted::Any => true,
        };
        let task = state.queued.pop_front_if(|_| is_wanted)?;
        steps::halve_if_sparse(&mut state.queued);
        self.len.store(state.queued.len(), Release);
        state.finished.retain(|&number| number != load.number);
        let is_last = state.queued.is_empty() && self.is_draining();
        Some((task, if is_last { ToWake::All } else { state.notify_if_needed() }))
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
        if !state.queued.is_empty() || state.finished.contains(&number) {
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

    fn load(number: usize, tasks: usize) -> Load {
        Load { number, tasks }
    }

    #[test]
    fn each_task_notifies_the_idle_scheduler_with_the_fewest_tasks() {
        let queue = WorkQueue::new();
        assert!([load(0, 3), load(1, 2), load(2, 2)].into_iter().all(|it| queue.begin_idle(it)));
        let calls = [(); 4].map(|()| queue.push((), false).unwrap());
        assert_eq!(calls, [ToWake::One(2), ToWake::One(1), ToWake::One(0), ToWake::Nobody]);
    }

    #[test]
    fn a_busy_scheduler_leaves_a_task_to_the_one_that_was_notified() {
        let (queue, busy, idle) = (WorkQueue::new(), load(0, 1), load(1, 0));
        let take = || queue.take(busy, false, Wanted::Unclaimed).map(|(task, _)| task);
        assert!(queue.begin_idle(idle));
        assert_eq!((queue.push(1, false), take()), (Ok(ToWake::One(1)), None));
        assert_eq!((queue.push(2, false), take()), (Ok(ToWake::Nobody), Some(1)));
        assert!(!queue.begin_idle(busy));
        assert_eq!(queue.take(idle, true, Wanted::None), Some((2, ToWake::Nobody)));
    }

    #[test]
    fn one_with_more_tasks_gives_way_until_the_notified_one_has_answered() {
        let (queue, full, empty) = (WorkQueue::new(), load(0, 9), load(1, 0));
        assert!(queue.begin_idle(empty));
        assert_eq!(
            [1, 2].map(|task| queue.push(task, false)),
            [Ok(ToWake::One(1)), Ok(ToWake::Nobody)]
        );
        assert!(queue.take(full, false, Wanted::Any).is_none() && queue.begin_idle(full));
        assert_eq!(queue.push(3, false), Ok(ToWake::Nobody));
        assert_eq!(queue.take(empty, true, Wanted::Any), Some((1, ToWake::One(0))));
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
    struct Runtime(WorkQueue<u8>, [Notify; 2], AtomicBool);

    impl Runtime {
        fn wake(&self, whom: ToWake) {
            let is_meant = |&number: &usize| [ToWake::One(number), ToWake::All].contains(&whom);
            (0..2).filter(is_meant).for_each(|number| self.1[number].notify());
        }

        /// An idle dispatcher, up to its first task. `None` if the queue has ended.
        fn next_task(&self, number: usize) -> Option<u8> {
            // The second has more tasks, and so gives way.
            let (load, mut was_idle) = (Load { number, tasks: 9 * number }, false);
            loop {
                let taken = self.0.take(load, std::mem::take(&mut was_idle), Wanted::Any);
                if let Some((task, whom)) = taken {
                    self.wake(whom);
                    return Some(task);
                } else if self.0.is_draining() && self.0.finish(number, 2) {
                    self.2.store(true, Release);
                    self.wake(ToWake::All);
                } else if self.2.load(Acquire) {
                    return None;
                } else if self.0.begin_idle(load) {
                    self.1[number].wait();
                    was_idle = true;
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
            test(Arc::new(Runtime(WorkQueue::new(), Default::default(), false.into())))
        });
    }

    /// Each scheduler stops at its first task, as if that never paused.
    #[test]
    fn no_task_waits_behind_a_long_turn_while_another_scheduler_is_idle() {
        model(|runtime| {
            let schedulers = [(0, runtime.clone()), (1, runtime.clone())]
                .map(|(number, runtime)| spawn(move || runtime.next_task(number)));
            (1..=2).for_each(|task| runtime.wake(runtime.0.push(task, false).unwrap()));
            assert_eq!(schedulers.map(|it| it.join().unwrap().unwrap()).iter().sum::<u8>(), 3);
        });
    }

    #[test]
    fn a_task_that_races_a_shutdown_is_run_or_refused_and_every_scheduler_ends() {
        model(|runtime| {
            let schedulers = [(0, runtime.clone()), (1, runtime.clone())].map(|(number, it)| {
                // The task sends one more, which must not be refused.
                spawn(move || {
                    let send =
                        |&task: &u8| _ = (task == 1).then(|| it.wake(it.0.push(2, true).unwrap()));
                    std::iter::from_fn(|| it.next_task(number)).inspect(send).count()
                })
            });
            let theirs = runtime.clone();
            let sender =
                spawn(move || theirs.0.push(1, false).map(|whom| theirs.wake(whom)).is_ok());
            runtime.0.drain();
            runtime.wake(ToWake::All);
            let started = schedulers.map(|it| it.join().unwrap()).iter().sum::<usize>();
            assert_eq!(started, 2 * usize::from(sender.join().unwrap()));
        });
    }

    #[test]
    fn a_plain_run_never_ends_on_a_task_that_it_has_accepted() {
        model(|runtime| {
            let theirs = runtime.clone();
            let sender = spawn(move || theirs.0.push(1, false).is_ok());
            assert_eq!(runtime.0.finish(0, 1), !sender.join().unwrap());
        });
    }
}
