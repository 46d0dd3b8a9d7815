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
