//! A waker is harmless, whoever uses it and whenever.

use std::cell::Cell;
use std::future::poll_fn;
use std::io::{self, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;

use futures_channel::{mpsc::unbounded, oneshot};
use turnwise::coroutine::{Coroutine, Yielder};
use turnwise::{block_on, future, inspect, run, scope, sleep, spawn, time, yield_now};

use super::own_waker;
use crate::support::*;

/// Counts its polls, and is ready at the `last`.
fn counting(polls: &Cell<u32>, last: u32, each: impl Fn(&Waker)) -> impl Future<Output = ()> {
    poll_fn(move |context| {
        polls.update(|polls| polls + 1);
        each(context.waker());
        if polls.get() == last { Poll::Ready(()) } else { Poll::Pending }
    })
}

/// Checks that `disturb` wakes neither a pending future nor a parked task.
fn assert_nobody_is_woken(disturb: impl FnOnce()) -> io::Result<()> {
    let polls = Cell::new(0);
    scope(|scope| {
        let bystanders = [(); 4].map(|()| scope.spawn_future(counting(&polls, 0, |_| ())));
        let sleeper = scope.spawn(|| sleep(HOUR));
        settle();
        disturb();
        sleep(SECOND)?;
        assert_eq!((polls.get() as usize, sleeper.is_finished()), (bystanders.len(), false));
        scope.cancel();
        Ok(())
    })
}

#[test]
fn a_stale_waker_wakes_none_of_the_tasks_that_come_after_its_own() {
    on_virtual_time(|| {
        let ended = future::spawn(own_waker()).join()??;
        let (sender, receiver) = mpsc::channel();
        let task = future::spawn(async move {
            sender.send(own_waker().await).unwrap();
            std::future::pending::<()>().await;
        });
        settle();
        task.cancel();
        assert_cancelled(task.join()?);
        let cancelled = receiver.recv().unwrap();
        assert_nobody_is_woken(|| {
            for waker in [ended, cancelled] {
                waker.wake_by_ref();
                thread::spawn(|| waker.wake()).join().unwrap();
            }
        })
    });
}

#[test]
fn a_waker_from_a_run_that_has_ended_does_nothing() {
    let waker = run(|| future::spawn(own_waker()).join()).unwrap().unwrap();
    on_virtual_time(|| assert_nobody_is_woken(|| waker.wake_by_ref()));
    waker.wake();
}

#[test]
fn many_wake_ups_make_one_poll_and_no_system_call() {
    on_virtual_time(|| {
        let (polls, latest) = (Cell::new(0), Cell::new(None));
        scope(|scope| {
            scope.spawn_future(counting(&polls, 3, |waker| latest.set(Some(waker.clone()))));
            scope.spawn(|| {
                for expected in [2, 3] {
                    let waker = latest.take().unwrap();
                    (0..100).for_each(|_| waker.wake_by_ref());
                    settle();
                    assert_eq!(polls.get(), expected);
                }
            });
        });
        let (sender, receiver) = oneshot::channel();
        spawn(|| sender.send(1));
        assert_eq!(block_on(receiver)?, Ok(1));
        assert_eq!(inspect::stats().notifications, 0);
        Ok(())
    });
}

#[test]
fn a_wake_up_during_a_poll_brings_one_more_and_ends_no_blocking_call() {
    on_virtual_time(|| {
        let (polls, start) = (Cell::new(0), time::now());
        let wake_and_sleep = |waker: &Waker| {
            let waker = waker.clone();
            match polls.get() {
                1 => waker.wake(),
                2 => drop(spawn(|| waker.wake())),
                _ => drop(spawn(|| thread::spawn(|| waker.wake()).join())),
            }
            sleep(SECOND).unwrap();
        };
        scope(|scope| scope.spawn_future(counting(&polls, 4, wake_and_sleep)).join())??;
        assert_eq!((polls.get(), time::now() - start), (4, 4 * SECOND));
        Ok(())
    });
}

#[test]
fn a_future_that_always_wakes_itself_starves_nobody_and_can_be_cancelled() {
    in_both_idle_modes(|| {
        let (polls, (mut near, mut far)) = (Cell::new(0), local_pair()?);
        let restless = || counting(&polls, 0, Waker::wake_by_ref);
        scope(|scope| {
            let tasks = [
                scope.spawn_future(restless()),
                scope.spawn(|| block_on(restless())),
                scope.spawn(|| turnwise::select! { future(restless()) => () }),
            ];
            let writer = thread::spawn(move || far.write_all(b"x"));
            sleep(MILLISECOND)?;
            near.read_exact(&mut [0])?;
            let before = polls.get();
            yield_now()?;
            assert_eq!(polls.get() - before, 3, "each has one poll in a round");
            scope.cancel();
            tasks.into_iter().for_each(|task| assert_cancelled(task.join().unwrap()));
            writer.join().unwrap()
        })
    });
}

#[test]
fn futures_in_two_runs_lose_no_wake_up_from_each_other() {
    let ((ping, mut pinged), (pong, mut ponged)) = (unbounded(), unbounded());
    let echo = async move {
        while let Ok(number) = pinged.recv().await {
            pong.unbounded_send(number).unwrap();
        }
    };
    let other = thread::spawn(|| on_real_time(|| future::spawn(echo).join()?));
    on_real_time(|| {
        let ask = async move {
            for number in 0..5000 {
                ping.unbounded_send(number).unwrap();
                assert_eq!(ponged.recv().await, Ok(number));
            }
        };
        future::spawn(ask).join()?
    });
    other.join().unwrap();
}

#[test]
fn a_storm_of_wake_ups_from_another_thread_cuts_no_sleep_short() {
    in_both_idle_modes(|| {
        let is_over = Arc::new(AtomicBool::new(false));
        let task = future::spawn(async move {
            let (waker, theirs) = (own_waker().await, is_over.clone());
            let storm = thread::spawn(move || {
                while !theirs.load(SeqCst) {
                    waker.wake_by_ref();
                    thread::yield_now();
                }
            });
            for _ in 0..10 {
                let start = time::now();
                sleep(MILLISECOND).unwrap();
                future::sleep(MILLISECOND).await;
                assert!(time::now() - start >= 2 * MILLISECOND);
            }
            is_over.store(true, SeqCst);
            storm.join().unwrap();
        });
        task.join()?
    });
}

#[test]
fn a_waker_that_another_thread_holds_is_no_deadlock() {
    in_both_idle_modes(|| {
        let (sender, receiver) = oneshot::channel();
        let task = future::spawn(receiver);
        settle();
        let late = thread::spawn(|| (thread::sleep(20 * MILLISECOND), sender.send(1)));
        assert_eq!(task.join()??, Ok(1));
        late.join().map(drop).map_err(|_| unreachable!())
    });
}

#[test]
fn block_on_follows_its_coroutine_to_another_task() {
    on_virtual_time(|| {
        let mut coroutine = Coroutine::new(|yielder: &Yielder<(), ()>, ()| {
            block_on(async {
                yielder.suspend(()).unwrap();
                future::sleep(SECOND).await;
            })
        });
        let start = time::now();
        assert!(coroutine.next().is_some());
        assert!(spawn(move || coroutine.next().is_none()).join()?);
        assert_eq!(time::now() - start, SECOND);
        Ok(())
    });
}

#[test]
fn a_strangers_waker_that_panics_stops_nothing() {
    struct Bomb;
    impl Wake for Bomb {
        fn wake(self: Arc<Self>) {
            panic!("in a waker");
        }
    }
    on_virtual_time(|| {
        let (waker, (near, mut far)) = (Waker::from(Arc::new(Bomb)), local_pair()?);
        let context = &mut Context::from_waker(&waker);
        let (mut nap, mut near) = (Box::pin(future::sleep(SECOND)), future::Io::new(near));
        let mut join = Box::pin(spawn(|| 1).into_future());
        assert!(
            nap.as_mut().poll(context).is_pending() && join.as_mut().poll(context).is_pending()
        );
        assert!(near.poll_read(context, &mut [0]).is_pending());
        far.write_all(b"x")?;
        sleep(HOUR)?;
        assert_eq!(block_on(async { (nap.await, join.await.unwrap()) })?, ((), 1));
        block_on(near.read(&mut [0]))?.map(|count| assert_eq!(count, 1))
    });
}
