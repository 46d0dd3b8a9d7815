//! A future as an arm of `select!`.

use std::cell::Cell;
use std::future::pending;
use std::io::ErrorKind;
use std::pin::pin;

use futures_channel::oneshot;
use turnwise::{channel, future, select, sleep, spawn, time, timeout};

use crate::support::*;

#[test]
fn a_lent_future_keeps_its_progress_while_it_loses() {
    on_virtual_time(|| {
        let (start, mut ticks) = (time::now(), 0);
        let mut work = pin!(async {
            future::sleep(2500 * MILLISECOND).await;
            future::sleep(2 * SECOND).await;
            7
        });
        let output = loop {
            select! {
                future(&mut work) -> output => break output,
                sleep(SECOND) => ticks += 1,
            }?;
        };
        assert_eq!((output, ticks, time::now() - start), (7, 4, 4500 * MILLISECOND));
        Ok(())
    });
}

#[test]
fn a_given_future_is_dropped_when_it_loses_or_the_select_fails() {
    on_virtual_time(|| {
        let dropped = Cell::new(0);
        let hang = async || {
            let _guard = OnDrop(|| dropped.update(|count| count + 1));
            future::sleep(HOUR).await;
        };
        assert!(select! { future(hang()) => false, future(future::sleep(SECOND)) => true }?);
        assert!(select! { future(hang()) => false, default => true }?);
        assert_kind(timeout(SECOND, || select! { future(hang()) => () }), ErrorKind::TimedOut);
        assert_eq!(dropped.get(), 3);
        Ok(())
    });
}

#[test]
fn of_two_ready_futures_one_is_taken_and_the_other_keeps_its_output() {
    on_virtual_time(|| {
        let [(one, mut first), (two, mut second)] = [(); 2].map(|()| oneshot::channel());
        spawn(|| (one.send(1), two.send(2)));
        let (won, left) = select! {
            future(&mut first) -> number => (number, second.try_recv()),
            future(&mut second) -> number => (number, first.try_recv()),
        }?;
        assert_eq!(won.unwrap() + left.unwrap().unwrap(), 3);
        Ok(())
    });
}

#[test]
fn a_handle_is_an_arm_that_gives_the_result() {
    on_virtual_time(|| {
        let task = spawn(|| sleep(SECOND).map(|()| 7));
        assert_eq!(select! { future(task) -> result => result??, sleep(HOUR) => 0 }?, 7);
        Ok(())
    });
}

#[test]
fn a_message_that_comes_while_a_poll_is_parked_is_not_missed() {
    on_virtual_time(|| {
        for _ in 0..20 {
            let (sender, receiver) = channel::unbounded();
            let _open = sender.clone();
            spawn(move || sender.send(7));
            let parks = async { (sleep(SECOND), pending::<()>().await) };
            assert_eq!(select! { recv(receiver) -> it => it?, future(parks) => 0 }?, 7);
        }
        Ok(())
    });
}

#[test]
fn a_ready_future_always_beats_the_default() {
    on_real_time(|| {
        let past = time::now();
        for _ in 0..1000 {
            assert!(select! { future(future::sleep_until(past)) => true, default => false }?);
        }
        Ok(())
    });
}

#[test]
fn a_read_that_is_tried_once_at_a_time_finds_what_has_come() {
    on_real_time(|| {
        let ((near, far), mut buffer) = (local_pair()?, [0; 8]);
        let mut near = future::Io::new(near);
        let mut try_read = || select! { future(near.read(&mut buffer)) => true, default => false };
        for _ in 0..100 {
            assert!(!try_read()?);
            far.try_write(b"x")?;
            assert!(try_read()?);
        }
        Ok(())
    });
}
