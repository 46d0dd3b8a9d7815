use super::*;

#[test]
fn pauses_grow_from_the_shortest_and_stay_at_the_longest() {
    let mut back_off = BackOff::default();
    let pauses = [(); 30].map(|()| back_off.next_pause());
    assert!(pauses.is_sorted());
    assert_eq!([pauses[0], pauses[20], pauses[29]], [SHORTEST, LONGEST, LONGEST]);
}
