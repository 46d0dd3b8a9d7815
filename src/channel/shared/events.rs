//! Waiting on a shared channel, as a task or as a thread.

use std::time::Instant;

use super::state::Channel;
use super::{RecvError, SendError, Side, TryRecvError, TrySendError};
use crate::channel::let_others_go_first;
use crate::scheduler::{self, Event, Key, Reason, Sleeper, Token};

impl<T> Channel<T> {
    #[inline]
    pub fn sending<'a>(&'a self, value: &'a mut Option<T>) -> Sending<'a, T> {
        Sending { waiting: Waiting::new(self, Side::Sending), value }
    }

    #[inline]
    pub fn receiving(&self) -> Receiving<'_, T> {
        Receiving { waiting: Waiting::new(self, Side::Receiving), value: None }
    }
}

/// One call's wait in one of a channel's lines. Each method takes the caller's `value`: a sender's is empty
/// afterwards if it has been sent, and a receiver's is full if one has come.
struct Waiting<'a, T> {
    channel: &'a Channel<T>,
    side: Side,
    key: Option<Key>,
    /// Whether the channel has woken this waiter before. If it must wait again, it is still the first.
    was_woken: bool,
}

impl<'a, T> Waiting<'a, T> {
    #[inline]
    fn new(channel: &'a Channel<T>, side: Side) -> Self {
        Waiting { channel, side, key: None, was_woken: false }
    }

    #[inline]
    fn enlist(&mut self, token: Token, value: &mut Option<T>) {
        self.key = self.channel.enlist(self.side, Sleeper::task(token), value, self.was_woken);
        if self.key.is_none() {
            scheduler::claim(token);
        }
    }

    #[inline]
    fn delist(&mut self, reason: Reason, value: &mut Option<T>) {
        let Some(key) = self.key.take() else { return };
        let departure = self.channel.delist(self.side, key);
        (*value, self.was_woken) = (departure.value, reason == Reason::EVENT);
        if self.was_woken && departure.could_get_ahead {
            let_others_go_first();
        }
    }

    fn block_thread(&mut self, until: Option<Instant>, value: &mut Option<T>) {
        let sleeper = Sleeper::this_thread();
        if let Some(key) = self.channel.enlist(self.side, sleeper, value, self.was_woken) {
            // A thread can wake for no reason, and that must not cost it its place.
            while Sleeper::block_thread(until) && !self.channel.has_woken(self.side, key) {}
            (*value, self.was_woken) = (self.channel.delist(self.side, key).value, true);
        }
    }
}

pub(super) struct Sending<'a, T> {
    waiting: Waiting<'a, T>,
    value: &'a mut Option<T>,
}

impl<T> Event for Sending<'_, T> {
    type Output = Result<(), SendError<T>>;

    fn label(&self) -> &'static str {
        "room in a shared channel"
    }

    #[inline]
    fn attempt(&mut self) -> Option<Self::Output> {
        TrySendError::as_attempt(self.waiting.channel.try_send(self.value.take()?), self.value)
    }

    fn enlist(&mut self, token: Token) {
        self.waiting.enlist(token, self.value);
    }

    fn delist(&mut self, reason: Reason) -> Option<Self::Output> {
        self.waiting.delist(reason, self.value);
        self.value.is_none().then_some(Ok(()))
    }

    fn block_thread(&mut self, until: Option<Instant>) -> Option<Self::Output> {
        self.waiting.block_thread(until, self.value);
        self.value.is_none().then_some(Ok(()))
    }
}

pub(super) struct Receiving<'a, T> {
    waiting: Waiting<'a, T>,
    value: Option<T>,
}

impl<T> Event for Receiving<'_, T> {
    type Output = Result<T, RecvError>;

    fn label(&self) -> &'static str {
        "a value from a shared channel"
    }

    #[inline]
    fn attempt(&mut self) -> Option<Self::Output> {
        TryRecvError::as_attempt(self.waiting.channel.try_recv())
    }

    fn enlist(&mut self, token: Token) {
        self.waiting.enlist(token, &mut self.value);
    }

    fn delist(&mut self, reason: Reason) -> Option<Self::Output> {
        self.waiting.delist(reason, &mut self.value);
        self.value.take().map(Ok)
    }

    fn block_thread(&mut self, until: Option<Instant>) -> Option<Self::Output> {
        self.waiting.block_thread(until, &mut self.value);
        self.value.take().map(Ok)
    }
}
