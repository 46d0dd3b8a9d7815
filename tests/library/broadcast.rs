//! `channel::broadcast`.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::thread;

use turnwise::channel::broadcast::{self, RecvError, TryRecvError};
use turnwise::{Builder, inspect, scope, spawn, timeout, yield_now};

use crate::support::*;

#[test]
fn each_receiver_gets_what_was_sent_since_it_subscribed_and_then_the_end() {
    let (sender, first) = broadcast::channel(8);
    assert_eq!(sender.send(1), 1);
    let (second, other_sender) = (sender.subscribe(), sender.clone());
    assert_eq!(sender.send(2), 2);
    drop(sender);
    assert_eq!([second.try_recv(), second.try_recv()], [Ok(2), Err(TryRecvError::Empty)]);
    assert_eq!(second.recv_timeout(MILLISECOND), Err(RecvError::TimedOut));
    drop(other_sender);
    assert_eq!([(); 3].map(|()| first.recv()), [Ok(1), Ok(2), Err(RecvError::Disconnected)]);
    assert_eq!(second.try_recv(), Err(TryRecvError::Disconnected));
    assert_has(panic_of(|| broadcast::channel::<u8>(0)), "at least one");
}

#[test]
fn a_slow_receiver_is_told_what_it_has_missed_and_harms_no_other() {
    let (sender, slow) = broadcast::channel(3);
    let fast = sender.subscribe();
    for number in 0..10 {
        sender.send(number);
        assert_eq!(fast.recv(), Ok(number));
    }
    assert_eq!([(); 4].map(|()| slow.recv()), [Err(RecvError::Lagged(7)), Ok(7), Ok(8), Ok(9)]);
    let error = io::Error::from(RecvError::Lagged(7));
    assert_eq!(error.kind(), ErrorKind::ConnectionAborted);
    assert_has(error, "missed 7");
}

#[test]
fn a_weighted_channel_keeps_what_fits_and_always_the_latest() {
    let (sender, receiver) = broadcast::weighted(5, |text: &&str| text.len());
    let all = || {
        Vec::from_iter(
            (0..).map(|_| receiver.try_recv()).take_while(|it| *it != Err(TryRecvError::Empty)),
        )
    };
    assert_eq!(["abc", "de", "f"].map(|text| sender.send(text)), [1; 3]);
    assert_eq!(all(), [Err(TryRecvError::Lagged(1)), Ok("de"), Ok("f")]);
    assert_eq!(["g", "too heavy"].map(|text| sender.send(text)), [1; 2]);
    assert_eq!(all(), [Err(TryRecvError::Lagged(1)), Ok("too heavy")]);
    assert_eq!([""; 6].map(|text| sender.send(text)), [1; 6]);
    assert_eq!(all()[0], Err(TryRecvError::Lagged(1)));
}

#[test]
fn a_value_is_dropped_once_nobody_can_take_it() {
    let (value, (sender, first)) = (Arc::new(()), broadcast::channel(8));
    let second = sender.subscribe();
    sender.send(value.clone());
    sender.send(value.clone());
    drop((first.recv(), second.recv(), second.recv()));
    assert_eq!(Arc::strong_count(&value), 2);
    drop(first);
    assert_eq!(Arc::strong_count(&value), 1);
    drop(second);
    assert_eq!((sender.send(value.clone()), Arc::strong_count(&value)), (0, 1));
}

#[test]
fn a_value_may_use_the_channel_as_it_is_cloned_or_dropped() {
    struct Nosy(broadcast::Sender<Option<Nosy>>);
    impl Clone for Nosy {
        fn clone(&self) -> Nosy {
            Nosy(self.0.clone())
        }
    }
    let (sender, receiver) = broadcast::channel(1);
    let _second = sender.subscribe();
    sender.send(Some(Nosy(sender.clone())));
    assert!(receiver.recv().is_ok_and(|it| it.is_some()));
    assert_eq!(sender.send(None), 2);
}

#[test]
fn thousands_of_waiters_wake_in_order_and_those_that_gave_up_lose_nothing() {
    on_virtual_time(|| {
        let ((sender, _), order) = (broadcast::channel(1), Trace::default());
        let receivers = Vec::from_iter((0..3000).map(|_| sender.subscribe()));
        scope(|scope| {
            for (number, receiver) in receivers.iter().enumerate() {
                let (order, limit) = (&order, if number % 3 == 0 { SECOND } else { HOUR });
                scope
                    .spawn(move || timeout(limit, || receiver.recv()).map(|()| order.note(number)));
            }
            turnwise::sleep(2 * SECOND)?;
            assert_has(inspect::dump(), "a value from a broadcast");
            io::Result::Ok(sender.send(()))
        })?;
        let expected = Trace::default();
        (0..3000).filter(|number| number % 3 != 0).for_each(|number| expected.note(number));
        assert_eq!(order.text(), expected.text());
        assert_eq!(receivers.iter().filter(|it| it.try_recv().is_ok()).count(), 1000);
        Ok(())
    });
}

#[test]
fn tasks_on_two_cores_and_threads_account_for_every_value() -> io::Result<()> {
    const EACH: u64 = 5000;
    let (runtime, (sender, _)) = (Builder::new().start(2)?, broadcast::channel::<(usize, u64)>(64));
    let count = |receiver: broadcast::Receiver<(usize, u64)>| {
        let (mut seen, mut next) = (0, [0; 2]);
        loop {
            match receiver.recv() {
                Ok((from, number)) => {
                    assert!(number >= next[from]);
                    (seen, next[from]) = (seen + 1, number + 1);
                }
                Err(RecvError::Lagged(missed)) => seen += missed,
                Err(_) => return seen,
            }
        }
    };
    let receivers = [(); 8].map(|()| sender.subscribe());
    let tasks = receivers.map(|receiver| runtime.handle().spawn(move || count(receiver)));
    let (receiver, other_sender) = (sender.subscribe(), sender.clone());
    let thread = thread::spawn(move || count(receiver));
    thread::spawn(move || (0..EACH).for_each(|number| _ = other_sender.send((0, number))));
    let send = move || (0..EACH).try_for_each(|number| (sender.send((1, number)), yield_now()).1);
    turnwise::run(|| spawn(send).join())??;
    assert_eq!(thread.join().unwrap(), 2 * EACH);
    for task in tasks {
        assert_eq!(task?.join()?, 2 * EACH);
    }
    Ok(())
}
