use std::io::{self, ErrorKind, Read, Write};

use turnwise::channel::{self, RecvError};
use turnwise::sync::Mutex;
use turnwise::{JoinError, is_cancelled, scope, shield, sleep, spawn, time, timeout, yield_now};

use crate::support::*;

#[test]
fn a_task_that_is_cancelled_early_still_runs_and_stays_cancelled() {
    on_virtual_time(|| {
        let task = spawn(|| {
            assert_cancelled(sleep(SECOND));
            assert_cancelled(yield_now());
            shield(|| sleep(SECOND)).unwrap();
            assert_cancelled(Mutex::new(()).lock());
        });
        task.cancel();
        Ok(task.join()?)
    });
}

#[test]
fn stds_compound_calls_return_the_cancellation() {
    in_both_idle_modes(|| {
        let (near, mut far) = tcp_pair()?;
        far.write_all(b"half")?;
        scope(|scope| {
            scope.spawn(|| assert_cancelled((&near).read_exact(&mut [0; 8])));
            scope.spawn(|| assert_cancelled((&near).write_all(&vec![0; 64 << 20])));
            scope.spawn(|| assert_cancelled(io::copy(&mut &near, &mut io::sink())));
            sleep(5 * MILLISECOND).map(|()| scope.cancel())
        })
    });
}

#[test]
fn a_cancelled_holder_passes_its_lock_on() {
    on_virtual_time(|| {
        let lock = Mutex::new(5);
        scope(|scope| {
            let holder = scope.spawn(|| lock.lock().and_then(|_guard| sleep(HOUR)));
            let next = scope.spawn(|| lock.lock().map(|guard| *guard));
            settle();
            holder.cancel();
            assert_eq!(next.join()??, 5);
            Ok(())
        })
    });
}

#[test]
fn an_ok_stands_after_the_deadline_only_if_no_call_has_failed() {
    on_virtual_time(|| {
        timeout(SECOND, || shield(|| sleep(HOUR)))?;
        assert_kind(timeout(SECOND, || Ok(sleep(HOUR).is_err())), ErrorKind::TimedOut);
        Ok(())
    });
}

#[test]
fn an_error_that_the_deadline_did_not_cause_is_kept() {
    on_virtual_time(|| {
        let late = || shield(|| sleep(HOUR)).and(io::Result::<()>::Err(ErrorKind::NotFound.into()));
        assert_kind(timeout(SECOND, late), ErrorKind::NotFound);
        Ok(())
    });
}

#[test]
fn an_inner_retry_loop_cannot_outlive_the_outer_deadline() {
    on_virtual_time(|| {
        let (start, mut retries) = (time::now(), 0);
        let outcome = timeout(10 * SECOND, || {
            loop {
                match timeout(3 * SECOND, || sleep(HOUR)) {
                    Err(error) if error.kind() == ErrorKind::TimedOut => retries += 1,
                    other => return other,
                }
            }
        });
        assert_kind(outcome, ErrorKind::TimedOut);
        assert_eq!((retries, time::now() - start), (3, 10 * SECOND));
        Ok(())
    });
}

#[test]
fn a_timeout_strikes_on_time_whatever_has_come_and_gone_inside_it() {
    let insides: [fn(); 6] = [
        || {},
        || timeout(HOUR, || sleep(SECOND)).unwrap(),
        || assert_kind(timeout(SECOND, || sleep(HOUR)), ErrorKind::TimedOut),
        || shield(|| sleep(SECOND)).unwrap(),
        || scope(|scope| drop(scope.spawn(|| sleep(SECOND)))),
        || drop(panic_of(|| timeout(SECOND, || -> io::Result<()> { panic!("inside") }))),
    ];
    on_virtual_time(|| {
        for inside in insides {
            let start = time::now();
            assert_kind(timeout(5 * SECOND, || (inside(), sleep(HOUR)).1), ErrorKind::TimedOut);
            assert_eq!(time::now() - start, 5 * SECOND);
            timeout(5 * SECOND, || (inside(), io::Result::Ok(())).1)?;
            sleep(HOUR)?;
        }
        Ok(())
    });
}

#[test]
fn a_timeout_works_inside_a_shield() {
    on_virtual_time(|| {
        let task = spawn(|| shield(|| timeout(SECOND, || sleep(HOUR))));
        task.cancel();
        assert_kind(task.join()?, ErrorKind::TimedOut);
        Ok(())
    });
}

#[test]
fn channel_and_join_errors_speak_of_the_waiter() {
    on_virtual_time(|| {
        let (_sender, receiver) = channel::bounded::<()>(0);
        assert_eq!(timeout(SECOND, || receiver.recv()), Err(RecvError::TimedOut));
        let slow = spawn(|| sleep(HOUR));
        assert!(matches!(timeout(SECOND, || slow.join()), Err(JoinError::TimedOut)));
        sleep(HOUR)
    });
}

#[test]
fn joining_a_task_that_has_ended_succeeds_when_cancelled() {
    on_virtual_time(|| {
        let ended = spawn(|| 3);
        let joiner = spawn(|| ended.join().ok());
        joiner.cancel();
        assert_eq!(joiner.join()?, Some(3));
        Ok(())
    });
}

#[test]
fn cancellation_is_recognised_inside_other_errors() {
    on_virtual_time(|| {
        let task = spawn(yield_now);
        task.cancel();
        assert!(is_cancelled(&io::Error::other(task.join()?.unwrap_err())));
        assert!(!is_cancelled(&io::Error::other("cancelled")));
        Ok(())
    });
}
