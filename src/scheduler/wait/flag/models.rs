use std::sync::Arc;

use loom::sync::atomic::AtomicU8;
use loom::sync::atomic::Ordering::Relaxed;
use loom::thread::spawn;

use super::*;

#[test]
fn every_waiter_wakes_and_sees_what_came_first_while_another_gives_up() {
    loom::model(|| {
        let shared = Arc::new((WakeFlag::default(), AtomicU8::new(0)));
        let (setter, quitter) = (shared.clone(), shared.clone());
        spawn(move || (setter.1.store(7, Relaxed), setter.0.set()));
        spawn(move || {
            let ([sleeper], mut place) = (Sleeper::arms_of_a_parked_task(), None);
            quitter.0.enlist(Waiter::Sleeper(sleeper), &mut place);
            quitter.0.delist(&mut place);
        });
        let mut event = FlagSet::new(&shared.0, "");
        event.block_thread(None);
        assert_eq!((event.attempt(), shared.1.load(Relaxed)), (Some(()), 7));
    });
}
