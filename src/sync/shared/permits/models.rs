use std::sync::Arc;

use loom::cell::UnsafeCell;
use loom::thread::spawn;

use super::*;

#[test]
fn threads_take_turns_and_each_sees_what_the_last_one_wrote() {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(|| {
        #[allow(clippy::arc_with_non_send_sync, reason = "loom checks the cell")]
        let shared = Arc::new((Permits::new(1), UnsafeCell::new(())));
        let take_turn = |shared: Arc<(Permits, UnsafeCell<()>)>| {
            let (permits, key) = (&shared.0, Key::default());
            let mut event = Acquiring { permits, count: 1, label: "", key };
            assert!(event.attempt().or_else(|| event.block_thread(None)).is_some());
            shared.1.with_mut(|_| ());
            permits.release(1);
        };
        let others = [shared.clone(), shared.clone()].map(|it| spawn(move || take_turn(it)));
        take_turn(shared.clone());
        others.into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!(shared.0.free(), 1);
    });
}

#[test]
fn a_permit_that_races_a_cancellation_goes_to_that_waiter_or_to_the_next() {
    loom::model(|| {
        let permits = Arc::new(Permits::new(0));
        let ([first, mut canceller], [second, mailbox]) =
            (Sleeper::arms_of_a_parked_task(), Sleeper::arms_of_a_parked_task());
        let keys = [first, second].map(|sleeper| permits.enlist(sleeper, 1));
        let theirs = permits.clone();
        let releaser = spawn(move || theirs.release(1));
        let is_cancelled = canceller.reserve();
        assert_eq!(permits.delist(keys[0]), !is_cancelled);
        releaser.join().unwrap();
        assert_eq!(permits.delist(keys[1]), is_cancelled);
        assert_eq!((permits.free(), mailbox.count_mail()), (0, usize::from(is_cancelled)));
    });
}
