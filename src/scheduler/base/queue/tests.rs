use std::collections::VecDeque;

use super::*;

#[test]
fn it_keeps_the_order_of_a_plain_list_whoever_comes_and_goes() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut queue, mut line, mut keys) = (Queue::new(), VecDeque::new(), Vec::new());
    for value in 0..20_000 {
        match random.u8(..8) {
            0..2 => keys.push((queue.push(value), line.push_back(value), value)),
            2 => keys.push((queue.push_front(value), line.push_front(value), value)),
            3 => assert_eq!(queue.serve().copied(), line.pop_front()),
            _ if keys.is_empty() => {}
            _ => {
                let (key, (), value) = keys.swap_remove(random.usize(..keys.len()));
                assert_eq!(queue.remove(key), value);
                line.retain(|&other| other != value);
            }
        }
        assert!(queue.iter().eq(&line) && queue.first() == line.front_mut());
        assert_eq!(queue.has_only_served(), line.is_empty() && !keys.is_empty());
    }
}

#[test]
fn a_served_entry_keeps_what_it_was_handed_and_those_passed_over_leave_the_line() {
    let mut queue = Queue::new();
    let keys = [1, 2, 3].map(|value| queue.push(value));
    *queue.serve_until(|value| *value == 2).unwrap() = 20;
    assert!(queue.iter().eq([&3]));
    assert_eq!(keys.map(|key| queue.remove(key)), [1, 20, 3]);
    assert_eq!(queue.pop(), None);
}

#[test]
fn room_is_reused_and_that_of_a_crowd_is_freed() {
    let mut queue = Queue::new();
    for (crowd, room) in [(10, 10), (10, 10), (10_000, 0)] {
        (0..crowd).for_each(|value| _ = queue.push(value));
        assert!(std::iter::from_fn(|| queue.pop()).eq(0..crowd));
        assert_eq!(queue.entries.len(), room);
    }
}
