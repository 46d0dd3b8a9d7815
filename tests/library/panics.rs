use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::{io, panic, thread};

use turnwise::{JoinError, run, scope, sleep, spawn, task, yield_now};

use crate::support::*;

#[test]
fn a_panic_goes_to_the_join_with_its_payload_and_task() {
    fn sendable(_: &(impl std::error::Error + Send + Sync)) {}
    on_real_time(|| {
        let task = task::Builder::new().name("doomed").spawn(|| panic::panic_any(42))?;
        let error = task.join().unwrap_err();
        sendable(&error);
        assert_has(&error, "\"doomed\"");
        let JoinError::Panicked(panic) = error else { panic!("{error}") };
        assert_eq!(panic.into_payload().downcast_ref(), Some(&42));
        Ok(())
    });
}

#[test]
fn mains_panic_cancels_the_rest_and_goes_on_after_them() {
    let trace = Trace::default();
    let message = panic_of(|| {
        run(|| {
            let trace = trace.clone();
            spawn(move || trace.note(format!("{} {}", sleep(HOUR).is_err(), thread::panicking())));
            settle();
            panic!("main fell");
        })
    });
    assert_eq!((&*message, &*trace.text()), ("main fell", "true false"));
}

#[test]
fn a_destructor_cannot_park_an_unwinding_task() {
    on_virtual_time(|| {
        let trace = Trace::default();
        let watcher = spawn(|| (0..20).any(|_| yield_now().is_err() || thread::panicking()));
        let doomed = [1, 2].map(|number| {
            let trace = trace.clone();
            spawn(move || {
                let _guard = OnDrop(|| trace.note(sleep(SECOND).is_err() && yield_now().is_err()));
                panic!("number {number}")
            })
        });
        for (number, task) in (1..).zip(doomed) {
            assert_has(task.join().unwrap_err(), &format!("number {number}"));
        }
        assert!(!watcher.join()?);
        assert_eq!(trace.text(), "true true");
        Ok(())
    });
}

#[test]
fn a_call_that_fails_because_its_task_unwinds_blames_no_timeout() {
    on_virtual_time(|| {
        let wait = || assert_cancelled(turnwise::timeout(SECOND, || turnwise::sleep(HOUR)));
        let outer = turnwise::timeout(HOUR, || {
            panic_of(|| {
                let _guard = OnDrop(wait);
                panic!("inside")
            });
            Err::<(), _>(std::io::Error::from(std::io::ErrorKind::NotFound))
        });
        assert_kind(outer, std::io::ErrorKind::NotFound);
        Ok(())
    });
}

#[test]
fn a_scope_in_a_destructor_still_waits_for_its_children() {
    on_virtual_time(|| {
        let trace = Trace::default();
        panic_of(|| {
            let _guard = OnDrop(|| {
                scope(|scope| drop(scope.spawn(|| trace.note(sleep(SECOND).is_ok()))));
                trace.note("after");
            });
            panic!("unwinding")
        });
        assert_eq!(trace.text(), "true after");
        Ok(())
    });
}

#[test]
fn run_works_in_a_destructor_during_a_panic() {
    let mut slept = false;
    panic_of(|| {
        let _guard = OnDrop(|| slept = run(|| spawn(|| sleep(MILLISECOND)).join()?).is_ok());
        panic!("unwinding")
    });
    assert!(slept);
}

#[test]
fn a_panic_in_a_detached_results_destructor_harms_nobody() {
    on_real_time(|| {
        drop(spawn(|| OnDrop(|| panic!("in a destructor"))));
        assert_eq!(spawn(|| 1).join()?, 1);
        io::Result::Ok(())
    });
}

#[test]
fn the_message_names_the_task_and_the_users_hook_stays() {
    let errors = isolated(|| {
        static CALLS: AtomicUsize = AtomicUsize::new(0);
        panic::set_hook(Box::new(|_| _ = CALLS.fetch_add(1, SeqCst)));
        run(|| drop(task::Builder::new().name("parser").spawn(|| panic!("bad input"))));
        assert_eq!(CALLS.load(SeqCst), 1);
    });
    assert_has(&errors, "\"parser\" (spawned at tests/library/panics.rs:");
    assert_has(&errors, "bad input");
}

#[test]
fn backtraces_of_a_panic_and_a_dump_reach_through_a_coroutine_to_its_resumer() {
    #[inline(never)]
    fn in_the_coroutine() -> std::io::Result<()> {
        let _ = turnwise::sleep(HOUR);
        panic!("boom")
    }
    #[inline(never)]
    fn the_resumer() -> usize {
        let coroutine = turnwise::Coroutine::<(), (), _>::new(|_, ()| in_the_coroutine());
        std::hint::black_box(coroutine.count())
    }
    let mut command = child_running(|| {
        turnwise::run(|| {
            let task = spawn(|| the_resumer() + 1);
            settle();
            eprintln!("{}\nthe panic:", turnwise::inspect::dump_with_backtraces());
            task.cancel();
            task.join().unwrap_err();
        });
    });
    let errors = finished(command.env("RUST_BACKTRACE", "1").output().unwrap());
    let (dump, panic) = errors.split_once("the panic:").unwrap();
    for backtrace in [dump, panic] {
        assert_has(backtrace, "::in_the_coroutine");
        assert_has(backtrace, "::the_resumer\n");
    }
}
