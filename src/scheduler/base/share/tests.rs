use super::*;

/// Of each thousand parts of the time, how many go to the background.
fn share_with(other_turn: u32, background_turn: u32) -> u64 {
    let (share, mut others, mut background) = (Share::default(), 0, 0);
    for _ in 0..1_000_000 {
        share.earn(1, other_turn);
        others += u64::from(other_turn);
        while share.is_due() {
            share.spend(background_turn);
            background += u64::from(background_turn);
        }
    }
    1000 * background / (others + background)
}

#[test]
fn it_is_a_sixteenth_of_the_time_whoever_has_the_longer_turns() {
    assert_eq!([share_with(10, 10), share_with(1, 100), share_with(100, 1)], [62; 3]);
}

#[test]
fn a_turn_that_nobody_waited_for_leaves_no_debt_and_a_lapse_no_credit() {
    let share = Share::default();
    share.spend(u32::MAX);
    share.earn(15, 1);
    assert!(share.is_due());
    share.earn(1, u32::MAX);
    share.lapse();
    share.earn(15, 0);
    assert!(!share.is_due());
}
