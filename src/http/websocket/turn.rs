//! Only one receiver and one sender can wait at a session, so the others queue for their turn.
//!
//! The lines lie under the session's lock, which each call takes anyway. So a call that meets no other pays nothing for them.
//! The forced inlining is for the benchmark row `websocket-small`.

use std::time::Instant;

use super::WebSocket;
use super::session::Session;
use crate::scheduler::{Event, Key, Queue, Reason, Sleeper, Token, claim};

#[derive(Default)]
pub(super) struct Line {
    is_taken: bool,
    /// One becomes `None` when it is given the turn.
    waiters: Queue<Option<Sleeper>>,
}

#[derive(Clone, Copy)]
pub(super) enum Side {
    Receiving,
    Sending,
}

/// The event of getting a turn. Dropping it passes the turn on.
pub(super) struct Turn<'a> {
    pub socket: &'a WebSocket,
    side: Side,
    key: Option<Key>,
    pub is_held: bool,
}

impl<'a> Turn<'a> {
    pub fn new(socket: &'a WebSocket, side: Side) -> Turn<'a> {
        Turn { socket, side, key: None, is_held: false }
    }

    /// Returns whether it holds the turn.
    #[inline]
    pub fn try_take(&mut self, session: &mut Session) -> bool {
        let was_taken = std::mem::replace(&mut session.lines[self.side as usize].is_taken, true);
        self.is_held |= !was_taken;
        self.is_held
    }

    #[inline(always)]
    pub fn pass_on(&mut self, session: &mut Session) {
        let line = &mut session.lines[self.side as usize];
        match line.waiters.serve().and_then(Option::take) {
            Some(next) => next.wake(),
            None => line.is_taken = false,
        }
        self.is_held = false;
    }

    /// False if there is no need to wait.
    fn join_line(&mut self, sleeper: Sleeper) -> bool {
        let session = &mut *self.socket.session();
        if !self.try_take(session) {
            self.key = Some(session.lines[self.side as usize].waiters.push(Some(sleeper)));
        }
        !self.is_held
    }
}

impl Event for Turn<'_> {
    type Output = ();

    fn label(&self) -> &'static str {
        match self.side {
            Side::Receiving => "a message from a WebSocket",
            Side::Sending => "room in a WebSocket",
        }
    }

    fn attempt(&mut self) -> Option<()> {
        self.try_take(&mut self.socket.session()).then_some(())
    }

    fn enlist(&mut self, token: Token) {
        if !self.join_line(Sleeper::task(token)) {
            claim(token);
        }
    }

    fn delist(&mut self, _: Reason) -> Option<()> {
        let key = self.key.take()?;
        self.is_held =
            self.socket.session().lines[self.side as usize].waiters.remove(key).is_none();
        None
    }

    fn block_thread(&mut self, until: Option<Instant>) -> Option<()> {
        if self.join_line(Sleeper::this_thread()) {
            Sleeper::block_thread(until);
        }
        self.delist(Reason::EVENT)
    }
}

impl Drop for Turn<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.is_held {
            self.pass_on(&mut self.socket.session());
        }
    }
}
