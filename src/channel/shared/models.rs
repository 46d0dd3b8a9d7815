//! Loom models of the shared channel. Loom fails a model in which a thread blocks for ever.

use std::sync::Arc;

use loom::thread::{JoinHandle, spawn};

use super::state::Channel;
use super::{RecvError, Side};
use crate::scheduler::{Event, Sleeper};

type Shared = Arc<Channel<u8>>;

fn model(capacities: &[Option<usize>], test: fn(Shared)) {
    for &capacity in capacities {
        let mut builder = loom::model::Builder::new();
        builder.preemption_bound = Some(3);
        builder.check(move || test(Arc::new(Channel::new(capacity))));
    }
}

fn beside<T: 'static>(
    channel: &Shared,
    work: impl FnOnce(&Shared) -> T + 'static,
) -> JoinHandle<T> {
    let channel = channel.clone();
    spawn(move || work(&channel))
}

/// What `wait` does outside a task.
fn block_on<E: Event>(mut event: E) -> E::Output {
    loop {
        if let Some(output) = event.attempt().or_else(|| event.block_thread(None)) {
            return output;
        }
    }
}

fn send(channel: &Shared, value: u8) -> bool {
    block_on(channel.sending(&mut Some(value))).is_ok()
}

fn recv(channel: &Shared) -> Result<u8, RecvError> {
    block_on(channel.receiving())
}

#[test]
fn values_come_in_order_and_then_the_disconnection() {
    model(&[Some(0), Some(1), None], |channel| {
        beside(&channel, |channel| {
            assert!(send(channel, 1) && send(channel, 2));
            channel.drop_end(Side::Sending);
        });
        assert_eq!([(); 3].map(|()| recv(&channel)), [Ok(1), Ok(2), Err(RecvError::Disconnected)]);
    });
}

#[test]
fn no_wake_up_is_lost_in_either_direction() {
    model(&[Some(1), None], |channel| {
        beside(&channel, |channel| send(channel, 1));
        assert_eq!(recv(&channel), Ok(1));
    });
    model(&[Some(1)], |channel| {
        assert!(send(&channel, 1));
        beside(&channel, |channel| channel.try_recv());
        assert!(send(&channel, 2));
    });
}

#[test]
fn two_senders_each_get_their_value_through_once() {
    model(&[Some(0), Some(1)], |channel| {
        (1..=2).for_each(|value| drop(beside(&channel, move |channel| send(channel, value))));
        assert_eq!(recv(&channel).unwrap() + recv(&channel).unwrap(), 3);
    });
}

#[test]
fn a_sender_gets_its_value_back_when_the_last_receiver_goes() {
    model(&[Some(0), Some(1)], |channel| {
        let _ = channel.try_send(1);
        beside(&channel, |channel| channel.drop_end(Side::Receiving));
        // It may also slip into the room that the dropped values leave. It must not hang.
        let outcome = block_on(channel.sending(&mut Some(2)));
        assert!(outcome.is_ok() && channel.len() == 1 || outcome.unwrap_err().into_inner() == 2);
    });
}

#[test]
fn a_waiter_is_served_beside_a_rival_that_takes_the_only_value_and_puts_it_back() {
    model(&[Some(1)], |channel| {
        assert!(send(&channel, 7));
        let rival = beside(&channel, |channel| {
            (0..2).for_each(|_| {
                channel.try_recv().into_iter().for_each(|it| assert!(send(channel, it)))
            });
        });
        let [waiter, mailbox] = Sleeper::arms_of_a_parked_task();
        let key = channel.enlist(Side::Receiving, waiter, &mut None, false).unwrap();
        rival.join().unwrap();
        assert_eq!(
            (channel.delist(Side::Receiving, key).value, mailbox.count_mail()),
            (Some(7), 1)
        );
    });
}

#[test]
fn a_value_that_races_a_cancellation_is_either_handed_over_or_kept() {
    model(&[Some(0), Some(1)], |channel| {
        let [waiter, mut canceller] = Sleeper::arms_of_a_parked_task();
        let key = channel.enlist(Side::Receiving, waiter, &mut None, false).unwrap();
        let sender = beside(&channel, |channel| channel.try_send(7).is_ok());
        let is_cancelled = canceller.reserve();
        let is_sent = sender.join().unwrap();
        let handed = channel.delist(Side::Receiving, key).value;
        assert_eq!((handed.is_none(), canceller.count_mail() == 0), (is_cancelled, is_cancelled));
        assert_eq!(usize::from(handed.is_some()) + channel.len(), usize::from(is_sent));
    });
}

#[test]
fn of_two_arms_that_are_fed_at_once_one_gets_a_value() {
    model(&[Some(1)], |first| {
        let channels = [first, Arc::new(Channel::new(Some(1)))];
        let mut arms = Sleeper::arms_of_a_parked_task::<3>().into_iter();
        let mut enlist = |it: &Shared| it.enlist(Side::Receiving, arms.next()?, &mut None, false);
        let keys = channels.each_ref().map(|channel| enlist(channel).unwrap());
        let senders =
            channels.each_ref().map(|channel| beside(channel, |channel| send(channel, 7)));
        assert!(senders.into_iter().all(|sender| sender.join().unwrap()));
        let handed = [0, 1].map(|arm| channels[arm].delist(Side::Receiving, keys[arm]).value);
        assert_eq!(handed.iter().flatten().count(), 1);
        assert_eq!(
            (channels[0].len() + channels[1].len(), arms.next().unwrap().count_mail()),
            (1, 1)
        );
    });
}
