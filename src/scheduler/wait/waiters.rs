//! Waking tasks of the same scheduler.

use super::queue::Queue;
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

/// Tasks of this scheduler, each with a place for what it gives or gets.
pub(crate) type Waiters<V> = Queue<(Token, V)>;

impl<V> Waiters<V> {
    /// Wakes the longest waiter whose wait is still open, and returns its place.
    #[inline(always)]
    pub fn claim_next(&mut self) -> Option<&mut V> {
        self.serve_until(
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
