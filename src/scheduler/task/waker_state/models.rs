use loom::thread;

use super::*;

#[test]
fn of_two_wakers_one_ends_the_wait_unless_it_never_began() {
    loom::model(|| {
        let flag = Arc::new(WakerFlag::default());
        let wakers = [flag.clone(), flag.clone()].map(|flag| thread::spawn(move || flag.set()));
        let is_waiting = flag.begin_wait(7);
        let ended = Vec::from_iter(wakers.into_iter().filter_map(|it| it.join().unwrap()));
        assert_eq!(ended, Vec::from_iter(is_waiting.then_some(7)));
        assert!(flag.take() && !flag.take());
    });
}

#[test]
fn a_wake_up_that_races_with_the_end_of_a_wait_is_kept_and_shows_what_came_before_it() {
    loom::model(|| {
        let shared = Arc::new((WakerFlag::default(), AtomicU64::new(0)));
        let (theirs, (flag, message)) = (shared.clone(), &*shared);
        assert!(flag.begin_wait(7));
        let waker = thread::spawn(move || (theirs.1.store(1, Relaxed), theirs.0.set()).1);
        flag.end_wait();
        let is_waiting = flag.begin_wait(8);
        assert!(is_waiting || flag.take() && message.load(Relaxed) == 1);
        assert_eq!(waker.join().unwrap() == Some(8), is_waiting);
    });
}
