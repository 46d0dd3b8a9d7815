//! Waking tasks of the same scheduler.

use std::mem;

use super::queue::{Key, Queue};
use super::token::Token;
use crate::scheduler::current;

/// Ends the token's wait. Returns whether this claim was the first.
#[inline(always)]
pub(crate) fn claim(token: Token) -> bool {
    current::with_scheduler(
        #[inline(always)]
        |scheduler| scheduler.tasks.claim(token),
    ) == Some(true)
}

/// Whether nothing has ended the token's wait yet. It must be one that no other thread can end.
pub(crate) fn is_open(token: Token) -> bool {
    let number = current::with_scheduler(|it| it.tasks.table().get(token.slot())?.wait.number());
    number.flatten() == Some(token.number())
}

/// Tasks of this scheduler in order of arrival, each with a place for what it gives or gets. As in a [`Queue`],
/// one that has been served keeps its place until it is removed.
///
/// There is seldom more than one. So a task that finds nobody in line stands ahead of the queue, which spares it
/// the links.
pub(crate) struct Waiters<V> {
    first: First,
    /// Boxed, as a value may be large.
    first_place: Option<Box<V>>,
    others: Queue<(Token, V)>,
}

#[derive(Clone, Copy)]
enum First {
    Nobody,
    InLine(Token),
    Served,
}

/// Names a waiter from [`Waiters::push`] until [`Waiters::remove`].
#[derive(Clone, Copy, Default)]
pub(crate) struct Ticket(Option<Key>);

impl<V: Default> Waiters<V> {
    pub const fn new() -> Self {
        Waiters { first: First::Nobody, first_place: None, others: Queue::new() }
    }

    /// Whether nobody is in line.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        !matches!(self.first, First::InLine(_)) && self.others.is_empty()
    }

    /// Whether nobody is in line, but some who were served have yet to be removed.
    #[inline(always)]
    pub fn has_only_served(&self) -> bool {
        match self.first {
            First::Nobody => self.others.has_only_served(),
            First::InLine(_) => false,
            First::Served => self.others.is_empty(),
        }
    }

    #[inline(always)]
    fn first_place(&mut self) -> &mut V {
        self.first_place.get_or_insert_default()
    }

    #[inline(always)]
    pub fn push(&mut self, token: Token, value: V) -> Ticket {
        if !(matches!(self.first, First::Nobody) && self.others.is_empty()) {
            return Ticket(Some(self.others.push((token, value))));
        }
        self.first = First::InLine(token);
        *self.first_place() = value;
        Ticket(None)
    }

    #[inline(always)]
    pub fn remove(&mut self, ticket: Ticket) -> V {
        let Some(key) = ticket.0 else {
            self.first = First::Nobody;
            return mem::take(self.first_place());
        };
        self.others.remove(key).1
    }

    /// Wakes the longest waiter whose wait is still open, and returns its place.
    #[inline(always)]
    pub fn claim_next(&mut self) -> Option<&mut V> {
        if let First::InLine(token) = self.first {
            self.first = First::Served;
            if claim(token) {
                return Some(self.first_place());
            }
        }
        let served = self.others.serve_until(
            #[inline(always)]
            |(token, _)| claim(*token),
        );
        served.map(|(_, place)| place)
    }

    #[inline]
    pub fn claim_all(&mut self) {
        while self.claim_next().is_some() {}
    }
}

impl<V: Default> Default for Waiters<V> {
    fn default() -> Self {
        Waiters::new()
    }
}
