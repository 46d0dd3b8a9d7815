use std::panic::Location;
use std::sync::Arc;

use loom::thread;

use super::*;

fn open_gated(wait: &WaitState, gate: &Gate, number: u64) -> Token {
    let token = wait.open(number, Slot::new(0), "", Location::caller());
    assert!(wait.require_gate(gate));
    token
}

#[test]
fn of_two_threads_and_a_cancellation_exactly_one_ends_the_wait() {
    loom::model(|| {
        let (wait, gate) = (WaitState::new(Location::caller()), Arc::new(Gate::default()));
        let token = open_gated(&wait, &gate, 1);
        let rivals = [0, 1].map(|arm| {
            let gate = gate.clone();
            thread::spawn(move || token.because(Reason::arm(arm)).pass(&gate))
        });
        let cancel = token.because(Reason::CANCELLED);
        let cancelled = (wait.end(cancel) || wait.end_gated(cancel, &gate)).then_some(cancel);
        let passed = Vec::from_iter(rivals.into_iter().filter_map(|it| it.join().unwrap()));
        assert!(passed.iter().all(|&token| wait.end_gated(token, &gate)));
        let winners = Vec::from_iter(passed.iter().chain(&cancelled).map(|token| token.reason()));
        assert_eq!((winners, wait.number()), (vec![wait.reason()], None));
    });
}

#[test]
fn a_thread_that_is_late_for_one_wait_cannot_end_the_next() {
    loom::model(|| {
        let (wait, gate) = (WaitState::new(Location::caller()), Arc::new(Gate::default()));
        let (first, shared) = (open_gated(&wait, &gate, 1), gate.clone());
        let late = thread::spawn(move || first.pass(&shared).is_some());
        let second = wait.end_gated(first, &gate).then(|| open_gated(&wait, &gate, 2));
        assert_eq!(late.join().unwrap(), second.is_none());
        assert!(second.is_none_or(|token| wait.end_gated(token, &gate)));
    });
}
