use std::cell::Cell;

use turnwise::testing::explore;
use turnwise::{Builder, run, scope, spawn, task, yield_now};

use crate::support::*;

/// The second task checks a turn later than the first, so in plain order it sees the withdrawal.
fn check_then_act() {
    let balance = Cell::new(100);
    let withdraw = |delay| {
        (0..delay).for_each(|_| yield_now().unwrap());
        if balance.get() >= 100 {
            yield_now().unwrap();
            balance.update(|balance| balance - 100);
        }
    };
    scope(|scope| drop([scope.spawn(|| withdraw(0)), scope.spawn(|| withdraw(2))]));
    assert!(balance.get() >= 0, "overdrawn");
}

#[test]
fn explore_finds_a_race_that_plain_order_misses_and_the_seed_replays_it() {
    let mut child = child_running(|| explore([], check_then_act));
    run(check_then_act);
    let message = panic_of(|| explore(0..1000, check_then_act));
    assert_has(&message, "overdrawn");
    let seed = message.split("TURNWISE_SEED=").nth(1).unwrap().lines().next().unwrap();
    let replay = child.env("TURNWISE_SEED", seed).output().unwrap();
    assert_has(String::from_utf8_lossy(&replay.stderr), &message);
}

#[test]
fn a_seed_gives_its_own_order_every_time() {
    let order = |seed| {
        let trace = &Trace::default();
        check(Builder::new().seed(seed), || {
            scope(|scope| (0..12).for_each(|number| drop(scope.spawn(move || trace.note(number)))));
            Ok(())
        });
        trace.text()
    };
    assert!(order(1) == order(1) && order(1) != order(2));
}

#[test]
fn explore_reports_a_deadlock_with_its_seed() {
    let lock = turnwise::sync::Mutex::new(());
    let message = panic_of(|| explore([7], || drop([lock.lock(), lock.lock()])));
    assert_has(&message, "seed 7");
    assert_has(&message, "waits for a mutex");
}

#[test]
fn exploring_fails_on_a_panic_that_nobody_took() {
    let detached = || drop(task::Builder::new().name("checker").spawn(|| assert_eq!(1 + 1, 3)));
    let message = panic_of(|| explore(5..8, detached));
    for part in ["seed 5", "\"checker\"", "assertion"] {
        assert_has(&message, part);
    }
    let only_waited_for = || spawn(|| panic!("unseen")).wait().unwrap();
    assert_has(panic_of(|| explore([0], only_waited_for)), "unseen");

    explore(0..3, || {
        assert!(spawn(|| panic!("joined")).join().is_err());
        panic_of(|| scope(|scope| drop([(); 2].map(|()| scope.spawn(|| panic!("resumed"))))));
    });
}

#[test]
fn seeds_make_each_call_of_a_turn_the_one_that_switches() {
    let mut places = std::collections::BTreeSet::new();
    explore(0..300, || {
        let (calls, (sender, _receiver)) = (Cell::new(0), turnwise::channel::unbounded());
        scope(|scope| {
            scope.spawn(|| (1..=8).try_for_each(|call| sender.send(()).map(|()| calls.set(call))));
            scope.spawn(|| places.insert(calls.get()));
        });
    });
    assert!(places.into_iter().eq(0..=8));
}

#[test]
fn a_future_that_is_ready_beats_the_default_arm_under_every_seed() {
    explore(0..200, || {
        let latch = turnwise::sync::shared::Latch::new();
        latch.set();
        for _ in 0..10 {
            let mut set = std::pin::pin!(latch.clone());
            assert!(turnwise::select! { future(&mut set) => true, default => false }.unwrap());
        }
    });
}
