//! The state of one WebSocket, which its keeper and its callers share under a lock.
//!
//! Only the keeper reads, and only the keeper waits for the stream. A sender tries its own write, and leaves the rest to the keeper.
//! No method waits, and the wakers that they use are all this crate's own.

use std::io::{self, ErrorKind};
use std::task::{Context, Poll, Waker};

use tungstenite::error::{CapacityError, ProtocolError};
use tungstenite::protocol::frame::Frame;
use tungstenite::protocol::frame::coding::CloseCode;
use tungstenite::protocol::{CloseFrame, Role};

use super::Message;
use super::codec::Codec;
use super::outbox::Outbox;
use crate::channel::shared::Sender;
use crate::scheduler::in_task;

/// Reading pauses while this much waits for a `recv`. A message counts as its length and `MESSAGE_COST`.
const MOST_AHEAD: usize = 64 << 10;
const MESSAGE_COST: usize = 64;

pub(super) struct Session {
    /// `None` once the connection is over.
    codec: Option<Codec>,
    role: Role,
    outbox: Outbox,
    /// `None` once no more messages will come.
    inbox: Option<Sender<Message>>,
    bytes_ahead: usize,
    /// The peer's close, if it has come.
    pub peers_close: Option<Option<CloseFrame>>,
    failure: Option<(ErrorKind, String)>,
    /// How many messages have been received or sent.
    pub calls: u64,
    has_received: bool,
    /// Whether a call has told its caller that the connection is ending.
    pub has_told_end: bool,
    /// Whether the outbox has had to wait, since the keeper last cleared this.
    has_waited_to_write: bool,
    pub keeper: Option<Waker>,
    /// The sender whose turn it is.
    pub sender: Option<Waker>,
}

impl Session {
    pub fn new(codec: Codec, role: Role, inbox: Sender<Message>) -> Session {
        Session {
            codec: Some(codec),
            role,
            outbox: Outbox::default(),
            inbox: Some(inbox),
            bytes_ahead: 0,
            peers_close: None,
            failure: None,
            calls: 0,
            has_received: false,
            has_told_end: false,
            has_waited_to_write: false,
            keeper: None,
            sender: None,
        }
    }

    pub fn is_over(&self) -> bool {
        self.codec.is_none()
    }

    pub fn is_closing(&self) -> bool {
        self.is_over() || self.outbox.is_closing()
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

    pub fn set_limit(&mut self, bytes: usize) {
        if let Some(codec) = &mut self.codec {
            codec.set_limit(bytes);
        }
    }

    /// The error for a message that cannot be sent.
    pub fn refuse(&mut self) -> io::Error {
        self.has_told_end = true;
        let closed = || io::Error::new(ErrorKind::BrokenPipe, "the WebSocket has been closed");
        self.failure().unwrap_or_else(closed)
    }

    /// The last message must have been written.
    pub fn send(&mut self, message: Message) -> io::Result<()> {
        if self.is_closing() {
            return Err(self.refuse());
        }
        self.calls += 1;
        self.change_outbox(|outbox| outbox.add_message(message));
        Ok(())
    }

    /// Sends a close, unless one has been sent. It is the answer if the peer's has come.
    pub fn close(&mut self, code: CloseCode, reason: &str) {
        let ours = || Some(CloseFrame { code, reason: reason.into() });
        let frame = self.peers_close.clone().unwrap_or_else(ours);
        self.change_outbox(|outbox| outbox.add_close(frame));
        self.wake_keeper();
    }

    fn change_outbox(&mut self, change: impl FnOnce(&mut Outbox)) {
        // If it holds anything, the keeper's waker is with the stream, and must stay there. A plain thread cannot poll one.
        let may_write = self.outbox.is_empty() && in_task();
        change(&mut self.outbox);
        if may_write {
            self.write(&mut Context::from_waker(Waker::noop()));
        }
        if !self.outbox.is_empty() {
            self.wake_keeper();
        }
    }

    /// Makes the result of a `recv` from what the inbox has given.
    pub fn note_recv(&mut self, message: Option<Message>) -> io::Result<Option<Message>> {
        let Some(message) = message else {
            self.has_told_end = true;
            if self.peers_close.is_none() {
                return Err(self.refuse());
            }
            self.close(CloseCode::Normal, "");
            return Ok(None);
        };
        let was_full = self.is_inbox_full();
        self.bytes_ahead -= cost_of(&message);
        (self.calls, self.has_received) = (self.calls + 1, true);
        if was_full && !self.is_inbox_full() {
            self.wake_keeper();
        }
        Ok(Some(message))
    }

    fn is_inbox_full(&self) -> bool {
        self.bytes_ahead >= MOST_AHEAD && !self.outbox.is_closing()
    }

    fn wake_keeper(&self) {
        if let Some(keeper) = &self.keeper {
            keeper.wake_by_ref();
        }
    }

    fn wake_sender(&mut self) {
        if let Some(sender) = self.sender.take() {
            sender.wake();
        }
    }

    /// For the keeper: reads and writes all that it can.
    pub fn exchange(&mut self, context: &mut Context<'_>) {
        self.read(context);
        let was_paused = !self.outbox.has_room_for_pongs();
        self.write(context);
        if was_paused && self.outbox.has_room_for_pongs() {
            context.waker().wake_by_ref();
        }
        if self.inbox.is_none() && self.outbox.is_closing() && self.outbox.is_empty() {
            // The server's connection is closed by the task that owns it.
            if let (Some(codec), Role::Client) = (&mut self.codec, self.role) {
                codec.shut(context);
            }
            self.end();
        }
    }

    fn read(&mut self, context: &mut Context<'_>) {
        while !self.is_inbox_full()
            && self.outbox.has_room_for_pongs()
            && let (Some(codec), Some(inbox)) = (&mut self.codec, &self.inbox)
            && let Poll::Ready(read) = codec.poll_read(context)
        {
            let message = match read {
                Ok(tungstenite::Message::Text(text)) => Message::Text(text.as_str().into()),
                Ok(tungstenite::Message::Binary(bytes)) => Message::Binary(bytes),
                Ok(tungstenite::Message::Ping(bytes)) => {
                    self.outbox.add_ping_or_pong(codec, Frame::pong(bytes));
                    continue;
                }
                Ok(tungstenite::Message::Close(frame)) => return self.note_peers_close(frame),
                Ok(_) => continue,
                Err(error) => return self.note_bad_input(error),
            };
            // What comes after our close is dropped, as browsers drop it.
            if !self.outbox.is_closing() {
                self.bytes_ahead += cost_of(&message);
                let _ = inbox.try_send(message);
            }
        }
    }

    fn note_peers_close(&mut self, frame: Option<CloseFrame>) {
        (self.peers_close, self.inbox) = (Some(frame.clone()), None);
        // Otherwise the answer waits for a `recv`, so that the messages before it can still get their replies.
        if !self.has_received && self.bytes_ahead == 0 {
            self.outbox.add_close(frame);
        }
    }

    fn note_bad_input(&mut self, error: tungstenite::Error) {
        use tungstenite::Error::{Capacity, Io, Protocol, Utf8};
        let (code, kind, cause) = match error {
            Io(error) => return self.fail(error.kind(), error),
            Protocol(ProtocolError::ResetWithoutClosingHandshake) => {
                return self.fail(ErrorKind::UnexpectedEof, "the peer has left with no close");
            }
            Capacity(CapacityError::MessageTooLong { max_size, .. }) => {
                let cause = format!("a message is longer than the limit of {max_size} bytes");
                (CloseCode::Size, ErrorKind::FileTooLarge, cause)
            }
            Utf8(_) => (CloseCode::Invalid, ErrorKind::InvalidData, "a text is not UTF-8".into()),
            error => (CloseCode::Protocol, ErrorKind::InvalidData, error.to_string()),
        };
        self.outbox.add_close(Some(CloseFrame { code, reason: "".into() }));
        self.note_failure(kind, cause);
    }

    fn write(&mut self, context: &mut Context<'_>) {
        let Some(codec) = self.codec.as_mut().filter(|_| !self.outbox.is_empty()) else { return };
        match self.outbox.poll_write(codec, context) {
            Poll::Ready(Ok(())) => self.wake_sender(),
            Poll::Ready(Err(tungstenite::Error::Io(error))) => self.fail(error.kind(), error),
            Poll::Ready(Err(error)) => self.fail(ErrorKind::Other, error),
            Poll::Pending => self.has_waited_to_write = true,
        }
    }

    /// Whether the peer has shown since the last call that it is there, or has had no chance to.
    pub fn take_sign_of_life(&mut self) -> bool {
        let is_inbox_full = self.is_inbox_full();
        let Some(codec) = &mut self.codec else { return false };
        let (has_read, has_written) =
            (std::mem::take(&mut codec.has_read), std::mem::take(&mut codec.has_written));
        // Any write goes through while the kernel has room. One that has had to wait shows whether the peer reads.
        match std::mem::replace(&mut self.has_waited_to_write, !self.outbox.is_empty()) {
            true => has_written,
            false => has_read && !self.outbox.is_closing() || is_inbox_full,
        }
    }

    pub fn ping(&mut self) {
        if let Some(codec) = &mut self.codec {
            self.outbox.add_ping_or_pong(codec, Frame::ping(Vec::new()));
        }
    }

    fn note_failure(&mut self, kind: ErrorKind, cause: impl std::fmt::Display) {
        self.failure.get_or_insert_with(|| (kind, format!("the WebSocket has failed: {cause}")));
        self.inbox = None;
    }

    pub fn fail(&mut self, kind: ErrorKind, cause: impl std::fmt::Display) {
        if !self.is_over() {
            self.note_failure(kind, cause);
            self.end();
        }
    }

    fn end(&mut self) {
        if self.codec.take().is_some() {
            self.wake_sender();
            self.wake_keeper();
        }
    }
}

fn cost_of(message: &Message) -> usize {
    message.as_bytes().len() + MESSAGE_COST
}
