//! What a WebSocket has yet to write: part of one message, answers to pings, and its close.

use std::task::{Context, Poll, ready};

use bytes::Bytes;
use tungstenite::protocol::CloseFrame;
use tungstenite::protocol::frame::Frame;
use tungstenite::protocol::frame::coding::{Data, OpCode};

use super::Message;
use super::codec::Codec;

/// A longer message goes in several frames. So pongs can pass it, and tungstenite's buffer, which never shrinks, stays small.
const LONGEST_FRAME: usize = 128 << 10;

/// Nothing more is read from a peer that has left this much of its pongs untaken.
const MOST_CONTROL_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Outbox {
    /// The rest of a message, and the kind of its next frame.
    message: Option<(Bytes, Data)>,
    /// Whether the codec holds frames, and how many of its bytes are pings and pongs.
    has_frames: bool,
    control_bytes: usize,
    close: Close,
}

#[derive(Default)]
enum Close {
    #[default]
    NotWanted,
    /// It follows the message.
    Wanted(Option<CloseFrame>),
    Queued,
}

impl Outbox {
    pub fn is_empty(&self) -> bool {
        !self.has_frames && self.message.is_none() && !matches!(self.close, Close::Wanted(_))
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
        self.message = Some(match message {
            Message::Text(text) => (text.into(), Data::Text),
            Message::Binary(bytes) => (bytes, Data::Binary),
        });
    }

    pub fn add_ping_or_pong(&mut self, codec: &mut Codec, frame: Frame) {
        if !matches!(self.close, Close::Queued) {
            self.control_bytes += frame.len();
            self.has_frames = true;
            codec.queue(frame);
        }
    }

    /// Only the first close counts.
    pub fn add_close(&mut self, frame: Option<CloseFrame>) {
        if !self.is_closing() {
            self.close = Close::Wanted(frame);
        }
    }

    /// Ready once it is empty.
    pub fn poll_write(
        &mut self,
        codec: &mut Codec,
        context: &mut Context<'_>,
    ) -> Poll<Result<(), tungstenite::Error>> {
        loop {
            if self.has_frames {
                ready!(codec.poll_flush(context))?;
                (self.has_frames, self.control_bytes) = (false, 0);
                // A message is here until its last frame has been written.
                self.message.take_if(|(rest, kind)| rest.is_empty() && *kind == Data::Continue);
            }
            if let Some((rest, kind)) = &mut self.message {
                let piece = rest.split_to(rest.len().min(LONGEST_FRAME));
                let kind = std::mem::replace(kind, Data::Continue);
                codec.queue(Frame::message(piece, OpCode::Data(kind), rest.is_empty()));
            } else if let Close::Wanted(frame) = &mut self.close {
                codec.queue(Frame::close(frame.take()));
                self.close = Close::Queued;
            } else {
                return Poll::Ready(Ok(()));
            }
            self.has_frames = true;
        }
    }
}
