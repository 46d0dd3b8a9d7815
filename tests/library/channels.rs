use std::rc::Rc;
use std::thread;

use turnwise::channel::{RecvError, SendError, TryRecvError, TrySendError, shared};
use turnwise::{inspect, run, scope, spawn, unblock};

use crate::support::*;

/// Both kinds of channel behave alike within a scheduler.
macro_rules! either_kind {
    ($kind:ident, $module:path) => {
        mod $kind {
            use $module as channel;

            use super::*;

            #[test]
            fn queued_values_come_before_disconnection() {
                on_real_time(|| {
                    let (sender, receiver) = channel::unbounded();
                    (0..500).try_for_each(|number| sender.clone().send(number))?;
                    assert_eq!(receiver.len(), 500);
                    drop(sender);
                    assert!(receiver.try_iter().eq(0..500));
                    assert_eq!(receiver.recv(), Err(RecvError::Disconnected));
                    assert_eq!(receiver.try_recv(), Err(TryRecvError::Disconnected));
                    Ok(())
                });
            }

            #[test]
            fn a_failed_send_gives_its_value_back() {
                on_virtual_time(|| {
                    let (sender, receiver) = channel::bounded(1);
                    sender.send(1)?;
                    assert_eq!(sender.try_send(2), Err(TrySendError::Full(2)));
                    assert_eq!(sender.send_timeout(3, HOUR), Err(SendError::TimedOut(3)));
                    let blocked = spawn(move || sender.send(4));
                    settle();
                    drop(receiver);
                    assert_eq!(blocked.join()?, Err(SendError::Disconnected(4)));
                    Ok(())
                });
            }

            #[test]
            fn a_rendezvous_holds_the_sender_until_a_receiver_comes() {
                on_virtual_time(|| {
                    let (sender, receiver) = channel::bounded(0);
                    assert_eq!(sender.try_send(1), Err(TrySendError::Full(1)));
                    let task = spawn(move || sender.send(2));
                    turnwise::sleep(HOUR)?;
                    assert!(!task.is_finished());
                    assert_eq!(receiver.recv()?, 2);
                    Ok(task.join()??)
                });
            }

            #[test]
            fn waiters_are_served_in_order() {
                for capacity in [0, 1, 3] {
                    on_real_time(|| {
                        let (sender, receiver) = &channel::bounded(capacity);
                        scope(|scope| {
                            let waiting =
                                [(); 5].map(|()| scope.spawn(|| receiver.recv().unwrap()));
                            settle();
                            (0..5).try_for_each(|number| sender.send(number))?;
                            assert_eq!(waiting.map(|task| task.join().unwrap()), [0, 1, 2, 3, 4]);
                            (0..9)
                                .for_each(|number| drop(scope.spawn(move || sender.send(number))));
                            settle();
                            assert!((0..9).map(|_| receiver.recv().unwrap()).eq(0..9));
                            Ok(())
                        })
                    });
                }
            }

            #[test]
            fn the_last_receiver_drops_what_is_queued() {
                let (value, (sender, receiver)) = (std::sync::Arc::new(()), channel::unbounded());
                sender.try_send(value.clone()).unwrap();
                drop(receiver);
                assert_eq!(std::sync::Arc::strong_count(&value), 1);
            }
        }
    };
}

either_kind!(local, turnwise::channel);
either_kind!(across_threads, turnwise::channel::shared);

#[test]
fn a_local_channel_carries_values_that_are_not_send() {
    let (sender, receiver) = turnwise::channel::unbounded();
    sender.try_send(Rc::new(4)).unwrap();
    assert_eq!(receiver.try_recv(), Ok(Rc::new(4)));
}

#[test]
fn schedulers_and_threads_exchange_every_value_once() {
    const EACH: usize = 2000;
    for capacity in [Some(0), Some(1), Some(16), None] {
        let (sender, receiver) = capacity.map_or_else(shared::unbounded, shared::bounded);
        let produce = |sender: &shared::Sender<usize>, first| {
            (first..first + EACH).for_each(|number| sender.send(number).unwrap());
        };
        let consume = || {
            let patient = || loop {
                match receiver.recv_timeout(MILLISECOND / 10) {
                    Err(RecvError::TimedOut) => {}
                    other => return other.ok(),
                }
            };
            Vec::from_iter(std::iter::from_fn(patient))
        };
        let mut seen = thread::scope(|threads| {
            let (for_thread, for_tasks) = (sender.clone(), sender);
            threads.spawn(move || produce(&for_thread, 0));
            threads.spawn(move || {
                let sender = &for_tasks;
                run(|| scope(|s| drop([1, 2].map(|n| s.spawn(move || produce(sender, n * EACH))))));
            });
            let in_thread = threads.spawn(consume);
            let in_tasks =
                run(|| scope(|s| [s.spawn(consume).join().unwrap(), consume()].concat()));
            [in_tasks, in_thread.join().unwrap()].concat()
        });
        seen.sort();
        assert!(seen.into_iter().eq(0..3 * EACH), "capacity {capacity:?}");
    }
}

#[test]
fn no_wake_up_is_lost_between_two_schedulers() {
    let ((ping, pinged), (pong, ponged)) = (shared::bounded(1), shared::bounded(0));
    let echo =
        thread::spawn(move || run(|| while pinged.recv().is_ok_and(|n| pong.send(n).is_ok()) {}));
    on_real_time(|| {
        for number in 0..5000 {
            ping.send(number)?;
            assert_eq!(ponged.recv()?, number);
        }
        Ok(())
    });
    drop(ping);
    echo.join().unwrap();
}

#[test]
fn a_burst_of_sends_costs_one_notification() {
    on_real_time(|| {
        let (sender, receiver) = shared::unbounded();
        let burst = thread::spawn(move || {
            thread::sleep(20 * MILLISECOND);
            (0..10_000).for_each(|number| sender.send(number).unwrap());
        });
        assert_eq!(receiver.recv()?, 0);
        burst.join().unwrap();
        assert!((1..10_000).all(|number| receiver.recv() == Ok(number)));
        assert!(inspect::stats().notifications <= 1);
        unblock(|| ())
    });
}

#[test]
fn a_long_shared_channel_keeps_each_senders_order_between_threads() {
    const EACH: u32 = 100_000;
    let (sender, receiver) = turnwise::channel::shared::unbounded();
    let receive = || {
        let (mut last, mut count) = ([0; 2], 0);
        for (who, number) in receiver.iter().map(Result::unwrap) {
            assert!(number > std::mem::replace(&mut last[who as usize], number));
            count += 1;
            if count % 20_000 == 1 {
                std::thread::sleep(10 * MILLISECOND);
            }
        }
        count
    };
    std::thread::scope(|threads| {
        for (who, sender) in [(0_u8, sender.clone()), (1, sender)] {
            threads.spawn(move || (1..=EACH).try_for_each(|number| sender.send((who, number))));
        }
        let counts = [(); 2].map(|()| threads.spawn(receive)).map(|it| it.join().unwrap());
        assert_eq!(counts.iter().sum::<u32>(), 2 * EACH);
    });
}
