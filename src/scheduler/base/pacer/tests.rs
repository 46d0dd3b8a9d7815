use super::*;

/// Gives single turns that each take `ticks_per_turn`, and counts them up to the next poll.
fn turns_until_poll(pacer: &Pacer, ticks_per_turn: u64) -> u64 {
    let start = pacer.last_poll.get();
    let after = |turns: u64| move || start.wrapping_add(turns * ticks_per_turn);
    (1..).find(|&turns| pacer.is_reading_due(1) && pacer.is_poll_due(turns, after(turns))).unwrap()
}

#[test]
fn short_turns_go_by_time_and_long_ones_by_count() {
    let pacer = Pacer { ticks_per_poll: 1000, ..Pacer::new(false) };
    assert_eq!([1, 10, 1_000_000].map(|ticks| turns_until_poll(&pacer, ticks)), [1000, 100, 4]);
}

#[test]
fn a_yield_is_followed_by_a_reading() {
    let pacer = Pacer::new(false);
    pacer.note_yield();
    assert_eq!(turns_until_poll(&pacer, 1 << 40), 1);
}

#[test]
fn a_poll_is_put_off_until_the_woken_have_run_even_if_one_yields() {
    let pacer = Pacer::new(false);
    pacer.put_off_poll(16, 0);
    assert_eq!(turns_until_poll(&pacer, 1 << 40), 16);
    pacer.put_off_poll(17, 0);
    pacer.note_yield();
    assert_eq!(turns_until_poll(&pacer, 1 << 40), 17);
}

#[test]
fn ticks_that_jump_back_bring_a_poll_at_once() {
    let pacer = Pacer::new(false);
    assert!([1 << 40, 1 << 30].into_iter().all(|now| pacer.is_poll_due(4, || now)));
}

#[test]
fn without_time_every_round_has_a_poll_and_none_is_long() {
    let pacer = Pacer::new(true);
    assert_eq!([0, 0].map(|ticks| turns_until_poll(&pacer, ticks)), [1, 1]);
    assert_eq!([3, 1000].map(|ready| pacer.round_length(ready)), [3, 16]);
}
