//! A channel within one scheduler.
//!
//! A value changes hands at the moment a waiter is claimed, so nobody can overtake a waiter.
//! Receivers wait only while the buffer is empty, and senders only while it is full.
//!
//! The forced inlining is for the benchmark row `trip-plain`.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem;

use super::{RecvError, SendError, Side, TryRecvError, TrySendError, let_others_go_first};
use crate::scheduler::{Event, Reason, Ticket, Token, Waiters};
use crate::steps;

pub(super) struct Channel<T>(RefCell<State<T>>);

struct State<T> {
    buffer: VecDeque<T>,
    capacity: usize,
    /// How many ends each side has.
    ends: [usize; 2],
    /// Waiting senders, each with the value that it offers.
    senders: Waiters<Option<T>>,
    /// Waiting receivers, each with a place for a value.
    receivers: Waiters<Option<T>>,
}

impl<T> Channel<T> {
    pub fn new(capacity: Option<usize>) -> Self {
        Channel(RefCell::new(State {
            buffer: VecDeque::new(),
            capacity: capacity.unwrap_or(usize::MAX),
            ends: [1, 1],
            senders: Waiters::new(),
            receivers: Waiters::new(),
        }))
    }

    pub fn len(&self) -> usize {
        self.0.borrow().buffer.len()
    }

    #[inline(always)]
    pub fn try_send(&self, value: T) -> Result<(), TrySendError<T>> {
        let state = &mut *self.0.borrow_mut();
        if let Some(place) = state.receivers.claim_next() {
            *place = Some(value);
        } else if state.ends[Side::Receiving as usize] == 0 {
            return Err(TrySendError::Disconnected(value));
        } else if state.buffer.len() < state.capacity {
            state.buffer.push_back(value);
        } else {
            return Err(TrySendError::Full(value));
        }
        Ok(())
    }

    #[inline]
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        let state = &mut *self.0.borrow_mut();
        state.take().ok_or(match state.has_senders() {
            true => TryRecvError::Empty,
            false => TryRecvError::Disconnected,
        })
    }

    pub fn add_end(&self, side: Side) {
        self.0.borrow_mut().ends[side as usize] += 1;
    }

    pub fn drop_end(&self, side: Side) {
        let mut state = self.0.borrow_mut();
        state.ends[side as usize] -= 1;
        match side {
            _ if state.ends[side as usize] > 0 => {}
            Side::Sending => state.receivers.claim_all(),
            Side::Receiving => {
                state.senders.claim_all();
                // The values are dropped after the borrow has ended, as their destructors may use this channel.
                let _values = mem::take(&mut state.buffer);
                drop(state);
            }
        }
    }

    #[inline]
    pub fn sending<'a>(&'a self, value: &'a mut Option<T>) -> Sending<'a, T> {
        Sending { channel: self, value, ticket: Ticket::default() }
    }

    #[inline]
    pub fn receiving(&self) -> Receiving<'_, T> {
        Receiving { channel: self, ticket: Ticket::default() }
    }
}

impl<T> State<T> {
    /// Whether a call from `side` would find a value, room or a partner.
    fn is_ready(&self, side: Side) -> bool {
        match side {
            Side::Sending => self.buffer.len() < self.capacity || !self.receivers.is_empty(),
            Side::Receiving => !self.buffer.is_empty() || !self.senders.is_empty(),
        }
    }

    #[inline]
    fn has_senders(&self) -> bool {
        self.ends[Side::Sending as usize] > 0
    }

    #[inline]
    fn take(&mut self) -> Option<T> {
        if !self.senders.is_empty() {
            self.admit_sender();
        }
        let value = self.buffer.pop_front()?;
        steps::halve_if_sparse(&mut self.buffer);
        Some(value)
    }

    /// Queues the longest waiting sender's value, in the room that a receive is about to make.
    #[inline(never)]
    fn admit_sender(&mut self) {
        self.buffer.extend(self.senders.claim_next().and_then(Option::take));
    }
}

pub(super) struct Sending<'a, T> {
    channel: &'a Channel<T>,
    /// Where the value is while it is not in the channel.
    value: &'a mut Option<T>,
    ticket: Ticket,
}

impl<T> Event for Sending<'_, T> {
    type Output = Result<(), SendError<T>>;

    #[inline]
    fn label(&self) -> &'static str {
        "room in a channel"
    }

    #[inline(always)]
    fn attempt(&mut self) -> Option<Self::Output> {
        TrySendError::as_attempt(self.channel.try_send(self.value.take()?), self.value)
    }

    #[inline]
    fn enlist(&mut self, token: Token) {
        self.ticket = self.channel.0.borrow_mut().senders.push(token, self.value.take());
    }

    #[inline(always)]
    fn delist(&mut self, _: Reason) -> Option<Self::Output> {
        let state = &mut *self.channel.0.borrow_mut();
        *self.value = state.senders.remove(self.ticket);
        if state.senders.has_only_served() && self.value.is_none() && state.is_ready(Side::Sending)
        {
            let_others_go_first();
        }
        self.value.is_none().then_some(Ok(()))
    }
}

pub(super) struct Receiving<'a, T> {
    channel: &'a Channel<T>,
    ticket: Ticket,
}

impl<T> Event for Receiving<'_, T> {
    type Output = Result<T, RecvError>;

    #[inline]
    fn label(&self) -> &'static str {
        "a value from a channel"
    }

    #[inline(always)]
    fn attempt(&mut self) -> Option<Self::Output> {
        let state = &mut *self.channel.0.borrow_mut();
        match state.take() {
            Some(value) => Some(Ok(value)),
            None if state.has_senders() => None,
            None => Some(Err(RecvError::Disconnected)),
        }
    }

    #[inline]
    fn enlist(&mut self, token: Token) {
        self.ticket = self.channel.0.borrow_mut().receivers.push(token, None);
    }

    #[inline(always)]
    fn delist(&mut self, _: Reason) -> Option<Self::Output> {
        let state = &mut *self.channel.0.borrow_mut();
        let value = state.receivers.remove(self.ticket)?;
        if state.receivers.has_only_served() && state.is_ready(Side::Receiving) {
            let_others_go_first();
        }
        Some(Ok(value))
    }
}
