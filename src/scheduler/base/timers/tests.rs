use std::collections::BTreeSet;

use super::*;

const MICROSECOND: Duration = Duration::from_micros(1);

#[test]
fn they_fire_by_time_and_then_in_order_of_setting_whichever_are_removed() {
    let (mut random, start) = (fastrand::Rng::with_seed(1), Instant::now());
    let (timers, mut expected, mut keys) = (Timers::default(), BTreeSet::new(), Vec::new());
    for number in 0..50_000 {
        let at = start + random.u32(..50) * MICROSECOND;
        match random.u8(..8) {
            0..4 => {
                keys.push((timers.set(at, number), (at, number)));
                expected.insert((at, number));
            }
            // Many of these keys are stale, and their places are in use again.
            4..6 if !keys.is_empty() => {
                let (key, timer) = keys.swap_remove(random.usize(..keys.len()));
                timers.remove(key);
                expected.remove(&timer);
            }
            _ => {
                let due = expected.first().copied().filter(|first| first.0 <= at);
                assert_eq!(timers.pop_due(at), due.map(|due| expected.take(&due).unwrap().1));
            }
        }
        if number % 1000 == 0 {
            timers.0.borrow_mut().shrink_places();
        }
        assert_eq!(timers.len(), expected.len());
    }
    assert_eq!(timers.next(), expected.first().map(|first| first.0));
}

#[test]
fn only_a_crowd_delays_the_wake_up() {
    let (timers, start) = (Timers::default(), Instant::now());
    for (offset, delay) in [(0, 0), (0, 0), (5000, 0), (10, 0), (20, 0), (30, 1000)] {
        timers.set(start + offset * MICROSECOND, ());
        assert_eq!(timers.next_wake_up(start), Some(start + delay * MICROSECOND));
    }
}

#[test]
fn timers_that_are_far_off_stay_unsorted_and_cost_at_most_one_early_wake_up() {
    let (timers, start) = (Timers::default(), Instant::now());
    let at = |seconds| start + Duration::from_secs(seconds);
    let keys = [30, 50, 40].map(|seconds| timers.set(at(seconds), seconds));
    timers.remove(keys[0]);
    assert_eq!((timers.next_wake_up(start), timers.pop_due(at(29))), (Some(at(30)), None));
    assert_eq!(timers.0.borrow().sorted, 0);
    assert_eq!((timers.pop_due(at(30)), timers.next_wake_up(at(30))), (None, Some(at(40))));
    timers.set(at(45), 45);
    assert!(std::iter::from_fn(|| timers.pop_due(at(60))).eq([40, 45, 50]));
}

#[test]
fn the_room_of_a_crowd_is_freed_and_the_last_timer_still_fires() {
    let (timers, now) = (Timers::default(), Instant::now());
    let keys = Vec::from_iter((0..100_000).map(|number| timers.set(now, number)));
    keys[..99_999].iter().for_each(|&key| timers.remove(key));
    while timers.shrink_some() == Progress::More {}
    assert!(timers.0.borrow().entries.capacity() < 1000);
    assert_eq!(timers.pop_due(now), Some(99_999));
    while timers.shrink_some() == Progress::More {}
    assert!(timers.0.borrow().places.capacity() < 1000);
}
