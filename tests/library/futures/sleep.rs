//! `future::sleep`.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use futures_lite::future::{or, poll_once};
use turnwise::{block_on, future, inspect, run, scope, sleep, spawn, time};

use super::Stranger;
use crate::support::*;

#[test]
fn sleeps_of_both_kinds_end_in_order_of_time_and_then_of_arrival() {
    on_virtual_time(|| {
        let (trace, start) = (Trace::default(), time::now());
        let note = |name| trace.note(format!("{name}@{}", (time::now() - start).as_secs()));
        scope(|scope| {
            scope.spawn_future(async { (future::sleep(2 * SECOND).await, note("a")) });
            scope.spawn(|| (sleep(2 * SECOND), note("b")));
            scope
                .spawn_future(async { (future::sleep_until(start + 2 * SECOND).await, note("c")) });
            scope.spawn_future(async { (future::sleep(SECOND).await, note("d")) });
        });
        assert_eq!(trace.text(), "d@1 a@2 b@2 c@2");
        Ok(())
    });
}

#[test]
fn it_never_ends_early_on_real_time() {
    in_both_idle_modes(|| {
        let nap = |micros| async move {
            let (start, length) = (Instant::now(), Duration::from_micros(micros));
            future::sleep(length).await;
            assert!(start.elapsed() >= length);
        };
        let tasks = Vec::from_iter((0..1000).map(|n| future::spawn(nap(n * 7))));
        tasks.into_iter().try_for_each(|task| task.join()?)
    });
}

#[test]
fn a_loop_of_sleeps_that_are_due_lets_others_run() {
    on_real_time(|| {
        let bystander = spawn(|| ());
        block_on(future::sleep(Duration::ZERO))?;
        assert!(bystander.is_finished());

        let (bystander, past) = (spawn(|| ()), time::now());
        assert!(block_on(poll_once(future::sleep_until(past)))?.is_some());
        block_on(async {
            for _ in 0..1000 {
                future::sleep_until(past).await;
            }
        })?;
        assert!(bystander.is_finished());
        Ok(())
    });
}

#[test]
fn the_loser_of_a_race_leaves_no_timer_however_far_off_it_was() {
    on_virtual_time(|| {
        let start = time::now();
        block_on(or(future::sleep(Duration::MAX), future::sleep(SECOND)))?;
        assert_eq!((time::now() - start, inspect::stats().timers), (SECOND, 0));
        Ok(())
    });
}

#[test]
fn a_reset_moves_the_wake_up_either_way_and_revives_a_spent_sleep() {
    on_virtual_time(|| {
        let (stranger, start) = (Arc::new(Stranger::default()), time::now());
        let mut nap = future::sleep(HOUR);
        assert!(stranger.poll(&mut nap).is_pending());
        nap.reset(start + SECOND);
        nap.reset(start + 3 * SECOND);
        sleep(2 * SECOND)?;
        assert_eq!((stranger.wake_ups(), nap.deadline()), (0, start + 3 * SECOND));
        sleep(2 * SECOND)?;
        assert!(stranger.wake_ups() == 1 && stranger.poll(&mut nap).is_ready());
        nap.reset(start + HOUR);
        block_on(nap).map(|()| assert_eq!(time::now() - start, HOUR))
    });
}

#[test]
fn only_the_latest_waker_is_woken() {
    on_virtual_time(|| {
        let [first, second] = [(); 2].map(|()| Arc::new(Stranger::default()));
        let mut nap = future::sleep(SECOND);
        assert!([&first, &first, &second].iter().all(|it| it.poll(&mut nap).is_pending()));
        assert_eq!(inspect::stats().timers, 1);
        sleep(HOUR)?;
        assert_eq!((first.wake_ups(), second.wake_ups()), (0, 1));
        Ok(())
    });
}

#[test]
fn one_that_is_dropped_on_another_thread_leaves_no_timer() {
    on_real_time(|| {
        let mut nap = future::sleep(HOUR);
        block_on(poll_once(&mut nap))?;
        thread::spawn(|| drop(nap)).join().unwrap();
        eventually(|| inspect::stats().timers == 0);
        Ok(())
    });
}

#[test]
fn one_that_outlives_its_run_is_woken_and_goes_on_in_the_next() {
    let stranger = Arc::new(Stranger::default());
    let mut nap = future::sleep(HOUR);
    assert!(run(|| stranger.poll(&mut nap)).is_pending());
    assert_eq!(stranger.wake_ups(), 1);
    let next = move || {
        on_virtual_time(|| block_on(&mut nap).map(|()| assert!(time::now() >= nap.deadline())))
    };
    thread::spawn(next).join().unwrap();
}

#[test]
fn waiting_outside_a_run_says_so() {
    let message = panic_of(|| block_on(future::sleep(HOUR)));
    assert_has(&message, "`future::sleep`");
    assert_has(&message, "turnwise::run");
}
