//! Events that are made of other events. Their closures must run no user code.

use std::io;
use std::time::Instant;

use super::event::Event;
use crate::scheduler::task::{Reason, SYSTEM_CALL, Token, claim};

/// `None` never happens.
impl<E: Event> Event for Option<E> {
    type Output = E::Output;

    fn label(&self) -> &'static str {
        self.as_ref().map_or("nothing", E::label)
    }

    #[inline]
    fn cost(&self) -> u8 {
        self.as_ref().map_or(1, E::cost)
    }

    #[inline]
    fn runs_user_code(&self) -> bool {
        self.as_ref().is_some_and(E::runs_user_code)
    }

    #[inline]
    fn attempt(&mut self) -> Option<E::Output> {
        self.as_mut()?.attempt()
    }

    #[inline]
    fn enlist(&mut self, token: Token) {
        if let Some(event) = self {
            event.enlist(token);
        }
    }

    #[inline]
    fn delist(&mut self, reason: Reason) -> Option<E::Output> {
        self.as_mut()?.delist(reason)
    }
}

/// An event, and what to make of its output when it happens.
pub struct Map<E, F>(pub E, pub F);

impl<E: Event, T, F: FnMut(E::Output) -> T> Event for Map<E, F> {
    type Output = T;

    fn label(&self) -> &'static str {
        self.0.label()
    }

    fn cost(&self) -> u8 {
        self.0.cost()
    }

    fn attempt(&mut self) -> Option<T> {
        self.0.attempt().map(&mut self.1)
    }

    fn enlist(&mut self, token: Token) {
        self.0.enlist(token);
    }

    fn delist(&mut self, reason: Reason) -> Option<T> {
        self.0.delist(reason).map(&mut self.1)
    }

    fn block_thread(&mut self, until: Option<Instant>) -> Option<T> {
        self.0.block_thread(until).map(&mut self.1)
    }
}

/// Waits for a turn, such as a lock, and then for a call on a descriptor that is made with it. If the wait is given up,
/// dropping this passes the turn on.
pub struct InTurn<T, F, C> {
    turn: T,
    begin_call: Option<F>,
    call: Option<C>,
}

impl<T: Event, F: FnOnce(T::Output) -> C, C: Event> InTurn<T, F, C> {
    pub fn new(turn: T, begin_call: F) -> Self {
        InTurn { turn, begin_call: Some(begin_call), call: None }
    }

    fn begin_call_if(&mut self, turn: Option<T::Output>) {
        self.call = turn.and_then(|turn| Some(self.begin_call.take()?(turn)));
    }
}

impl<T: Event, F: FnOnce(T::Output) -> C, C: Event> Event for InTurn<T, F, C> {
    type Output = C::Output;

    fn label(&self) -> &'static str {
        self.call.as_ref().map_or(self.turn.label(), C::label)
    }

    fn cost(&self) -> u8 {
        SYSTEM_CALL
    }

    fn attempt(&mut self) -> Option<C::Output> {
        if self.call.is_none() {
            let turn = self.turn.attempt();
            self.begin_call_if(turn);
        }
        self.call.attempt()
    }

    fn enlist(&mut self, token: Token) {
        match &mut self.call {
            Some(call) => call.enlist(token),
            None => self.turn.enlist(token),
        }
    }

    fn delist(&mut self, reason: Reason) -> Option<C::Output> {
        let Some(call) = &mut self.call else {
            let turn = self.turn.delist(reason);
            self.begin_call_if(turn);
            return None;
        };
        call.delist(reason)
    }

    fn block_thread(&mut self, until: Option<Instant>) -> Option<C::Output> {
        let Some(call) = &mut self.call else {
            let turn = self.turn.block_thread(until);
            self.begin_call_if(turn);
            return None;
        };
        call.block_thread(until)
    }
}

/// A call that works in steps, and gives `Ok(None)` after each but the last. Other tasks and arms get a turn in between.
pub struct InSteps<E> {
    step: E,
    has_more: bool,
}

impl<T, E: Event<Output = io::Result<Option<T>>>> InSteps<E> {
    pub fn new(step: E) -> Self {
        InSteps { step, has_more: false }
    }

    fn if_last(&mut self, output: Option<E::Output>) -> Option<io::Result<T>> {
        self.has_more = matches!(output, Some(Ok(None)));
        output?.transpose()
    }
}

impl<T, E: Event<Output = io::Result<Option<T>>>> Event for InSteps<E> {
    type Output = io::Result<T>;

    fn label(&self) -> &'static str {
        self.step.label()
    }

    fn cost(&self) -> u8 {
        self.step.cost()
    }

    fn attempt(&mut self) -> Option<io::Result<T>> {
        let output = self.step.attempt();
        self.if_last(output)
    }

    fn enlist(&mut self, token: Token) {
        if self.has_more { _ = claim(token) } else { self.step.enlist(token) }
    }

    fn delist(&mut self, reason: Reason) -> Option<io::Result<T>> {
        let output = if self.has_more { None } else { self.step.delist(reason) };
        self.if_last(output)
    }
}
