//! The state of one WebSocket, which its keeper and its callers share under a lock.
//!
//! A task that receives or sends polls the stream itself, and leaves to the keeper what it cannot finish. No method waits, and the
//! wakers that they use are all this crate's own.
//!
//! What leads to a system call is inlined, as each return after one misleads the processor.

use std::cell::Cell;
use std::collections::VecDeque;
use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use tokio::io::ReadBuf;
use tungstenite::protocol::frame::coding::{CloseCode, Control};
use tungstenite::protocol::{CloseFrame, Role};

use super::Message;
use super::alarm::Alarm;
use super::decoder::{Decoder, Incoming, Violation};
use super::outbox::Outbox;
use super::signs::Signs;
use super::turn::Line;
use crate::http::carrier::Carrier;
use crate::scheduler::in_task;

/// As for the body of a request.
const DEFAULT_LIMIT: usize = 16 << 20;

/// Reading pauses while this much waits for a `recv`. A message counts as its length and `MESSAGE_COST`.
const MOST_AHEAD: usize = 64 << 10;
const MESSAGE_COST: usize = 64;

/// The size of a read, and how many messages an empty inbox keeps room for.
const READ: usize = 64 << 10;
const KEPT_ROOM: usize = 16;

thread_local! {
    /// All that is read is decoded at once, so a thread's sockets share one buffer.
    static BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

pub(super) struct Session {
    /// `None` once the connection is over.
    stream: Option<Carrier>,
    role: Role,
    pub decoder: Decoder,
    outbox: Outbox,
    inbox: VecDeque<Message>,
    bytes_ahead: usize,
    /// The peer's close, if it has come.
    pub peers_close: Option<Option<CloseFrame>>,
    failure: Option<(ErrorKind, String)>,
    has_input_failed: bool,
    /// How many messages a `recv` has taken.
    pub received: u64,
    /// Whether a call has told its caller that the connection is ending.
    pub has_told_end: bool,
    signs: Signs,
    /// The index is a `Side`.
    pub lines: [Line; 2],
    pub alarm: Arc<Alarm>,
    /// The same, as a waker.
    input_waker: Waker,
    /// The sender whose turn it is.
    pub sender: Option<Waker>,
}

impl Session {
    pub fn new(stream: Carrier, role: Role) -> Session {
        let alarm = Alarm::new();
        Session {
            stream: Some(stream),
            role,
            decoder: Decoder::new(role, DEFAULT_LIMIT),
            outbox: Outbox::new(role),
            inbox: VecDeque::new(),
            bytes_ahead: 0,
            peers_close: None,
            failure: None,
            has_input_failed: false,
            received: 0,
            has_told_end: false,
            signs: Signs::default(),
            lines: Default::default(),
            input_waker: alarm.clone().into(),
            alarm,
            sender: None,
        }
    }

    pub fn is_over(&self) -> bool {
        self.stream.is_none()
    }

    /// Whether nothing more can be written. What the peer has sent before it left can still be read.
    pub fn has_lost_peer(&self) -> bool {
        self.is_over() || self.outbox.is_broken()
    }

    pub fn is_closing(&self) -> bool {
        self.has_lost_peer() || self.outbox.is_closing()
    }

    fn has_input_ended(&self) -> bool {
        self.peers_close.is_some() || self.has_input_failed
    }

    pub fn can_receive(&self) -> bool {
        !self.inbox.is_empty() || self.has_input_ended()
    }

    pub fn has_written_all(&self) -> bool {
        self.is_over() || self.outbox.is_empty()
    }

    pub fn has_written_message(&self) -> bool {
        !self.outbox.has_message()
    }

    pub fn failure(&self) -> Option<io::Error> {
        self.failure.as_ref().map(|(kind, text)| io::Error::new(*kind, text.clone()))
    }

    /// The error for a call that comes too late.
    pub fn refuse(&mut self) -> io::Error {
        self.has_told_end = true;
        let closed = || io::Error::new(ErrorKind::BrokenPipe, "the WebSocket has been closed");
        self.failure().unwrap_or_else(closed)
    }

    /// The last message must have been written.
    #[inline(always)]
    pub fn send(&mut self, message: Message) -> io::Result<()> {
        if self.is_closing() {
            return Err(self.refuse());
        }
        self.change_outbox(|outbox| outbox.add_message(message));
        Ok(())
    }

    /// Sends a close, unless one has been sent. It is the answer if the peer's has come.
    pub fn close(&mut self, code: CloseCode, reason: &str) {
        let ours = || Some(CloseFrame { code, reason: reason.into() });
        let frame = self.peers_close.clone().unwrap_or_else(ours);
        self.change_outbox(|outbox| outbox.add_close(frame));
        self.alarm.wake_keeper();
    }

    #[inline(always)]
    fn change_outbox(&mut self, change: impl FnOnce(&mut Outbox)) {
        // If it holds anything, the keeper's waker is with the stream, and must stay there. A plain thread cannot poll one.
        let may_write = self.outbox.is_empty() && in_task();
        change(&mut self.outbox);
        if may_write {
            self.write(&mut Context::from_waker(Waker::noop()));
        }
        if !self.outbox.is_empty() {
            self.alarm.wake_keeper();
        }
    }

    /// The result of a `recv`, unless that must wait.
    #[inline(always)]
    pub fn receive(&mut self) -> Option<io::Result<Option<Message>>> {
        if in_task() && self.read() && (self.has_input_ended() || !self.outbox.is_empty()) {
            self.alarm.wake_keeper();
        }
        let was_full = self.is_inbox_full();
        let Some(message) = self.inbox.pop_front() else {
            self.inbox.shrink_to(KEPT_ROOM);
            return self.has_input_ended().then(|| self.tell_end());
        };
        self.bytes_ahead -= cost_of(&message);
        self.received += 1;
        if was_full && !self.is_inbox_full() {
            self.alarm.wake_keeper();
        }
        Some(Ok(Some(message)))
    }

    fn tell_end(&mut self) -> io::Result<Option<Message>> {
        if self.peers_close.is_none() {
            return Err(self.refuse());
        }
        self.has_told_end = true;
        self.close(CloseCode::Normal, "");
        Ok(None)
    }

    fn is_inbox_full(&self) -> bool {
        self.bytes_ahead >= MOST_AHEAD && !self.outbox.is_closing()
    }

    fn wake_sender(&mut self) {
        if let Some(sender) = self.sender.take() {
            sender.wake();
        }
    }

    /// For the keeper: reads and writes all that it can.
    pub fn exchange(&mut self, context: &mut Context<'_>) {
        if self.read() && self.can_receive() {
            self.alarm.wake_receiver();
        }
        let was_paused = !self.outbox.has_room_for_pongs();
        self.write(context);
        if was_paused && self.outbox.has_room_for_pongs() {
            context.waker().wake_by_ref();
        }
        if self.has_input_ended() && self.is_closing() && self.outbox.is_empty() {
            // The server's connection is shut by the task that owns it.
            if let (Some(stream), Role::Client) = (&mut self.stream, self.role) {
                let _ = stream.output().poll_shutdown(context);
            }
            self.end();
        }
    }

    fn may_read(&self) -> bool {
        !self.has_input_ended() && !self.is_inbox_full() && self.outbox.has_room_for_pongs()
    }

    /// Returns whether it has polled the stream.
    #[inline(always)]
    fn read(&mut self) -> bool {
        if !self.may_read() || !self.alarm.take_read() {
            return false;
        }
        let mut buffer = BUFFER.try_with(Cell::take).unwrap_or_default();
        buffer.resize(READ, 0);
        while let Some(stream) = &mut self.stream {
            let (mut filled, context) =
                (ReadBuf::new(&mut buffer), &mut Context::from_waker(&self.input_waker));
            match stream.poll_read(context, &mut filled) {
                Poll::Pending => break,
                Poll::Ready(Err(error)) => self.fail(error.kind(), error),
                Poll::Ready(Ok(())) if filled.filled().is_empty() => {
                    self.fail(ErrorKind::UnexpectedEof, "the peer has left with no close")
                }
                Poll::Ready(Ok(())) => self.take_in(filled.filled()),
            }
            if !self.may_read() {
                self.alarm.put_read_off();
                break;
            }
        }
        let _ = BUFFER.try_with(|spare| spare.set(buffer));
        true
    }

    fn take_in(&mut self, mut input: &[u8]) {
        self.signs.has_read = true;
        while !input.is_empty() && !self.has_input_ended() {
            match self.decoder.decode(&mut input) {
                // What comes after our close is dropped, as browsers drop it.
                Ok(Some(Incoming::Message(message))) if !self.outbox.is_closing() => {
                    self.bytes_ahead += cost_of(&message);
                    self.inbox.push_back(message);
                }
                Ok(Some(Incoming::Ping(bytes))) => {
                    self.outbox.add_ping_or_pong(Control::Pong, &bytes)
                }
                Ok(Some(Incoming::Close(frame))) => {
                    self.peers_close = Some(frame.clone());
                    // Otherwise the answer waits for a `recv`, so that the messages before it can still get their replies.
                    if self.received == 0 && self.inbox.is_empty() {
                        self.outbox.add_close(frame);
                    }
                }
                Ok(_) => {}
                Err(Violation { code, cause }) => {
                    self.outbox.add_close(Some(CloseFrame { code, reason: "".into() }));
                    let is_too_long = code == CloseCode::Size;
                    self.fail_input(
                        if is_too_long { ErrorKind::FileTooLarge } else { ErrorKind::InvalidData },
                        cause,
                    );
                }
            }
        }
    }

    #[inline(always)]
    fn write(&mut self, context: &mut Context<'_>) {
        let Some(stream) = self.stream.as_mut().filter(|_| !self.outbox.is_empty()) else {
            return;
        };
        match self.outbox.poll_write(stream.output(), context) {
            Poll::Ready(Ok(())) => self.wake_sender(),
            Poll::Ready(Err(error)) => {
                self.outbox.give_up();
                self.note_failure(error.kind(), error);
                self.wake_sender();
                self.alarm.wake_keeper();
            }
            Poll::Pending => self.signs.has_waited_to_write = true,
        }
    }

    /// Whether the peer has shown since the last call that it is there.
    pub fn take_sign_of_life(&mut self) -> bool {
        let unsent = self.stream.as_ref().map_or(0, Carrier::unsent);
        // After our close, only its answer will do.
        self.signs.has_read &= !self.outbox.is_closing();
        self.signs.look(self.outbox.total, unsent, !self.outbox.is_empty())
    }

    /// Whether the peer's answer to a ping would not be seen, and no write waits for it.
    pub fn is_deaf(&self) -> bool {
        self.is_inbox_full() && self.outbox.is_empty()
    }

    pub fn ping(&mut self) {
        self.outbox.add_ping_or_pong(Control::Ping, b"");
    }

    /// Only the first is kept.
    fn note_failure(&mut self, kind: ErrorKind, cause: impl Display) {
        self.failure.get_or_insert_with(|| (kind, format!("the WebSocket has failed: {cause}")));
    }

    fn fail_input(&mut self, kind: ErrorKind, cause: impl Display) {
        self.note_failure(kind, cause);
        self.has_input_failed = true;
        self.alarm.wake_receiver();
    }

    pub fn drop_silent_peer(&mut self) {
        if let Some(stream) = &self.stream {
            stream.abort();
        }
        self.fail(ErrorKind::TimedOut, "the peer does not answer");
    }

    pub fn fail(&mut self, kind: ErrorKind, cause: impl Display) {
        if !self.is_over() {
            self.fail_input(kind, cause);
            self.end();
        }
    }

    fn end(&mut self) {
        if self.stream.take().is_some() {
            self.wake_sender();
            self.alarm.wake_keeper();
        }
    }
}

fn cost_of(message: &Message) -> usize {
    message.as_bytes().len() + MESSAGE_COST
}
