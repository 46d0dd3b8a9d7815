use std::io;

use turnwise::sync::{Condvar, Mutex, RwLock, Semaphore};
use turnwise::{scope, sleep, time, yield_now};

use crate::support::*;

#[test]
fn a_lock_held_over_a_sleep_goes_to_each_waiter_in_order() {
    on_virtual_time(|| {
        let (order, start) = (&Mutex::new(Vec::new()), time::now());
        scope(|scope| {
            for number in 0..3 {
                scope.spawn(move || {
                    for _ in 0..2 {
                        let mut order = order.lock().unwrap();
                        sleep(SECOND).map(|()| order.push(number)).unwrap();
                    }
                });
            }
        });
        assert_eq!((&**order.lock()?, time::now() - start), (&[0, 1, 2, 0, 1, 2][..], 6 * SECOND));
        Ok(())
    });
}

#[test]
fn a_panic_does_not_poison() {
    on_real_time(|| {
        let lock = Mutex::new(1);
        panic_of(|| lock.lock().map(|_guard| panic!("while locked")));
        assert_eq!(*lock.lock()?, 1);
        Ok(())
    });
}

#[test]
fn readers_share_and_do_not_overtake_a_waiting_writer() {
    on_virtual_time(|| {
        let (lock, trace, start) = (&RwLock::new(()), &Trace::default(), time::now());
        scope(|scope| {
            for name in ["r1", "r2", "w", "r3", "r4"] {
                scope.spawn(move || {
                    let _guards = if name == "w" {
                        (None, Some(lock.write()?))
                    } else {
                        (Some(lock.read()?), None)
                    };
                    trace.note(format!("{name}@{}", (time::now() - start).as_secs()));
                    sleep(SECOND)
                });
            }
        });
        assert_eq!(trace.text(), "r1@0 r2@0 w@1 r3@2 r4@2");
        Ok(())
    });
}

#[test]
fn a_cancelled_waiter_at_the_front_lets_those_behind_it_in() {
    on_virtual_time(|| {
        let semaphore = Semaphore::new(2);
        scope(|scope| {
            let greedy = scope.spawn(|| semaphore.acquire_many(3).map(drop));
            let modest = scope.spawn(|| semaphore.acquire().map(drop));
            settle();
            assert!(!modest.is_finished() && semaphore.try_acquire().is_none());
            greedy.cancel();
            modest.join()?
        })?;
        assert_eq!(semaphore.available_permits(), 2);
        Ok(())
    });
}

#[test]
fn a_condvar_wakes_one_in_order_or_all() {
    on_virtual_time(|| {
        let (woken, changed) = &(Mutex::new(Vec::new()), Condvar::new());
        scope(|scope| {
            for number in 0..4 {
                scope
                    .spawn(move || changed.wait(woken.lock()?).map(|mut woken| woken.push(number)));
            }
            settle();
            changed.notify_one();
            settle();
            assert_eq!(*woken.lock()?, [0]);
            changed.notify_all();
            io::Result::Ok(())
        })?;
        let (woken, outcome) = changed.wait_timeout(woken.lock()?, HOUR)?;
        assert!(outcome.timed_out() && *woken == [0, 1, 2, 3]);
        Ok(())
    });
}

#[test]
fn a_cancelled_condvar_wait_releases_the_lock_and_passes_its_notification_on() {
    on_virtual_time(|| {
        let (lock, changed) = (Mutex::new(()), Condvar::new());
        scope(|scope| {
            let [first, second] =
                [(); 2].map(|()| scope.spawn(|| changed.wait(lock.lock()?).map(drop)));
            settle();
            let guard = lock.lock()?;
            changed.notify_one();
            yield_now()?;
            first.cancel();
            drop(guard);
            assert_cancelled(first.join()?);
            second.join()?
        })?;
        assert!(lock.try_lock().is_some());
        Ok(())
    });
}
