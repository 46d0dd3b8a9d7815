use std::time::Duration;

use super::*;

#[test]
fn a_line_has_only_its_latest_time_and_lines_come_due_in_order() {
    let (mut retries, start) = (Retries::default(), Instant::now());
    let at = |seconds| start + Duration::from_secs(seconds);
    for (line, seconds) in [('a', 1), ('b', 3), ('c', 2), ('a', 4)] {
        retries.set(line, at(seconds));
    }
    let due = String::from_iter(std::iter::from_fn(|| retries.pop_due(Some(at(3)))));
    assert_eq!((&*due, retries.next(), retries.has('b')), ("cb", Some(at(4)), false));
    assert_eq!((retries.pop_due(None), retries.is_empty()), (Some('a'), true));
}
