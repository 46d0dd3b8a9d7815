use std::io::{self, Read};
use std::time::Duration;

use turnwise::channel::{self, RecvError, shared};
use turnwise::{inspect, run, select, sleep, spawn, time};

use crate::support::*;

#[test]
fn of_two_channels_that_fill_in_one_round_one_keeps_its_value() {
    on_real_time(|| {
        let ((first, a), (second, b)) = (channel::bounded(1), channel::bounded(1));
        spawn(move || (second.send(2), first.send(1)));
        let got = select! {
            recv(a) -> value => value,
            recv(b) -> value => value,
        }?;
        assert_eq!((got, a.try_recv()), (Ok(2), Ok(1)));
        Ok(())
    });
}

#[test]
fn the_choice_is_fair_and_repeatable() {
    let choices = || {
        let full = [0, 1, 2].map(|index| {
            let (sender, receiver) = channel::unbounded();
            (0..3000).for_each(|_| sender.try_send(index).unwrap());
            receiver
        });
        let (_sender, never) = channel::unbounded();
        let choose = |_| {
            let choice = select! {
                recv(never) -> index => index,
                recv(full[0]) -> index => index,
                recv(full[1]) -> index => index,
                recv(full[2]) -> index => index,
            };
            choice.unwrap().unwrap()
        };
        (Vec::from_iter((0..3000).map(choose)), inspect::stats().spawned)
    };
    let (first, spawned) = run(choices);
    assert!(first == run(choices).0 && spawned == 1);
    for index in 0..3 {
        assert!((900..1100).contains(&first.iter().filter(|&&choice| choice == index).count()));
    }
}

#[test]
fn biased_prefers_the_first_and_default_needs_no_other() {
    on_real_time(|| {
        let ((first, a), (second, b)) = (channel::unbounded(), shared::unbounded());
        for _ in 0..10 {
            first.send('a')?;
            second.send('b')?;
        }
        let mut order = String::new();
        loop {
            select! {
                biased;
                recv(a) -> letter => order.push(letter?),
                recv(b) -> letter => order.push(letter?),
                default => break,
            }?;
        }
        assert_eq!(order, "aaaaaaaaaabbbbbbbbbb");
        Ok(())
    });
}

#[test]
fn exactly_one_send_takes_effect() {
    on_real_time(|| {
        let ((first, a), (second, b)) = (channel::bounded(0), shared::bounded(0));
        let taker = spawn(move || (b.recv(), a.try_recv().is_ok()));
        let mut kept = Some(String::from("kept"));
        select! {
            send_from(first, &mut kept) => panic!("nobody receives this"),
            send(second, 2) -> sent => sent?,
        }?;
        assert_eq!((taker.join()?, kept.as_deref()), ((Ok(2), false), Some("kept")));
        Ok(())
    });
}

#[test]
fn it_does_not_meet_itself_on_a_rendezvous() {
    on_virtual_time(|| {
        let ((sender, receiver), (far_sender, far_receiver)) =
            (channel::bounded(0), shared::bounded(0));
        let start = time::now();
        select! {
            send(sender, 1) => panic!("sent"),
            recv(receiver) => panic!("received"),
            send(far_sender, 1) => panic!("sent"),
            recv(far_receiver) => panic!("received"),
            sleep(HOUR) => {}
            sleep_until(start + 2 * HOUR) => panic!("late"),
        }?;
        assert_eq!(time::now() - start, HOUR);
        Ok(())
    });
}

#[test]
fn joins_sockets_and_disconnection_are_arms() {
    in_both_idle_modes(|| {
        let ((mut near, far), (sender, receiver)) = (tcp_pair()?, channel::bounded::<()>(0));
        let task = spawn(move || sleep(MILLISECOND).map(|()| far));
        let far = select! {
            finished(task) => task.join()??,
            readable(near) => panic!("nothing was sent"),
        }?;
        select! { writable(far) -> ready => ready.and_then(|()| far.try_write(b"x"))? }?;
        select! {
            readable(near) -> ready => ready?,
            recv(receiver) => panic!("nothing was sent"),
        }?;
        near.read_exact(&mut [0])?;
        spawn(move || drop(sender));
        let ended = select! { recv(receiver) -> ended => ended, sleep(HOUR) => Ok(()) }?;
        assert_eq!(ended, Err(RecvError::Disconnected));
        io::Result::Ok(())
    });
}

#[test]
fn a_quiet_socket_arm_does_not_hide_the_others() {
    in_both_idle_modes(|| {
        let ((near, _far), (sender, receiver)) = (tcp_pair()?, channel::bounded(0));
        let task = spawn(move || select! { readable(near) => None, recv(receiver) -> n => n.ok() });
        (0..10).try_for_each(|_| turnwise::yield_now())?;
        assert_eq!((sender.try_send(1), task.join()??), (Ok(()), Some(1)));
        Ok(())
    });
}

#[test]
fn a_cancelled_select_takes_no_arm() {
    on_real_time(|| {
        let (sender, receiver) = channel::unbounded();
        sender.send(1)?;
        let task = spawn(move || (select! { recv(receiver) => (), default => () }, receiver.len()));
        task.cancel();
        let (selected, queued) = task.join()?;
        assert_cancelled(selected);
        assert_eq!(queued, 1);
        Ok(())
    });
}

/// Dropping a result is user code, which must not run where a wait ends.
#[test]
fn an_arm_that_has_happened_does_not_wait_again() {
    use turnwise::__select::{Arm, RecvArm, choose};
    on_real_time(|| {
        let (sender, receiver) = channel::unbounded();
        sender.send(1)?;
        let mut arm = Arm::new(Some(receiver.event()));
        (0..2).try_for_each(|_| choose(&mut [arm.erased()], true, false))?;
        assert_eq!(arm.into_output(), Some(Ok(1)));
        Ok(())
    });
}

#[test]
fn a_timer_arm_that_is_due_is_ready_at_once() {
    on_virtual_time(|| {
        let ((sender, busy), now) = (channel::unbounded(), time::now());
        (0..2).try_for_each(|_| sender.send(()))?;
        let timer_wins = [
            select! { biased; sleep_until(now) => true, recv(busy) => false }?,
            select! { biased; sleep(Duration::ZERO) => true, recv(busy) => false }?,
            select! { sleep_until(now - SECOND) => true, default => false }?,
            select! { biased; recv(busy) => false, sleep_until(now) => true }?,
            select! { biased; sleep_until(now + SECOND) => true, recv(busy) => false }?,
            select! { sleep(SECOND) => true, default => false }?,
        ];
        assert_eq!((timer_wins, time::now()), ([true, true, true, false, false, false], now));
        Ok(())
    });
}
