//! What a WebSocket has yet to write: part of one message, answers to pings, and its close.

use std::cell::Cell;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{io, mem};

use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{Control, Data, OpCode};
use tungstenite::protocol::{CloseFrame, Role};

use super::Message;
use super::decoder::apply_mask;
use crate::http::stream::Duplex;

/// A longer message goes in several frames, so that pongs can pass it.
const LONGEST_FRAME: usize = 128 << 10;

/// Nothing more is read from a peer that has left this much of its pongs untaken.
const MOST_CONTROL_BYTES: usize = 64 << 10;

thread_local! {
    /// Most frames are written at once, so a thread's sockets pass one buffer round, and an idle one has none.
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

pub(super) struct Outbox {
    frames: Frames,
    /// How many bytes of those have been written, and how many are pings and pongs.
    written: usize,
    control_bytes: usize,
    /// A message until its last frame has been written, and how many of its bytes are in frames, once any frame is made.
    message: Option<(Message, Option<usize>)>,
    close: Close,
    /// How many bytes have ever been written.
    pub total: u64,
    /// Whether a write has failed. Nothing more is written then.
    is_broken: bool,
}

enum Close {
    NotWanted,
    /// It follows the message.
    Wanted(Option<CloseFrame>),
    Queued,
}

struct Frames {
    bytes: Vec<u8>,
    role: Role,
}

impl Frames {
    fn add(&mut self, opcode: OpCode, is_final: bool, payload: &[u8]) {
        if self.bytes.is_empty() {
            self.bytes = SPARE.try_with(Cell::take).unwrap_or_default();
        }
        let mut mask = (self.role == Role::Client).then(rand::random);
        let header = FrameHeader { is_final, opcode, mask, ..FrameHeader::default() };
        header.format(payload.len() as u64, &mut self.bytes).expect("a vector takes any bytes");
        let start = self.bytes.len();
        self.bytes.extend_from_slice(payload);
        if let Some(mask) = &mut mask {
            apply_mask(&mut self.bytes[start..], mask);
        }
    }

    fn clear(&mut self) {
        self.bytes.clear();
        let _ = SPARE.try_with(|spare| spare.set(mem::take(&mut self.bytes)));
    }
}

impl Outbox {
    pub fn new(role: Role) -> Outbox {
        Outbox {
            frames: Frames { bytes: Vec::new(), role },
            written: 0,
            control_bytes: 0,
            message: None,
            close: Close::NotWanted,
            total: 0,
            is_broken: false,
        }
    }

    /// Whether it has nothing that it will write.
    pub fn is_empty(&self) -> bool {
        self.is_broken
            || self.frames.bytes.is_empty()
                && self.message.is_none()
                && !matches!(self.close, Close::Wanted(_))
    }

    pub fn is_broken(&self) -> bool {
        self.is_broken
    }

    pub fn give_up(&mut self) {
        (self.is_broken, self.frames.bytes, self.control_bytes) = (true, Vec::new(), 0);
    }

    pub fn has_message(&self) -> bool {
        self.message.is_some()
    }

    pub fn is_closing(&self) -> bool {
        !matches!(self.close, Close::NotWanted)
    }

    pub fn has_room_for_pongs(&self) -> bool {
        self.control_bytes < MOST_CONTROL_BYTES
    }

    /// There must be no other message, and no close.
    pub fn add_message(&mut self, message: Message) {
        self.message = Some((message, None));
    }

    pub fn add_ping_or_pong(&mut self, kind: Control, payload: &[u8]) {
        if !self.is_broken && !matches!(self.close, Close::Queued) {
            let before = self.frames.bytes.len();
            self.frames.add(OpCode::Control(kind), true, payload);
            self.control_bytes += self.frames.bytes.len() - before;
        }
    }

    /// Only the first close counts.
    pub fn add_close(&mut self, frame: Option<CloseFrame>) {
        if !self.is_closing() {
            self.close = Close::Wanted(frame);
        }
    }

    /// Ready once it is empty.
    #[inline(always)]
    pub fn poll_write(
        &mut self,
        mut stream: Pin<&mut dyn Duplex>,
        context: &mut Context<'_>,
    ) -> Poll<io::Result<()>> {
        while !self.frames.bytes.is_empty() || self.add_next_frame() {
            while let rest @ [_, ..] = &self.frames.bytes[self.written..] {
                match ready!(stream.as_mut().poll_write(context, rest))? {
                    0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                    count => {
                        (self.written, self.total) =
                            (self.written + count, self.total + count as u64)
                    }
                }
            }
            ready!(stream.as_mut().poll_flush(context))?;
            self.frames.clear();
            (self.written, self.control_bytes) = (0, 0);
            self.message.take_if(|(message, framed)| *framed == Some(message.as_bytes().len()));
        }
        Poll::Ready(Ok(()))
    }

    /// Returns whether there is one.
    fn add_next_frame(&mut self) -> bool {
        if let Some((message, framed)) = &mut self.message {
            let (kind, bytes) = match (*framed, &*message) {
                (Some(_), _) => (Data::Continue, message.as_bytes()),
                (None, Message::Text(text)) => (Data::Text, text.as_bytes()),
                (None, Message::Binary(bytes)) => (Data::Binary, &bytes[..]),
            };
            let start = framed.unwrap_or(0);
            let end = *framed.insert(bytes.len().min(start + LONGEST_FRAME));
            self.frames.add(OpCode::Data(kind), end == bytes.len(), &bytes[start..end]);
        } else if let Close::Wanted(frame) = &self.close {
            let payload = |it: &CloseFrame| {
                [&u16::from(it.code).to_be_bytes(), it.reason.as_bytes()].concat()
            };
            self.frames.add(
                OpCode::Control(Control::Close),
                true,
                &frame.as_ref().map_or(Vec::new(), payload),
            );
            self.close = Close::Queued;
        }
        !self.frames.bytes.is_empty()
    }
}
