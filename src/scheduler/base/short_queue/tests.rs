use std::collections::VecDeque;

use super::*;

#[test]
fn it_keeps_the_order_of_a_plain_list_as_it_fills_and_empties() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut queue, mut line, mut tickets) = (ShortQueue::new(), VecDeque::new(), Vec::new());
    for value in 0..20_000 {
        match random.u8(..9) {
            0..2 => {
                tickets.push((queue.push(value), value));
                line.push_back(value);
            }
            2 => {
                line.insert(usize::from(queue.is_inline_in_line), value);
                tickets.push((queue.push_front(value), value));
            }
            3 => assert_eq!(queue.serve().copied(), line.pop_front()),
            _ if tickets.is_empty() => assert!(queue.is_vacant()),
            _ => {
                let (ticket, value) = tickets.swap_remove(random.usize(..tickets.len()));
                assert_eq!(queue.remove(ticket), value);
                line.retain(|&other| other != value);
            }
        }
        assert_eq!(queue.first(), line.front_mut());
        assert_eq!(queue.is_empty(), line.is_empty());
        assert_eq!(queue.has_only_served(), line.is_empty() && !tickets.is_empty());
    }
}
