//! Tokens: the right to end one particular wait.
//!
//! Every wait has a number that is never used again. The first claim with that number wakes the
//! task; later ones, and stale ones, are refused.

use std::cell::Cell;

use super::gate::Gate;
use super::identity::{Site, Slot};

/// Stands for the number while a task is not waiting.
const NOT_WAITING: u64 = 0;

/// Set in a task's wait number when other threads may end the wait. A claim then fails the plain comparison
/// and takes the slower way through the [`Gate`], so waits without a gate pay nothing for it.
const GATED: u64 = 1 << 63;

/// Set in the token of whoever has passed the gate.
const HAS_PASSED: u64 = 1 << 62;

const NOBODY: u32 = u32::MAX;

/// Marks a [`Reason`] that holds the index of an arm in its low bits, and that of a member of the arm's list above them.
const IN_LIST: u32 = 1 << 31;
const ARM_BITS: u32 = 10;
const ARM_MASK: u32 = (1 << ARM_BITS) - 1;

/// Why a wait ended: the index of an arm of a select, a member of such an arm, or one of the constants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reason(u32);

impl Reason {
    /// This event ended the wait.
    pub const EVENT: Reason = Reason(u32::MAX);
    /// The event is an arm of a select, and something else ended the wait.
    pub const OTHER_EVENT: Reason = Reason(u32::MAX - 1);
    pub const TIMED_OUT: Reason = Reason(u32::MAX - 2);
    pub const CANCELLED: Reason = Reason(u32::MAX - 3);

    /// With more members than this, a member's reason could equal one of the constants above.
    pub(in crate::scheduler) const MOST_MEMBERS: usize = (!IN_LIST >> ARM_BITS) as usize;

    #[inline]
    pub(in crate::scheduler) fn arm(index: usize) -> Reason {
        Reason(index as u32)
    }

    /// Narrows an arm's reason down to one member of its list.
    pub(in crate::scheduler) fn with_member(self, index: usize) -> Reason {
        assert!(self.0 <= ARM_MASK, "a select with a list has too many arms");
        Reason(IN_LIST | (index as u32) << ARM_BITS | self.0)
    }

    /// The index within a list, if one of its members has ended the wait.
    #[inline]
    pub(in crate::scheduler) fn member(self) -> Option<usize> {
        let index = ((self.0 ^ IN_LIST) >> ARM_BITS) as usize;
        (index < Reason::MOST_MEMBERS).then_some(index)
    }

    /// What to tell the arm at `index`, if it has ended the wait: `EVENT`, or a reason that names a member.
    #[inline]
    pub(in crate::scheduler) fn for_arm(self, index: usize) -> Option<Reason> {
        if self == Reason::arm(index) {
            return Some(Reason::EVENT);
        }
        (self.member().is_some() && self.0 & ARM_MASK == index as u32).then_some(self)
    }
}

/// It is two words, so that it travels in registers. Copying three fields through memory stalls the processor.
#[derive(Clone, Copy, Debug)]
pub struct Token {
    number: u64,
    /// The slot in the low half, and the reason in the high half.
    slot_and_reason: u64,
}

impl Token {
    #[inline]
    fn new(number: u64, slot: Slot, reason: Reason) -> Token {
        Token { number, slot_and_reason: slot.index() as u64 | u64::from(reason.0) << 32 }
    }

    /// Makes a token from a wait's number, for a caller that has only the number.
    #[inline]
    pub(in crate::scheduler) fn of_wait(number: u64, slot: Slot) -> Token {
        Token::new(number, slot, Reason::EVENT)
    }

    #[inline]
    pub(in crate::scheduler) fn number(self) -> u64 {
        self.number
    }

    #[inline]
    pub(in crate::scheduler) fn slot(self) -> Slot {
        Slot::new(self.slot_and_reason as u32 as usize)
    }

    #[inline]
    pub(in crate::scheduler) fn reason(self) -> Reason {
        Reason((self.slot_and_reason >> 32) as u32)
    }

    /// A token for the same wait, whose claim gives `reason`.
    #[inline]
    pub(in crate::scheduler) fn because(self, reason: Reason) -> Token {
        Token::new(self.number, self.slot(), reason)
    }

    /// False if the event is an arm of a select.
    #[inline]
    pub(in crate::scheduler) fn is_outside_select(self) -> bool {
        self.reason() == Reason::EVENT
    }

    /// Tries to be the first through the gate of this token's wait. The token that comes back cannot be
    /// refused, and must be claimed.
    #[inline]
    pub(in crate::scheduler) fn pass(self, gate: &Gate) -> Option<Token> {
        gate.pass(self.number).then_some(Token { number: self.number | HAS_PASSED, ..self })
    }
}

/// A `Cell<Option<Token>>` that is no larger than a token.
pub struct TokenCell(Cell<Token>);

const NO_TOKEN: Token = Token { number: NOT_WAITING, slot_and_reason: 0 };

impl Default for TokenCell {
    fn default() -> TokenCell {
        TokenCell(Cell::new(NO_TOKEN))
    }
}

impl TokenCell {
    #[inline]
    pub fn get(&self) -> Option<Token> {
        Some(self.0.get()).filter(|token| token.number != NOT_WAITING)
    }

    #[inline]
    pub fn set(&self, token: Option<Token>) {
        self.0.set(token.unwrap_or(NO_TOKEN));
    }

    #[inline]
    pub fn take(&self) -> Option<Token> {
        let token = self.get()?;
        self.set(None);
        Some(token)
    }
}

/// A task's open wait, or how its last one ended.
pub struct WaitState {
    number: Cell<u64>,
    reason: Cell<Reason>,
    /// The slot of the task whose end it waits for, or [`NOBODY`]. An `Option` would make every record larger.
    joins: Cell<u32>,
    label: Cell<&'static str>,
    site: Cell<Site>,
}

impl WaitState {
    pub fn new(site: Site) -> WaitState {
        WaitState {
            number: Cell::new(NOT_WAITING),
            reason: Cell::new(Reason::EVENT),
            joins: Cell::new(NOBODY),
            label: Cell::new(""),
            site: Cell::new(site),
        }
    }

    #[inline]
    pub(in crate::scheduler) fn open(
        &self,
        number: u64,
        slot: Slot,
        label: &'static str,
        site: Site,
    ) -> Token {
        self.number.set(number);
        self.label.set(label);
        self.site.set(site);
        Token::new(number, slot, Reason::EVENT)
    }

    /// From now on, a claim on the open wait must pass `gate`. False if that is so already, or the wait
    /// has ended.
    #[inline]
    pub fn require_gate(&self, gate: &Gate) -> bool {
        let number = self.number.get();
        let is_ungated = number != NOT_WAITING && number & GATED == 0;
        if is_ungated {
            self.number.set(number | GATED);
            gate.open(number);
        }
        is_ungated
    }

    /// Ends the wait if it is the token's and has no gate.
    #[inline]
    pub fn end(&self, token: Token) -> bool {
        self.end_if(self.number.get() == token.number, token)
    }

    /// Ends the wait if it is the token's, and the token has passed the gate or passes it now.
    pub fn end_gated(&self, token: Token, gate: &Gate) -> bool {
        let is_same_wait = self.number.get() == token.number & !HAS_PASSED | GATED;
        let has_passed = || token.number & HAS_PASSED != 0 || gate.pass(token.number);
        self.end_if(is_same_wait && has_passed(), token)
    }

    #[inline]
    fn end_if(&self, is_first: bool, token: Token) -> bool {
        if is_first {
            self.number.set(NOT_WAITING);
            self.reason.set(token.reason());
        }
        is_first
    }

    /// The number of the open wait.
    pub fn number(&self) -> Option<u64> {
        Some(self.number.get() & !GATED).filter(|&number| number != NOT_WAITING)
    }

    /// A token for the open wait of the task in `slot`.
    pub(in crate::scheduler) fn token(&self, slot: Slot) -> Option<Token> {
        Some(Token::new(self.number()?, slot, Reason::EVENT))
    }

    /// Why the last wait ended.
    #[inline]
    pub fn reason(&self) -> Reason {
        self.reason.get()
    }

    pub(in crate::scheduler) fn joins(&self) -> Option<Slot> {
        (self.joins.get() != NOBODY).then(|| Slot::new(self.joins.get() as usize))
    }

    #[inline]
    pub(in crate::scheduler) fn set_joins(&self, task: Option<Slot>) {
        self.joins.set(task.map_or(NOBODY, |slot| slot.index() as u32));
    }

    /// What the task waits for.
    pub fn label(&self) -> &'static str {
        self.label.get()
    }

    /// The call that opened the wait.
    pub fn site(&self) -> Site {
        self.site.get()
    }
}

/// The gate's model: a task's own thread and others race to end its waits.
#[cfg(all(test, turnwise_loom))]
mod models;
