//! Waiting on a shared channel, as a task or as a thread.

use std::time::Instant;

use super::state::{Channel, Party};
use super::{RecvError, SendError, Side, TryRecvError, TrySendError};
use crate::scheduler::inbox::{Expecting, Sleeper};
use crate::scheduler::queue::Key;
use crate::scheduler::token::{Gate, Reason, Token};
use crate::scheduler::wait::Event;

impl<T> Channel<T> {
    #[inline]
    pub fn sending<'a>(&'a self, value: &'a mut Option<T>) -> Sending<'a, T> {
        Sending { seat: Seat { channel: self, side: Side::Sending, key: None }, value }
    }

    #[inline]
    pub fn receiving(&self) -> Receiving<'_, T> {
        Receiving { seat: Seat { channel: self, side: Side::Receiving, key: None }, value: None }
    }
}

/// A place among a channel's waiters. In a rendezvous, `value` goes in with it and comes out changed.
struct Seat<'a, T> {
    channel: &'a Channel<T>,
    side: Side,
    key: Option<(Key, Expecting)>,
}

impl<T> Seat<'_, T> {
    fn take(&mut self, sleeper: Sleeper, gate: Option<Gate>, value: &mut Option<T>) -> Option<Key> {
        let party = Party { sleeper, value: value.take_if(|_| gate.is_some()), gate };
        self.channel.enlist(self.side, party).map_err(|back| *value = back.or(value.take())).ok()
    }

    fn leave(&mut self, key: Key, will_attempt: bool, value: &mut Option<T>) {
        *value = self.channel.delist(self.side, key, will_attempt).or(value.take());
    }

    fn enlist(&mut self, token: Token, value: &mut Option<T>) {
        let (gate, remote) = self.channel.is_rendezvous().then(|| token.gated()).unzip();
        match self.take(Sleeper::task(remote.unwrap_or(token)), gate, value) {
            Some(key) => self.key = Some((key, Expecting::new())),
            None => drop(token.claim()),
        }
    }

    fn delist(&mut self, reason: Reason, value: &mut Option<T>) {
        if let Some((key, _expecting)) = self.key.take() {
            self.leave(key, reason == Reason::EVENT, value);
        }
    }

    fn block_thread(&mut self, until: Option<Instant>, value: &mut Option<T>) {
        let gate = self.channel.is_rendezvous().then(Gate::default);
        if let Some(key) = self.take(Sleeper::this_thread(), gate, value) {
            Sleeper::block_thread(until);
            self.leave(key, true, value);
        }
    }
}

pub(super) struct Sending<'a, T> {
    seat: Seat<'a, T>,
    value: &'a mut Option<T>,
}

impl<T> Event for Sending<'_, T> {
    type Output = Result<(), SendError<T>>;

    fn label(&self) -> &'static str {
        "room in a shared channel"
    }

    #[inline]
    fn attempt(&mut self) -> Option<Self::Output> {
        TrySendError::settle(self.seat.channel.try_send(self.value.take()?), self.value)
    }

    fn enlist(&mut self, token: Token) {
        self.seat.enlist(token, self.value);
    }

    fn delist(&mut self, reason: Reason) -> Option<Self::Output> {
        self.seat.delist(reason, self.value);
        self.value.is_none().then_some(Ok(()))
    }

    fn block_thread(&mut self, until: Option<Instant>) -> Option<Self::Output> {
        self.seat.block_thread(until, self.value);
        self.value.is_none().then_some(Ok(()))
    }
}

pub(super) struct Receiving<'a, T> {
    seat: Seat<'a, T>,
    value: Option<T>,
}

impl<T> Event for Receiving<'_, T> {
    type Output = Result<T, RecvError>;

    fn label(&self) -> &'static str {
        "a value from a shared channel"
    }

    #[inline]
    fn attempt(&mut self) -> Option<Self::Output> {
        TryRecvError::settle(self.seat.channel.try_recv())
    }

    fn enlist(&mut self, token: Token) {
        self.seat.enlist(token, &mut self.value);
    }

    fn delist(&mut self, reason: Reason) -> Option<Self::Output> {
        self.seat.delist(reason, &mut self.value);
        self.value.take().map(Ok)
    }

    fn block_thread(&mut self, until: Option<Instant>) -> Option<Self::Output> {
        self.seat.block_thread(until, &mut self.value);
        self.value.take().map(Ok)
    }
}
