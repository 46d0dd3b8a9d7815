//! `unblock_interruptible`.

use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use turnwise::sync::shared::Latch;
use turnwise::{scope, spawn, timeout, try_map, unblock, unblock_interruptible, yield_now};

use crate::support::*;

/// Cancels a call once its work has begun.
fn cancelled<T: Send>(
    interrupt: impl FnOnce() + Send,
    work: impl FnOnce() -> T + Send,
) -> io::Result<T> {
    let has_begun = Latch::new();
    scope(|scope| {
        let call = scope.spawn(|| unblock_interruptible(interrupt, || (has_begun.set(), work()).1));
        has_begun.wait()?;
        call.cancel();
        call.join().unwrap_or_else(|error| panic!("{error}"))
    })
}

#[test]
fn work_that_ends_by_itself_keeps_its_result_and_is_not_interrupted() {
    let mut count = 0;
    let mut call = || unblock_interruptible(|| panic!("interrupted"), || count += 1);
    call().unwrap();
    on_real_time(call);
    assert_eq!(count, 2);
}

#[test]
fn a_cancelled_call_is_interrupted_from_a_third_thread_and_waited_for() {
    on_real_time(|| {
        let (stop, has_ended, ours) =
            (Latch::new(), AtomicBool::new(false), thread::current().id());
        let interrupt = || {
            assert_ne!(thread::current().id(), ours);
            stop.set();
        };
        let work = || {
            stop.wait().unwrap();
            thread::sleep(20 * MILLISECOND);
            has_ended.store(true, SeqCst);
        };
        assert_cancelled(cancelled(interrupt, work));
        assert!(has_ended.load(SeqCst));
        Ok(())
    });
}

#[test]
fn deadlines_hold_beside_a_busy_task_when_the_calls_have_every_thread() {
    isolated(|| {
        turnwise::set_unblock_limit(2);
        on_real_time(|| {
            let busy = spawn(|| while yield_now().is_ok() {});
            let call = |_| {
                let stop = Latch::new();
                let call = || unblock_interruptible(|| stop.set(), || stop.wait())?;
                io::Result::Ok(timeout(20 * MILLISECOND, call).unwrap_err().kind())
            };
            assert_eq!(try_map(0..2000, 1000, call)?, [ErrorKind::TimedOut; 2000]);
            busy.cancel();
            Ok(())
        });
    });
}

#[test]
fn a_call_that_no_thread_has_taken_is_neither_made_nor_interrupted() {
    isolated(|| {
        turnwise::set_unblock_limit(1);
        on_real_time(|| {
            let release = Latch::new();
            let theirs = release.clone();
            let hog = spawn(|| unblock(move || theirs.wait()));
            settle();
            let call = || unblock_interruptible(|| panic!("interrupted"), || panic!("made"));
            assert_kind::<()>(timeout(MILLISECOND, call), ErrorKind::TimedOut);
            release.set();
            hog.join()??
        });
    });
}

#[test]
fn a_panic_of_either_closure_is_passed_on_once_both_have_ended() {
    on_real_time(|| {
        let (first, second) = (Latch::new(), Latch::new());
        let work = || -> () { panic!("{:?} work", first.wait()) };
        assert_has(panic_of(|| cancelled(|| first.set(), work)), "work");
        let interrupt = || panic!("{:?} interrupt", second.set());
        assert_has(panic_of(|| cancelled(interrupt, || second.wait())), "interrupt");
        Ok(())
    });
}
