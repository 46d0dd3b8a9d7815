//! Runs beside a tokio runtime, and inside one.

use std::io::ErrorKind;
use std::thread;

use tokio::runtime::{self, Handle, Runtime};
use tokio::sync::{mpsc, oneshot};
use turnwise::{Builder, RunError, block_on, future, run, sleep, timeout};

use crate::support::*;

fn one_worker() -> Runtime {
    runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()
}

fn no_worker() -> Runtime {
    runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

/// More receives in one poll than tokio's budget allows.
fn receive_many() {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    (0..1000).for_each(|number| sender.send(number).unwrap());
    let all = async move {
        for number in 0..1000 {
            assert_eq!(receiver.recv().await, Some(number));
        }
    };
    future::spawn(all).join().unwrap().unwrap();
}

fn use_tokios_timers_and_tasks() {
    receive_many();
    let job = |n| async move {
        tokio::time::sleep(MILLISECOND).await;
        tokio::spawn(async move { n }).await.unwrap()
    };
    let tasks = Vec::from_iter((0..200).map(|n| future::spawn(job(n))));
    assert!(tasks.into_iter().map(|task| task.join().unwrap().unwrap()).eq(0..200));
    assert_kind(timeout(MILLISECOND, || block_on(tokio::time::sleep(HOUR))), ErrorKind::TimedOut);
}

#[test]
fn the_runtime_is_entered_for_the_whole_run_and_no_longer() {
    let runtime = one_worker();
    Builder::new().tokio(runtime.handle().clone()).run(use_tokios_timers_and_tasks).unwrap();
    assert!(Handle::try_current().is_err() && run(Handle::try_current).is_err());
}

#[test]
fn a_current_thread_runtime_serves_while_another_thread_drives_it() {
    let (runtime, (stop, stopped)) = (no_worker(), oneshot::channel::<()>());
    let builder = Builder::new().tokio(runtime.handle().clone());
    let driver = thread::spawn(move || runtime.block_on(stopped));
    builder.run(use_tokios_timers_and_tasks).unwrap();
    drop(stop);
    driver.join().unwrap().unwrap_err();
}

#[test]
fn a_current_thread_runtime_that_nobody_drives_is_refused() {
    let runtime = no_worker();
    let outcome = Builder::new().tokio(runtime.handle().clone()).run(|| unreachable!());
    let Err(RunError::Setup(error)) = outcome else { panic!("{outcome:?}") };
    assert_has(error, "use a multi-thread runtime");
}

#[test]
fn a_runtime_that_has_been_dropped_is_refused() {
    for make in [one_worker, no_worker] {
        let handle = make().handle().clone();
        assert_has(Builder::new().tokio(handle).run(|| ()).unwrap_err(), "has been shut down");
    }
}

#[test]
fn a_run_works_anywhere_inside_a_multi_thread_runtime() {
    let (runtime, inside) = (one_worker(), || run(use_tokios_timers_and_tasks));
    runtime.block_on(async {
        inside();
        tokio::spawn(async move { inside() }).await.unwrap();
        tokio::spawn(async move { tokio::task::block_in_place(inside) }).await.unwrap();
        tokio::task::spawn_blocking(inside).await.unwrap();
    });
    let local = tokio::task::LocalSet::new();
    local.block_on(&runtime, local.spawn_local(async move { inside() })).unwrap();
}

#[test]
fn a_panic_passes_through_to_tokios_task() {
    let runtime = one_worker();
    let error = runtime.block_on(runtime.spawn(async { run(|| panic!("in main")) })).unwrap_err();
    assert_has(error, "in main");
}

#[test]
fn inside_a_current_thread_runtime_a_run_works_and_says_that_tokio_stands_still() {
    isolated(|| {
        let log = Log::start(log::LevelFilter::Warn);
        no_worker().block_on(async {
            run(receive_many);
            assert_eq!(log.text(), "");
            run(|| {
                let stuck = future::spawn(tokio::time::sleep(MILLISECOND));
                eventually(|| log.text().contains("stand still"));
                sleep(MILLISECOND).unwrap();
                assert!(!stuck.is_finished());
                stuck.cancel();
            });
        });
        assert_eq!(log.text().lines().count(), 1, "{}", log.text());
    });
}

#[test]
fn a_dispatcher_shares_the_thread_of_a_current_thread_runtime() {
    let (runtime, host) = (no_worker(), thread::current().id());
    runtime.block_on(async {
        let dispatcher = Builder::new().build().unwrap();
        let busy = dispatcher.spawn(|| while turnwise::yield_now().is_ok() {}).unwrap();
        let main = move || {
            use_tokios_timers_and_tasks();
            busy.cancel();
            use_tokios_timers_and_tasks();
            block_on(tokio::spawn(async { thread::current().id() }))
        };
        let task = dispatcher.spawn(main).unwrap();
        dispatcher.finish().await;
        assert_eq!(task.await.unwrap().unwrap().unwrap(), host);
    });
}

#[test]
fn tokios_local_tasks_and_ours_wait_for_each_other() {
    let (runtime, local) = (no_worker(), tokio::task::LocalSet::new());
    local.block_on(&runtime, async {
        let (dispatcher, (stop, stopped)) =
            (Builder::new().build().unwrap(), oneshot::channel::<()>());
        dispatcher.spawn(|| block_on(stopped)).unwrap();
        let finish = tokio::task::spawn_local(dispatcher.finish());
        for number in 0..20 {
            let task =
                turnwise::spawn(move || block_on(tokio::task::spawn_local(async move { number })));
            future::sleep(MILLISECOND).await;
            assert_eq!(task.await.unwrap().unwrap().unwrap(), number);
        }
        drop(stop);
        finish.await.unwrap();
    });
}

#[test]
fn a_chosen_runtime_is_entered_for_each_step_and_for_the_drop_but_not_between() {
    let runtime = one_worker();
    let builder = Builder::new().tokio(runtime.handle().clone());
    Host::Waker.run(builder.clone(), use_tokios_timers_and_tasks).unwrap();
    let mut dispatcher = builder.clone().build().unwrap();
    let task = dispatcher.spawn(|| sleep(HOUR).is_err() && Handle::try_current().is_ok()).unwrap();
    dispatcher.step();
    assert!(Handle::try_current().is_err());
    drop(dispatcher);
    assert!(task.join().unwrap());
    drop(runtime);
    assert_has(builder.build().unwrap_err(), "has been shut down");
}

#[test]
fn a_drop_inside_a_poll_of_tokios_does_not_run_out_of_its_budget() {
    no_worker().block_on(async {
        let dispatcher = Builder::new().build().unwrap();
        let (sender, mut receiver) = mpsc::unbounded_channel();
        (0..1000).for_each(|number| sender.send(number).unwrap());
        let drain =
            move || (0..1000).all(|number| block_on(receiver.recv()).unwrap() == Some(number));
        let task = dispatcher.spawn(|| turnwise::shield(drain)).unwrap();
        drop(dispatcher);
        assert!(task.join().unwrap());
    });
}
