//! Several events as one: exactly one of them happens.

use std::ops::DerefMut;

use super::token::{Reason, Token};
use super::wait::Event;

/// An event that keeps its own result, so that events of different types fit in one slice.
pub(crate) struct Kept<E: Event> {
    pub event: E,
    pub output: Option<E::Output>,
}

impl<E: Event> Kept<E> {
    pub fn new(event: E) -> Self {
        Kept { event, output: None }
    }

    fn keep(&mut self, output: Option<E::Output>) -> Option<()> {
        self.output = Some(output?);
        Some(())
    }
}

impl<E: Event> Event for Kept<E> {
    type Output = ();

    fn label(&self) -> &'static str {
        self.event.label()
    }

    fn cost(&self) -> u8 {
        self.event.cost()
    }

    fn attempt(&mut self) -> Option<()> {
        // With a result in hand it never parks, so `delist` never drops one, which would be user code.
        if self.output.is_some() {
            return Some(());
        }
        let output = self.event.attempt();
        self.keep(output)
    }

    fn enlist(&mut self, token: Token) {
        self.event.enlist(token);
    }

    fn delist(&mut self, reason: Reason) -> Option<()> {
        let output = self.event.delist(reason);
        self.keep(output)
    }
}

/// Attempts its events in order, and gives the index of the one that happened.
pub(crate) struct Any<'a, P> {
    label: &'static str,
    events: &'a mut [P],
    /// The event that woke the task. It is owed the first attempt.
    hinted: Option<usize>,
}

impl<'a, P> Any<'a, P> {
    pub fn new(label: &'static str, events: &'a mut [P]) -> Self {
        Any { label, events, hinted: None }
    }
}

impl<P: DerefMut<Target: Event<Output = ()>>> Event for Any<'_, P> {
    type Output = usize;

    fn label(&self) -> &'static str {
        self.label
    }

    fn cost(&self) -> u8 {
        self.events.iter().map(|event| event.cost()).max().unwrap_or(1)
    }

    fn attempt(&mut self) -> Option<usize> {
        let hinted = self.hinted.take();
        let others = (0..self.events.len()).filter(|&index| Some(index) != hinted);
        hinted.into_iter().chain(others).find(|&index| self.events[index].attempt().is_some())
    }

    fn enlist(&mut self, token: Token) {
        for (index, event) in self.events.iter_mut().enumerate() {
            event.enlist(token.because(Reason(index as u32)));
        }
    }

    fn delist(&mut self, reason: Reason) -> Option<usize> {
        let mut happened = None;
        for (index, event) in self.events.iter_mut().enumerate() {
            if reason == Reason(index as u32) {
                self.hinted = Some(index);
                happened = event.delist(Reason::EVENT).map(|()| index);
            } else {
                event.delist(Reason::OTHER_EVENT);
            }
        }
        happened
    }
}
