//! `unblock_scoped`. What must not compile is in its reference.

use std::io::{self, ErrorKind};
use std::sync::{Barrier, mpsc};
use std::thread;
use std::time::Duration;

use turnwise::time::within;
use turnwise::{scope, sleep, timeout, try_map, unblock_scoped, yield_now};

use crate::support::*;

#[test]
fn a_job_borrows_on_another_thread_or_outside_a_task_on_the_callers() {
    let (home, mut numbers) = (thread::current().id(), [0; 3000]);
    assert_eq!(unblock_scoped(|| thread::current().id()).unwrap(), home);
    on_real_time(|| {
        let job = |(index, number): (usize, &mut usize)| {
            unblock_scoped(|| (*number = index, thread::current().id() != home).1)
        };
        assert!(try_map(numbers.iter_mut().enumerate(), 3000, job)?.into_iter().all(|it| it));
        Ok(())
    });
    assert!(numbers.into_iter().eq(0..3000));
}

#[test]
fn a_started_job_is_waited_for_and_its_result_stands() {
    on_real_time(|| {
        let ((started, has_started), gate, mut word) = (mpsc::channel(), Barrier::new(2), "");
        scope(|scope| {
            let job = || (started.send(()), gate.wait(), word = "done", 7).3;
            let task = scope.spawn(|| unblock_scoped(job));
            yield_now().map(|()| has_started.recv().unwrap())?;
            task.cancel();
            sleep(20 * MILLISECOND)?;
            assert!(!task.is_finished());
            gate.wait();
            task.join()?.map(|result| assert_eq!(result, 7))
        })?;
        assert_eq!(word, "done");
        Ok(())
    });
}

#[test]
fn a_deadline_that_passes_during_a_job_has_struck_no_call() {
    on_real_time(|| {
        let (started, has_started) = mpsc::channel();
        let job = || (started.send(()), thread::sleep(20 * MILLISECOND), 7).2;
        scope(|scope| {
            let task = scope.spawn(|| within(Duration::ZERO, || unblock_scoped(job)));
            // This runs before the timer can fire, and holds the thread until the job has started.
            scope.spawn(|| has_started.recv());
            assert_eq!(task.join()???, 7);
            Ok(())
        })
    });
}

#[test]
fn a_queued_job_is_withdrawn_and_dropped_without_running() {
    isolated(|| {
        turnwise::set_unblock_limit(1);
        on_real_time(|| {
            let (gate, (sender, receiver)) = (Barrier::new(2), mpsc::channel());
            scope(|scope| {
                scope.spawn(|| unblock_scoped(|| gate.wait()));
                yield_now()?;
                let queued = timeout(MILLISECOND, || unblock_scoped(move || sender.send(())));
                gate.wait();
                assert_kind(queued, ErrorKind::TimedOut);
                io::Result::Ok(())
            })?;
            assert_eq!(receiver.try_recv(), Err(mpsc::TryRecvError::Disconnected));
            Ok(())
        });
    });
}

#[test]
fn a_jobs_panic_goes_to_its_caller_and_an_unwinding_task_starts_none() {
    on_real_time(|| {
        let mut in_drop = None;
        let message = panic_of(|| {
            let _guard = OnDrop(|| in_drop = Some(unblock_scoped(|| ())));
            unblock_scoped(|| panic!("in a job"))
        });
        assert_eq!(message, "in a job");
        assert_cancelled(in_drop.unwrap());
        Ok(())
    });
}
