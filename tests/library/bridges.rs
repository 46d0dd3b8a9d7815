//! `unblock` and `block_on`.

use std::cell::Cell;
use std::future::poll_fn;
use std::io::ErrorKind;
use std::sync::mpsc;
use std::task::Poll;

use turnwise::{block_on, run, sleep, spawn, time, timeout, unblock};

use crate::support::*;

#[test]
fn a_blocking_call_and_a_future_both_arrive_while_a_ticker_ticks() {
    in_both_idle_modes(|| {
        let ((release, released), (answer, answered)) =
            (mpsc::channel(), futures_channel::oneshot::channel());
        let job = spawn(|| unblock(move || released.recv().inspect(|_| answer.send(2).unwrap())));
        let future = spawn(|| block_on(answered));
        for _ in 0..5 {
            sleep(MILLISECOND)?;
            assert!(!job.is_finished() && !future.is_finished());
        }
        release.send(1).unwrap();
        assert_eq!((job.join()??, future.join()??), (Ok(1), Ok(2)));
        Ok(())
    });
}

#[test]
fn a_third_party_timer_works_in_a_task_and_outside() {
    let wait = || block_on(async { (futures_timer::Delay::new(5 * MILLISECOND).await, 7).1 });
    assert_eq!((run(wait).unwrap(), wait().unwrap()), (7, 7));
}

#[test]
fn a_wake_up_during_a_poll_that_parks_is_kept() {
    on_virtual_time(|| {
        let polls = Cell::new(0);
        block_on(poll_fn(|context| {
            if polls.replace(polls.get() + 1) > 0 {
                return Poll::Ready(());
            }
            context.waker().wake_by_ref();
            sleep(SECOND).unwrap();
            Poll::Pending
        }))?;
        assert_eq!(polls.get(), 2);
        Ok(())
    });
}

#[test]
fn a_stale_waker_ends_no_later_wait() {
    on_virtual_time(|| {
        let waker = block_on(poll_fn(|context| Poll::Ready(context.waker().clone())))?;
        let start = time::now();
        spawn(move || waker.wake());
        sleep(HOUR)?;
        assert_eq!(time::now() - start, HOUR);
        Ok(())
    });
}

#[test]
fn a_jobs_panic_reaches_its_caller() {
    on_real_time(|| {
        assert_eq!(panic_of(|| unblock(|| panic!("in a job"))), "in a job");
        unblock(|| ())
    });
}

#[test]
fn a_slow_job_obeys_a_timeout_and_the_run_does_not_wait_for_it() {
    let (release, released) = mpsc::channel::<()>();
    on_real_time(|| {
        let bystander = spawn(|| ());
        assert_kind(
            timeout(20 * MILLISECOND, || unblock(move || released.recv())),
            ErrorKind::TimedOut,
        );
        assert!(bystander.is_finished());
        Ok(())
    });
    drop(release);
}

#[test]
fn a_resting_dispatcher_does_not_use_up_the_threads_own_unpark() {
    std::thread::current().unpark();
    let waits = run(|| {
        sleep(20 * MILLISECOND).unwrap();
        turnwise::inspect::stats().poller_waits
    });
    assert!(waits <= 1, "{waits}");
    std::thread::park();
}
