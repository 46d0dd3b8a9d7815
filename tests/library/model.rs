//! Random operations on channels and locks, compared after each step with a model made of queues.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;
use turnwise::sync::{Mutex, RwLock, Semaphore};
use turnwise::{channel, scope};

use crate::support::*;

const SEEDS: u64 = 100;
const STEPS: usize = 40;

/// What each operation, known by its step, has come to: a value, or `None` if it was cancelled.
type Outcomes = BTreeMap<usize, Option<usize>>;

#[derive(Default)]
struct ChannelModel {
    capacity: usize,
    /// The buffer, then the waiting senders. Each sends its own step.
    values: VecDeque<usize>,
    receivers: VecDeque<usize>,
    outcomes: Outcomes,
}

impl ChannelModel {
    fn settle(&mut self) {
        while !self.values.is_empty() && !self.receivers.is_empty() {
            let value = self.values.pop_front();
            self.outcomes
                .extend([(value.unwrap(), value), (self.receivers.pop_front().unwrap(), value)]);
        }
        self.outcomes
            .extend(self.values.iter().take(self.capacity).map(|&step| (step, Some(step))));
    }

    fn cancel(&mut self, step: usize) {
        if !self.outcomes.contains_key(&step) {
            self.values.retain(|&other| other != step);
            self.receivers.retain(|&other| other != step);
            self.outcomes.insert(step, None);
        }
    }
}

macro_rules! channel_test {
    ($name:ident, $make:path) => {
        #[test]
        fn $name() {
            for seed in 0..SEEDS {
                let mut random = Rng::with_seed(seed);
                let mut model = ChannelModel { capacity: random.usize(0..4), ..Default::default() };
                let ((sender, receiver), real) =
                    &($make(model.capacity), RefCell::new(Outcomes::new()));
                on_real_time(|| {
                    scope(|scope| {
                        let mut tasks = Vec::new();
                        for step in 0..STEPS {
                            let sends = random.bool();
                            if sends { &mut model.values } else { &mut model.receivers }
                                .push_back(step);
                            tasks.push(scope.spawn(move || {
                                let outcome = if sends {
                                    sender.send(step).ok().map(|()| step)
                                } else {
                                    receiver.recv().ok()
                                };
                                real.borrow_mut().insert(step, outcome);
                            }));
                            settle();
                            model.settle();
                            let victim = random.usize(step.saturating_sub(4)..step + 8);
                            if let Some(task) = tasks.get(victim) {
                                task.cancel();
                                settle();
                                model.cancel(victim);
                            }
                            assert_eq!(*real.borrow(), model.outcomes, "seed {seed}, step {step}");
                        }
                        scope.cancel();
                    });
                    Ok(())
                });
            }
        }
    };
}

channel_test!(a_local_channel_matches_the_model, channel::bounded);
channel_test!(a_shared_channel_matches_the_model, channel::shared::bounded);

/// Every lock is a line of requests for weights. The longest prefix that fits holds it.
fn lock_matches_the_model<'a>(
    capacity: usize,
    weights: &[usize],
    acquire: impl Fn(usize) -> Option<Box<dyn std::fmt::Debug + 'a>>,
) {
    for seed in 0..SEEDS {
        let (mut random, holders) = (Rng::with_seed(seed), &RefCell::new(Vec::new()));
        let acquire = &acquire;
        on_real_time(|| {
            scope(|scope| {
                let mut line = Vec::new();
                for step in 0..STEPS {
                    if line.is_empty() || random.u8(..5) < 3 {
                        let weight = *random.choice(weights).unwrap();
                        let hold = move || {
                            let Some(_guard) = acquire(weight) else { return };
                            holders.borrow_mut().push(step);
                            assert_cancelled(turnwise::sleep(HOUR));
                            holders.borrow_mut().retain(|&holder| holder != step);
                        };
                        line.push((step, weight, scope.spawn(hold)));
                    } else {
                        line.remove(random.usize(..line.len())).2.cancel();
                    }
                    settle();
                    let fitting = line.iter().scan(0, |used, (step, weight, _)| {
                        *used += weight;
                        (*used <= capacity).then_some(*step)
                    });
                    assert_eq!(
                        *holders.borrow(),
                        Vec::from_iter(fitting),
                        "seed {seed}, step {step}"
                    );
                }
                scope.cancel();
            });
            Ok(())
        });
    }
}

#[test]
fn a_mutex_matches_the_model() {
    let lock = Mutex::new(());
    lock_matches_the_model(1, &[1], |_| Some(Box::new(lock.lock().ok()?)));
}

#[test]
fn a_rwlock_matches_the_model() {
    let lock = RwLock::new(());
    lock_matches_the_model(STEPS, &[1, 1, STEPS], |weight| match weight {
        1 => Some(Box::new(lock.read().ok()?)),
        _ => Some(Box::new(lock.write().ok()?)),
    });
}

#[test]
fn a_semaphore_matches_the_model() {
    let semaphore = Semaphore::new(5);
    lock_matches_the_model(5, &[1, 2, 3, 5], |count| {
        Some(Box::new(semaphore.acquire_many(count).ok()?))
    });
}
