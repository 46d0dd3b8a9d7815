//! `Runtime`, and handles to it and to a plain run.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use turnwise::channel::{self, shared};
use turnwise::runtime::{Handle, JoinHandle, Runtime};
use turnwise::sync::shared::Latch;
use turnwise::{
    Builder, Idle, JoinError, RunError, block_on, inspect, scope, shield, sleep, spawn, task, time,
    timeout, yield_now,
};

use super::{Hog, count_waiting, thread_name};
use crate::support::*;

fn spawn_many<T: Send + 'static>(
    handle: &Handle,
    count: usize,
    work: impl Fn(usize) -> T + Clone + Send + 'static,
) -> Vec<JoinHandle<T>> {
    let spawn = |number| {
        let work = work.clone();
        handle.spawn(move || work(number)).unwrap()
    };
    (0..count).map(spawn).collect()
}

fn join_all<T>(tasks: Vec<JoinHandle<T>>) -> Vec<T> {
    tasks.into_iter().map(|task| task.join().unwrap()).collect()
}

#[test]
fn it_has_a_named_thread_for_each_core() -> io::Result<()> {
    let cores = thread::available_parallelism()?.get();
    let (runtime, all) = (Runtime::new()?, Arc::new(Barrier::new(cores)));
    let names =
        join_all(spawn_many(&runtime.handle(), cores, move |_| (all.wait(), thread_name()).1));
    let expected = (0..cores).map(|number| format!("turnwise-{number}"));
    assert_eq!(BTreeSet::from_iter(names), expected.collect());
    Ok(())
}

#[test]
fn every_scheduler_has_the_builders_settings() -> io::Result<()> {
    let runtime = Builder::new().virtual_time().stack_size(128 << 10).start(2)?;
    let both = Arc::new(Barrier::new(2));
    let slept = spawn_many(&runtime.handle(), 2, move |_| {
        let start = (both.wait(), time::now()).1;
        sleep(HOUR).map(|()| time::now() - start).unwrap()
    });
    assert_eq!(join_all(slept), [HOUR; 2]);
    let stats = runtime.handle().stats();
    assert_eq!(stats.stack_bytes, (stats.stacks + stats.idle_stacks) * (128 << 10));
    Ok(())
}

#[test]
fn a_runtime_that_cannot_be_set_up_says_why() {
    assert_kind(Builder::new().start(0), ErrorKind::InvalidInput);
    assert_has(Builder::new().stack_size(usize::MAX).start(2).unwrap_err(), "stack");
}

#[test]
fn work_starts_in_the_order_in_which_it_was_sent() -> io::Result<()> {
    for idle in [Idle::Poll, Idle::Spin] {
        let (runtime, order) = (Builder::new().idle(idle).start(1)?, Arc::new(AtomicUsize::new(0)));
        let places = spawn_many(&runtime.handle(), 5000, move |_| order.fetch_add(1, SeqCst));
        assert!(join_all(places).into_iter().eq(0..5000));
    }
    Ok(())
}

#[test]
fn no_work_waits_behind_a_task_that_never_pauses() -> io::Result<()> {
    for idle in [Idle::Poll, Idle::Spin] {
        let runtime = Builder::new().idle(idle).start(2)?;
        for _ in 0..20 {
            let hog = Hog::stuck(&runtime.handle())?;
            let names = join_all(spawn_many(&runtime.handle(), 50, |_| thread_name()));
            assert!(names.iter().all(|name| *name != hog.thread));
        }
    }
    Ok(())
}

#[test]
fn work_that_a_stuck_task_has_sent_starts_elsewhere() -> io::Result<()> {
    let runtime = Builder::new().start(2)?;
    let parent = runtime.handle().spawn(|| {
        let child = Handle::current().spawn(thread_name).unwrap();
        while !child.is_finished() {
            thread::sleep(MILLISECOND);
        }
        (thread_name(), child.join().unwrap())
    })?;
    let (parent, child) = parent.join()?;
    assert_ne!(parent, child);
    Ok(())
}

#[test]
fn work_starts_even_if_no_scheduler_is_ever_idle() -> io::Result<()> {
    let runtime = Builder::new().start(1)?;
    let _hog = Hog::busy(&runtime.handle())?;
    let tasks = spawn_many(&runtime.handle(), 2000, |number| yield_now().map(|()| number).unwrap());
    assert!(join_all(tasks).into_iter().eq(0..2000));
    Ok(())
}

#[test]
fn a_flood_of_work_starves_no_task_that_has_started() -> io::Result<()> {
    fn flood(stop: Latch) {
        if !stop.is_set() {
            Handle::current().spawn(|| flood(stop)).unwrap();
        }
    }
    let runtime = Builder::new().start(1)?;
    let task = runtime.handle().spawn(|| {
        let (stop, (near, far)) = (Latch::new(), tcp_pair()?);
        (0..10).for_each(|_| flood(stop.clone()));
        spawn(move || sleep(MILLISECOND).and_then(|()| far.try_write(b"x")));
        near.readable().map(|()| stop.set())
    })?;
    task.join()?
}

#[test]
fn a_task_is_joined_by_a_task_a_future_or_a_thread() -> io::Result<()> {
    let runtime = Builder::new().start(2)?;
    let start = || runtime.handle().spawn(|| sleep(5 * MILLISECOND).map(|()| 7).unwrap()).unwrap();
    let (task, here) = (start(), start());
    assert_eq!(runtime.handle().spawn(|| task.join())?.join()??, 7);
    assert_eq!(turnwise::run(|| here.join())?, 7);
    assert_eq!(turnwise::run(|| turnwise::future::spawn(start()).join())???, 7);
    assert_eq!(block_on(start())??, 7);

    let task = Arc::new(start());
    thread::scope(|threads| (0..4).for_each(|_| drop(threads.spawn(|| task.wait().unwrap()))));
    assert!(task.is_finished());
    Ok(())
}

#[test]
fn tokio_spawns_awaits_and_cancels() -> io::Result<()> {
    let runtime = Builder::new().start(2)?;
    let (tokio, handle) = (tokio::runtime::Runtime::new()?, runtime.handle());
    let in_tokio = tokio.spawn(async move {
        let mut sleeper = handle.spawn(|| sleep(HOUR))?.into_future();
        assert!(tokio::time::timeout(MILLISECOND, &mut sleeper).await.is_err());
        sleeper.cancel();
        assert_cancelled(sleeper.await?);
        io::Result::Ok(handle.spawn(thread_name)?.await?)
    });
    assert_has(tokio.block_on(in_tokio)??, "turnwise-");
    Ok(())
}

#[test]
fn a_panic_goes_to_the_join_and_the_scheduler_goes_on() -> io::Result<()> {
    let runtime = Builder::new().start(1)?;
    let outcome = runtime.handle().spawn(|| panic!("boom"))?.join();
    let Err(JoinError::Panicked(panic)) = outcome else { panic!("{outcome:?}") };
    assert_eq!((panic.message(), panic.task().spawned_at.file()), (Some("boom"), file!()));

    let hog = Hog::stuck(&runtime.handle())?;
    drop(runtime.handle().spawn(|| OnDrop(|| panic!("in a result that nobody takes")))?);
    drop(hog);
    assert_eq!(runtime.handle().spawn(|| 1)?.join()?, 1);
    Ok(())
}

#[test]
fn task_locals_are_dropped_before_the_join_returns() -> io::Result<()> {
    turnwise::task_local!(static KEPT: RefCell<Option<Arc<()>>> = RefCell::new(None));
    let (runtime, value) = (Builder::new().start(1)?, Arc::new(()));
    for _ in 0..100 {
        let clone = value.clone();
        let before = runtime.handle().spawn(|| KEPT.with(|kept| kept.replace(Some(clone))))?;
        assert_eq!((before.join()?, Arc::strong_count(&value)), (None, 1));
    }
    Ok(())
}

#[test]
fn a_cancel_reaches_a_task_at_any_stage_and_its_children() -> io::Result<()> {
    let runtime = Builder::new().start(1)?;
    let handle = runtime.handle();
    let parked = handle.spawn(|| {
        scope(|scope| {
            let child = scope.spawn(|| sleep(HOUR));
            shield(|| child.join()).unwrap()
        })
    })?;
    eventually(|| count_waiting(&handle, "a timer") == 1);
    let hog = Hog::stuck(&handle)?;
    let queued = handle.spawn(|| sleep(HOUR))?;
    parked.cancel();
    queued.cancel();
    drop(hog);
    assert_cancelled(parked.join()?);
    assert_cancelled(queued.join()?);

    // A cancel that is late must not strike the next task in that slot.
    for _ in 0..1000 {
        let (first, second) = (handle.spawn(|| ())?, handle.spawn(yield_now)?);
        first.cancel();
        second.join()??;
    }
    Ok(())
}

#[test]
fn a_shutdown_lets_tasks_finish_and_refuses_new_ones() -> io::Result<()> {
    let (runtime, (finish, told)) = (Builder::new().start(2)?, shared::bounded(0));
    let handle = runtime.handle();
    let task = handle.spawn(move || told.recv())?;
    let daemon = handle.spawn(|| drop(task::Builder::new().daemon(true).spawn(|| sleep(HOUR))))?;
    let shutdown = thread::spawn(move || runtime.shutdown(HOUR));
    eventually(|| handle.spawn(|| ()).is_err());
    assert_has(handle.spawn(|| ()).unwrap_err(), "shut down");
    finish.send(5).unwrap();
    shutdown.join().unwrap();
    assert!(task.is_finished() && daemon.is_finished());
    assert_eq!(
        (task.join()?, handle.stats().tasks, handle.dump().schedulers[0].is_silent),
        (Ok(5), 0, false)
    );
    Ok(())
}

#[test]
fn what_outlasts_the_grace_is_cancelled_and_may_clean_up() -> io::Result<()> {
    let ends: [fn(Runtime); 2] = [drop, |runtime| runtime.shutdown(10 * MILLISECOND)];
    for end in ends {
        let runtime = Builder::new().start(2)?;
        let tasks =
            spawn_many(&runtime.handle(), 1000, |_| (sleep(HOUR), shield(|| sleep(MILLISECOND))));
        end(runtime);
        assert!(tasks.iter().all(JoinHandle::is_finished));
        for (nap, clean_up) in join_all(tasks) {
            assert_cancelled(nap);
            clean_up?;
        }
    }
    Ok(())
}

#[test]
fn a_task_that_ends_a_runtime_parks_meanwhile_and_its_cancel_cuts_the_grace_short() {
    on_real_time(|| {
        let (runtime, go_on) = (Builder::new().start(1)?, Latch::new());
        let latch = go_on.clone();
        let task = runtime.handle().spawn(move || (sleep(HOUR), shield(|| latch.wait())).0)?;
        let ender = spawn(move || runtime.shutdown(HOUR));
        settle();
        ender.cancel();
        settle();
        assert!(!ender.is_finished());
        go_on.set();
        ender.join()?;
        assert!(task.is_finished());
        assert_cancelled(task.join()?);
        Ok(())
    });
}

#[test]
fn a_runtime_can_be_dropped_by_its_own_task() -> io::Result<()> {
    let runtime = Builder::new().start(2)?;
    let (other, handle) = (runtime.handle().spawn(|| sleep(HOUR))?, runtime.handle());
    handle.spawn(move || drop(runtime))?.join()?;
    assert_cancelled(other.join()?);
    Ok(())
}

/// Two threads spawn until they are refused, while `end` ends the handle's schedulers.
fn race_spawns(handle: Handle, end: impl FnOnce()) -> impl FnOnce() {
    let started = Arc::new(AtomicUsize::new(0));
    let spawners = [(); 2].map(|()| {
        let (handle, started) = (handle.clone(), started.clone());
        thread::spawn(move || {
            let spawn =
                |started: Arc<AtomicUsize>| handle.spawn(move || started.fetch_add(1, SeqCst));
            (0..200).take_while(|_| spawn(started.clone()).is_ok()).count()
        })
    });
    end();
    move || {
        let ran = started.load(SeqCst);
        assert_eq!(spawners.map(|thread| thread.join().unwrap()).iter().sum::<usize>(), ran);
        assert_eq!(Arc::strong_count(&started), 1);
    }
}

#[test]
fn a_spawn_that_races_a_shutdown_either_runs_or_is_refused() -> io::Result<()> {
    for round in 0..150 {
        let (runtime, pause) = (Builder::new().start(2)?, Duration::from_micros(round));
        let grace = [Duration::ZERO, HOUR][round as usize % 2];
        race_spawns(runtime.handle(), || (thread::sleep(pause), runtime.shutdown(grace)).1)();
        turnwise::run(|| race_spawns(Handle::current(), || sleep(pause).unwrap()))();
    }
    Ok(())
}

#[test]
fn a_plain_runs_handle_leads_to_that_scheduler_and_does_not_keep_it_going() -> io::Result<()> {
    assert!(Handle::try_current().is_none());
    assert_has(panic_of(Handle::current), "needs a scheduler");
    let here = thread::current().id();
    let (handle, last) = turnwise::run(|| {
        let handle = Handle::current();
        let theirs = handle.clone();
        let ran_on =
            turnwise::unblock(move || theirs.spawn(|| thread::current().id()).unwrap().join());
        assert_eq!(ran_on.unwrap().unwrap(), here);
        // It is accepted, so the run goes on for it.
        let last = handle.spawn(|| sleep(MILLISECOND));
        (handle, last)
    });
    last?.join()??;
    assert_has(handle.spawn(|| ()).unwrap_err(), "shut down");
    Ok(())
}

#[test]
fn a_run_whose_main_has_panicked_cancels_what_it_had_accepted() {
    let task = Mutex::new(None);
    panic_of(|| {
        turnwise::run(|| {
            *task.lock().unwrap() = Handle::current().spawn(|| sleep(HOUR)).ok();
            panic!("boom")
        })
    });
    assert_cancelled(task.into_inner().unwrap().unwrap().join().unwrap());
}

#[test]
fn a_deadlock_is_reported_only_once_the_last_handle_has_gone() {
    let ((give, take), (was_served, served)) = (mpsc::channel(), mpsc::channel());
    let holder = thread::spawn(move || {
        let handle: Handle = take.recv().unwrap();
        eventually(|| count_waiting(&handle, "a value from a channel") == 1);
        was_served.send(handle.spawn(yield_now).unwrap().join().unwrap().is_ok()).unwrap();
    });
    let outcome = Builder::new().run(|| {
        give.send(Handle::current()).unwrap();
        let (_sender, receiver) = channel::unbounded::<()>();
        receiver.recv().is_ok()
    });
    assert!(matches!(outcome, Err(RunError::Deadlock(_))) && served.recv().unwrap());
    holder.join().unwrap();
}

#[test]
fn a_virtual_clock_waits_for_work_that_has_been_sent() {
    check(Builder::new().virtual_time().hold_limit(60 * SECOND), || {
        let (runtime, start) = (Builder::new().start(1)?, time::now());
        let elsewhere = runtime.handle().spawn(|| sleep(20 * MILLISECOND))?;
        timeout(MILLISECOND, || elsewhere.join())??;
        let here = Handle::current().spawn(|| sleep(HOUR).map(|()| time::now()))?;
        sleep(2 * HOUR)?;
        assert_eq!((here.join()?? - start, inspect::stats().queued), (HOUR, 0));
        Ok(())
    });
}

#[test]
fn daemons_last_while_a_task_on_any_core_does() -> io::Result<()> {
    let (runtime, (ask, asked)) = (Builder::new().start(2)?, shared::bounded(0));
    let (handle, go_on) = (runtime.handle(), Latch::new());
    let (hog, latch) = (Hog::stuck(&handle)?, go_on.clone());
    let daemon = move || task::Builder::new().daemon(true).spawn(move || asked.iter().count());
    handle.spawn(move || drop(daemon()))?.join()?;
    let other_hog = Hog::stuck(&handle)?;
    let user = handle.spawn(move || latch.wait().map(|()| ask.send(()).is_ok()))?;
    drop(hog);
    eventually(|| handle.stats().queued == 0);
    drop(other_hog);
    let shutdown = thread::spawn(move || runtime.shutdown(HOUR));
    eventually(|| handle.spawn(|| ()).is_err());
    thread::sleep(20 * MILLISECOND);
    go_on.set();
    assert!(user.join()?? && shutdown.join().is_ok());
    Ok(())
}

#[test]
fn a_runtime_can_be_shut_down_by_its_own_task() -> io::Result<()> {
    let runtime = Builder::new().start(2)?;
    let (other, handle) = (runtime.handle().spawn(|| sleep(HOUR))?, runtime.handle());
    handle.spawn(move || runtime.shutdown(10 * MILLISECOND))?.join()?;
    assert_cancelled(other.join()?);

    let runtime = Builder::new().start(2)?;
    let handle = runtime.handle();
    handle.spawn(move || runtime.shutdown(Duration::MAX))?.join()?;
    eventually(|| handle.stats().tasks == 0);
    Ok(())
}

#[test]
fn a_drop_with_work_in_the_queue_reports_no_deadlock() {
    let errors = isolated(|| {
        for _ in 0..500 {
            let runtime = Builder::new().start(2).unwrap();
            spawn_many(&runtime.handle(), 50, drop);
        }
    });
    assert!(!errors.contains("deadlock"), "{errors}");
}

#[test]
fn a_strict_exploration_fails_on_a_sent_panic_that_nobody_joins() {
    let fail = || Handle::current().spawn(|| panic!("boom")).unwrap();
    turnwise::testing::explore(0..2, || drop(fail().join()));
    assert_has(panic_of(|| turnwise::testing::explore(0..2, || drop(fail()))), "boom");
}

#[test]
fn its_own_tasks_may_spawn_during_the_grace() -> io::Result<()> {
    fn count_leaves(depth: u32) -> u32 {
        let spawn = |()| Handle::current().spawn(move || count_leaves(depth - 1)).unwrap();
        if depth == 0 { 1 } else { join_all([(); 2].map(spawn).into()).iter().sum() }
    }
    let (runtime, go_on) = (Builder::new().start(3)?, Latch::new());
    let (handle, latch) = (runtime.handle(), go_on.clone());
    // The parent ends at once, so only the queue keeps the runtime going.
    let task =
        handle.spawn(move || latch.wait().and(Handle::current().spawn(|| count_leaves(8))))?;
    let shutdown = thread::spawn(move || runtime.shutdown(HOUR));
    eventually(|| handle.spawn(|| ()).is_err());
    go_on.set();
    assert_eq!((task.join()??.join()?, shutdown.join().is_ok()), (256, true));
    Ok(())
}
