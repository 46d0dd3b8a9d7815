//! The shared mutex, semaphore and latch, and owned permits.

use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Wake, Waker};
use std::thread;

use turnwise::sync::shared::{Latch, Mutex, Semaphore};
use turnwise::{Builder, block_on, scope, spawn, sync, timeout, yield_now};

use super::count_waiting;
use crate::support::*;

#[test]
fn tasks_on_different_cores_get_a_mutex_in_order_of_arrival() -> io::Result<()> {
    let runtimes = [Builder::new().start(1)?, Builder::new().start(1)?];
    let order = Arc::new(Mutex::new(Vec::new()));
    let guard = order.lock()?;
    let tasks = Vec::from_iter((0..20).map(|number| {
        let (handle, order) = (runtimes[number % 2].handle(), order.clone());
        let task = handle.spawn(move || order.lock().map(|mut order| order.push(number))).unwrap();
        eventually(|| count_waiting(&handle, "a shared mutex") == number / 2 + 1);
        task
    }));
    tasks[7].cancel();
    tasks[7].wait()?;
    drop(guard);
    assert!(order.lock()?.iter().copied().eq((0..20).filter(|&number| number != 7)));
    Ok(())
}

#[test]
fn a_thread_keeps_its_place_between_tasks_even_if_it_wakes_for_no_reason() {
    let (permits, order) = (Semaphore::new(1), std::sync::Mutex::new(Vec::new()));
    let take =
        |who, count| permits.acquire_many(count).map(|_held| order.lock().unwrap().push(who));
    thread::scope(|threads| {
        on_real_time(|| {
            // The thread wants two, so the free one cannot be had once it waits.
            let thread = threads.spawn(|| take("thread", 2));
            eventually(|| permits.try_acquire().is_none());
            scope(|scope| {
                let task = scope.spawn(|| take("task", 1));
                settle();
                thread.thread().unpark();
                thread::sleep(5 * MILLISECOND);
                permits.add_permits(1);
                task.join()?
            })
        });
    });
    assert_eq!(order.into_inner().unwrap(), ["thread", "task"]);
}

#[test]
fn a_mutex_excludes_tasks_and_threads_across_waits() -> io::Result<()> {
    const ROUNDS: usize = 500;
    let (runtime, count) = (Builder::new().start(2)?, Arc::new(Mutex::new(0)));
    let add = |count: Arc<Mutex<usize>>| {
        (0..ROUNDS).try_for_each(|_| {
            let mut count = count.lock()?;
            let before = *count;
            yield_now().map(|()| *count = before + 1)
        })
    };
    let clones = || [(); 4].map(|()| count.clone());
    let tasks = clones().map(|count| runtime.handle().spawn(move || add(count)).unwrap());
    let threads = clones().map(|count| thread::spawn(move || add(count)));
    tasks.into_iter().try_for_each(|task| task.join()?)?;
    threads.into_iter().try_for_each(|thread| thread.join().unwrap())?;
    assert_eq!(*count.lock()?, 8 * ROUNDS);
    Ok(())
}

#[test]
fn a_guard_can_be_dropped_on_another_thread_and_a_panic_poisons_nothing() {
    let mut mutex = Mutex::from(1);
    let mut guard = mutex.try_lock().unwrap();
    assert_eq!(
        (format!("{mutex:?} {guard}"), mutex.try_lock().is_none()),
        (r#"Mutex("<locked>") 1"#.into(), true)
    );
    let fail = move || {
        *guard += 1;
        panic!("boom")
    };
    assert!(thread::scope(|threads| threads.spawn(fail).join().is_err()));
    assert_eq!((format!("{mutex:?}"), *mutex.get_mut()), ("Mutex(2)".into(), 2));
}

#[test]
fn a_waiter_that_gives_up_lets_those_behind_it_through() {
    on_virtual_time(|| {
        let permits = Semaphore::new(1);
        scope(|scope| {
            let greedy = scope.spawn(|| timeout(SECOND, || permits.acquire_many(2).map(drop)));
            let modest = scope.spawn(|| permits.acquire().map(drop));
            settle();
            assert!(!modest.is_finished());
            assert_kind(greedy.join()?, io::ErrorKind::TimedOut);
            modest.join()?
        })
    });
}

#[test]
fn thousands_of_waiters_are_cancelled_as_permits_come_and_none_is_lost() -> io::Result<()> {
    let (runtime, permits) = (Builder::new().start(2)?, Arc::new(Semaphore::new(0)));
    let wait = |permits: Arc<Semaphore>| runtime.handle().spawn(|| permits.acquire_owned());
    let tasks = Vec::from_iter((0..4000).map(|_| wait(permits.clone()).unwrap()));
    thread::scope(|threads| {
        threads.spawn(|| (0..3000).for_each(|_| permits.add_permits(1)));
        tasks.iter().for_each(|task| task.cancel());
    });
    let won = Vec::from_iter(tasks.into_iter().filter_map(|task| task.join().unwrap().ok()));
    assert_eq!(won.len() + permits.available_permits(), 3000);
    drop(won);
    assert_eq!(permits.available_permits(), 3000);
    Ok(())
}

#[test]
fn an_owned_permit_moves_into_a_spawned_task() {
    on_real_time(|| {
        let permits = Rc::new(sync::Semaphore::new(3));
        let (one, two) = (permits.clone().acquire_owned()?, permits.clone().acquire_many_owned(2)?);
        assert!(permits.clone().try_acquire_owned().is_none());
        spawn(move || (one.forget(), drop(two)));
        let _permit = permits.clone().acquire_owned()?;
        assert_eq!(permits.available_permits(), 1);
        Ok(())
    });
}

#[test]
fn a_latch_wakes_thousands_of_tasks_and_futures_and_threads() -> io::Result<()> {
    let (runtime, tokio) = (Builder::new().start(2)?, tokio::runtime::Runtime::new()?);
    let (handle, latch) = (runtime.handle(), Latch::new());
    let tasks = Vec::from_iter((0..2000).map(|number| {
        let latch = latch.clone();
        handle.spawn(move || if number % 2 == 0 { latch.wait() } else { block_on(&latch) }).unwrap()
    }));
    let (in_tokio, theirs) = (tokio.spawn(latch.clone()), latch.clone());
    let thread = thread::spawn(move || theirs.wait());
    eventually(|| count_waiting(&handle, "a latch") == 2000);
    assert!(!latch.is_set() && !in_tokio.is_finished() && !thread.is_finished());
    latch.set();
    tasks.into_iter().try_for_each(|task| task.join()?)?;
    tokio.block_on(in_tokio)?;
    thread.join().unwrap().and(latch.wait())
}

#[test]
fn a_latch_keeps_only_the_latest_waker_of_each_living_future_and_survives_a_panic_in_one() {
    struct Count(AtomicUsize);
    impl Wake for Count {
        fn wake(self: Arc<Self>) {
            assert_ne!(self.0.fetch_add(1, SeqCst), 0, "the first wake-up panics");
        }
    }
    let (latch, count) = (Latch::new(), Arc::new(Count(AtomicUsize::new(0))));
    let mut futures = vec![latch.clone(); 3];
    for future in [0, 1, 2, 0, 1] {
        let waker = Waker::from(count.clone());
        let polled =
            std::pin::Pin::new(&mut futures[future]).poll(&mut Context::from_waker(&waker));
        assert!(polled.is_pending());
    }
    futures.pop();
    assert_eq!(Arc::strong_count(&count), 3);
    latch.set();
    assert_eq!((count.0.load(SeqCst), Arc::strong_count(&count)), (2, 1));
}
