//! Tasks of one scheduler that wait in line to give or get a value.

use crate::scheduler::base::{ShortQueue, Ticket};
use crate::scheduler::task::{Token, claim, with_tasks};

/// Whether nothing has ended the token's wait yet. It must be one that no other thread can end.
pub fn is_open(token: Token) -> bool {
    let number = with_tasks(|tasks| tasks.table().get(token.slot())?.wait.number());
    number.flatten() == Some(token.number())
}

/// Tasks in order of arrival, each with a place for its value. One that has been served keeps its place until it is
/// removed.
pub struct Waiters<V>(ShortQueue<(Token, V)>);

impl<V> Waiters<V> {
    pub const fn new() -> Self {
        Waiters(ShortQueue::new())
    }

    /// Whether nobody is in line.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether nobody is in line, but some who were served have yet to be removed.
    #[inline]
    pub fn has_only_served(&self) -> bool {
        self.0.has_only_served()
    }

    #[inline(always)]
    pub fn push(&mut self, token: Token, value: V) -> Ticket {
        self.0.push((token, value))
    }

    #[inline]
    pub fn remove(&mut self, ticket: Ticket) -> V {
        self.0.remove(ticket).1
    }

    /// Wakes the longest waiter whose wait is still open, and returns its place.
    #[inline(always)]
    pub fn claim_next(&mut self) -> Option<&mut V> {
        self.0
            .serve_until(
                #[inline(always)]
                |(token, _)| claim(*token),
            )
            .map(|(_, place)| place)
    }

    #[inline]
    pub fn claim_all(&mut self) {
        while self.claim_next().is_some() {}
    }
}

impl<V> Default for Waiters<V> {
    fn default() -> Self {
        Waiters::new()
    }
}
