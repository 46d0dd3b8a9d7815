//! The wait for a message.

use std::io;
use std::time::Instant;

use super::{Message, WebSocket};
use crate::scheduler::{Event, InTurn, Reason, Sleeper, Token, claim};
use crate::select::arms::RecvArm;
use crate::sync::shared::MutexGuard;

const LABEL: &str = "a message from a WebSocket";

type Received = io::Result<Option<Message>>;

impl RecvArm for WebSocket {
    type Output = Received;

    fn event(&self) -> impl Event<Output = Received> {
        InTurn::new(self.receivers.locking(LABEL), |_turn| Receiving { socket: self, _turn })
    }
}

struct Receiving<'a> {
    socket: &'a WebSocket,
    _turn: MutexGuard<'a, ()>,
}

impl Receiving<'_> {
    /// False if there is no need to wait.
    fn begin_wait(&self, sleeper: Sleeper, can_read: bool) -> bool {
        let session = self.socket.session();
        let must_wait = !session.can_receive();
        if must_wait {
            self.socket.alarm.set_receiver(Some(sleeper), can_read);
        }
        must_wait
    }
}

impl Event for Receiving<'_> {
    type Output = Received;

    fn label(&self) -> &'static str {
        LABEL
    }

    fn attempt(&mut self) -> Option<Received> {
        self.socket.session().receive()
    }

    fn enlist(&mut self, token: Token) {
        if !self.begin_wait(Sleeper::task(token), true) {
            claim(token);
        }
    }

    fn delist(&mut self, reason: Reason) -> Option<Received> {
        // The alarm has taken out a task that it has woken.
        if reason != Reason::EVENT {
            let alarm = &self.socket.alarm;
            alarm.set_receiver(None, false);
            // It may have counted on this task, which something else has woken first.
            if alarm.is_read_due() {
                alarm.wake_keeper();
            }
        }
        None
    }

    fn block_thread(&mut self, until: Option<Instant>) -> Option<Received> {
        if self.begin_wait(Sleeper::this_thread(), false) {
            Sleeper::block_thread(until);
        }
        self.socket.alarm.set_receiver(None, false);
        None
    }
}
