//! A wait on several events, of which exactly one happens.

use std::ops::DerefMut;

use super::event::Event;
use crate::scheduler::task::{Reason, Token, with_tasks};

/// Puts arms in a random order. A random starting point would not do: it would favour the arm after one
/// that is never ready.
#[inline]
pub fn shuffle<T>(arms: &mut [T]) {
    with_tasks(|tasks| {
        (1..arms.len()).for_each(|index| arms.swap(index, tasks.random.below(index + 1)));
    });
}

/// An event that keeps its own result, so that events of different types fit in one slice.
pub struct Arm<E: Event> {
    event: E,
    output: Option<E::Output>,
}

impl<E: Event> Arm<E> {
    pub fn new(event: E) -> Self {
        Arm { event, output: None }
    }

    /// The result, if this arm's event has happened.
    #[inline]
    pub fn into_output(self) -> Option<E::Output> {
        self.output
    }

    fn keep(&mut self, output: Option<E::Output>) -> Option<()> {
        self.output = Some(output?);
        Some(())
    }
}

impl<E: Event> Event for Arm<E> {
    type Output = ();

    fn label(&self) -> &'static str {
        self.event.label()
    }

    fn cost(&self) -> u8 {
        self.event.cost()
    }

    fn runs_user_code(&self) -> bool {
        self.event.runs_user_code()
    }

    fn attempt(&mut self) -> Option<()> {
        // An arm that has its result must not park again: `delist` could then replace that result,
        // and its destructor is user code.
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

const NO_ARM: usize = usize::MAX;

/// Attempts its events in order, and gives the index of the one that happened.
pub struct Select<'a, P> {
    label: &'static str,
    events: &'a mut [P],
    /// The event that woke the task. It gets the first attempt, as others may be waiting behind it.
    /// With an `Option` here, optimised code compares the unset index, which valgrind reports.
    woken_by: usize,
}

impl<'a, P> Select<'a, P> {
    pub fn new(label: &'static str, events: &'a mut [P]) -> Self {
        Select { label, events, woken_by: NO_ARM }
    }
}

impl<P: DerefMut<Target: Event<Output = ()>>> Event for Select<'_, P> {
    type Output = usize;

    fn label(&self) -> &'static str {
        self.label
    }

    fn cost(&self) -> u8 {
        self.events.iter().map(|event| event.cost()).max().unwrap_or(1)
    }

    fn attempt(&mut self) -> Option<usize> {
        let woken_by = std::mem::replace(&mut self.woken_by, NO_ARM);
        if self.events.get_mut(woken_by).is_some_and(|event| event.attempt().is_some()) {
            return Some(woken_by);
        }
        let happened = (0..self.events.len())
            .find(|&index| index != woken_by && self.events[index].attempt().is_some());
        if happened.is_some() || !self.events.iter().any(|event| event.runs_user_code()) {
            return happened;
        }
        // An event may be enlisted only if nothing has changed since its last attempt.
        self.events.iter_mut().position(|it| !it.runs_user_code() && it.attempt().is_some())
    }

    fn enlist(&mut self, token: Token) {
        for (index, event) in self.events.iter_mut().enumerate() {
            event.enlist(token.because(Reason::arm(index)));
        }
    }

    fn delist(&mut self, reason: Reason) -> Option<usize> {
        let mut happened = None;
        for (index, event) in self.events.iter_mut().enumerate() {
            if let Some(reason) = reason.for_arm(index) {
                self.woken_by = index;
                happened = event.delist(reason).map(|()| index);
            } else {
                event.delist(Reason::OTHER_EVENT);
            }
        }
        happened
    }
}
