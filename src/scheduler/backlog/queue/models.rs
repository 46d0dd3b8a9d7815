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
    builder
        .check(move || test(Arc::new(Runtime(WorkQueue::new(), Default::default(), false.into()))));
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
        let sender = spawn(move || theirs.0.push(1, false).map(|whom| theirs.wake(whom)).is_ok());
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
