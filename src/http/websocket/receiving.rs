//! The wait for a message.

use std::io;
use std::time::Instant;

use super::turn::{Side, Turn};
use super::{Message, WebSocket};
use crate::scheduler::{Event, Reason, Sleeper, Token, claim};
use crate::select::arms::RecvArm;

type Received = io::Result<Option<Message>>;

impl RecvArm for WebSocket {
    type Output = Received;

    fn event(&self) -> impl Event<Output = Received> {
        Receiving { turn: Turn::new(self, Side::Receiving), is_in_line: false }
    }
}

struct Receiving<'a> {
    turn: Turn<'a>,
    /// Whether the present wait is for the turn.
    is_in_line: bool,
}

impl Receiving<'_> {
    /// False if there is no need to wait.
    fn wait_at_alarm(&self, sleeper: Sleeper, can_read: bool) -> bool {
        let session = self.turn.socket.session();
        let must_wait = !session.can_receive();
        if must_wait {
            session.alarm.set_receiver(Some(sleeper), can_read);
        }
        must_wait
    }
}

impl Event for Receiving<'_> {
    type Output = Received;

    fn label(&self) -> &'static str {
        self.turn.label()
    }

    #[inline(always)]
    fn attempt(&mut self) -> Option<Received> {
        let session = &mut *self.turn.socket.session();
        self.is_in_line = !self.turn.try_take(session);
        if self.is_in_line {
            return None;
        }
        let received = session.receive()?;
        self.turn.pass_on(session);
        Some(received)
    }

    fn enlist(&mut self, token: Token) {
        if self.is_in_line {
            self.turn.enlist(token);
        } else if !self.wait_at_alarm(Sleeper::task(token), true) {
            claim(token);
        }
    }

    fn delist(&mut self, reason: Reason) -> Option<Received> {
        if self.is_in_line {
            self.turn.delist(reason);
        } else if reason != Reason::EVENT {
            let alarm = &self.turn.socket.session().alarm;
            alarm.set_receiver(None, false);
            // The alarm may have counted on this task, which something else has woken first.
            if alarm.is_read_due() {
                alarm.wake_keeper();
            }
        }
        None
    }

    fn block_thread(&mut self, until: Option<Instant>) -> Option<Received> {
        if self.is_in_line {
            self.turn.block_thread(until);
        } else if self.wait_at_alarm(Sleeper::this_thread(), false) {
            Sleeper::block_thread(until);
            self.turn.socket.session().alarm.set_receiver(None, false);
        }
        None
    }
}
