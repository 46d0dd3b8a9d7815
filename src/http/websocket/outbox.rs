//! What a WebSocket has yet to write: part of one message, answers to pings, and its close.

use std::io::{self, ErrorKind, Read, Write};
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use tungstenite::protocol::frame::Frame;
use tungstenite::protocol::frame::coding::{Data, OpCode};
use tungstenite::protocol::{CloseFrame, Role, WebSocketConfig, WebSocketContext};

use super::Message;
use crate::http::upgrade::Duplex;

/// A longer message goes in several frames. So pongs can pass it, and tungstenite's buffer, which never shrinks, stays small.
const LONGEST_FRAME: usize = 128 << 10;

/// Nothing more is read from a peer that has left this much of its pongs untaken.
const MOST_CONTROL_BYTES: usize = 64 << 10;

pub(super) struct Outbox {
    /// It masks the frames, and holds them until they are written. It is given nothing to read.
    writer: WebSocketContext,
    /// The rest of a message, and the kind of its next frame.
    message: Option<(Bytes, Data)>,
    /// Whether the writer holds frames, and how many of its bytes are pings and pongs.
    has_frames: bool,
    control_bytes: usize,
    close: Close,
    /// Whether any bytes have been written since this was last cleared.
    pub has_written: bool,
}

enum Close {
    NotWanted,
    /// It follows the message.
    Wanted(Option<CloseFrame>),
    Queued,
}

impl Outbox {
    pub fn new(role: Role) -> Outbox {
        // Only a flush writes.
        let config =
            WebSocketConfig::default().read_buffer_size(0).write_buffer_size(usize::MAX - 1);
        Outbox {
            writer: WebSocketContext::new(role, Some(config)),
            message: None,
            has_frames: false,
            control_bytes: 0,
            close: Close::NotWanted,
            has_written: false,
        }
    }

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

    pub fn add_ping_or_pong(&mut self, frame: Frame) {
        if !matches!(self.close, Close::Queued) {
            self.control_bytes += frame.len();
            self.queue(frame);
        }
    }

    /// Only the first close counts.
    pub fn add_close(&mut self, frame: Option<CloseFrame>) {
        if !self.is_closing() {
            self.close = Close::Wanted(frame);
        }
    }

    fn queue(&mut self, frame: Frame) {
        let queued = self.writer.write(&mut io::empty(), tungstenite::Message::Frame(frame));
        queued.expect("the writer has no limit, and never learns of a close");
        self.has_frames = true;
    }

    /// Ready once it is empty.
    pub fn poll_write(
        &mut self,
        stream: &mut dyn Duplex,
        context: &mut Context<'_>,
    ) -> Poll<io::Result<()>> {
        loop {
            if self.has_frames {
                match self.writer.flush(&mut Output {
                    stream,
                    context,
                    has_written: &mut self.has_written,
                }) {
                    Ok(()) => (self.has_frames, self.control_bytes) = (false, 0),
                    Err(tungstenite::Error::Io(error)) if error.kind() == ErrorKind::WouldBlock => {
                        return Poll::Pending;
                    }
                    Err(tungstenite::Error::Io(error)) => return Poll::Ready(Err(error)),
                    Err(error) => return Poll::Ready(Err(io::Error::other(error))),
                }
                // A message is here until its last frame has been written.
                self.message.take_if(|(rest, kind)| rest.is_empty() && *kind == Data::Continue);
            }
            let frame = if let Some((rest, kind)) = &mut self.message {
                let piece = rest.split_to(rest.len().min(LONGEST_FRAME));
                Frame::message(
                    piece,
                    OpCode::Data(mem::replace(kind, Data::Continue)),
                    rest.is_empty(),
                )
            } else if let Close::Wanted(frame) = &mut self.close {
                let frame = Frame::close(frame.take());
                self.close = Close::Queued;
                frame
            } else {
                return Poll::Ready(Ok(()));
            };
            self.queue(frame);
        }
    }
}

/// The stream as tungstenite wants it: pending is `WouldBlock`.
struct Output<'a, 'b> {
    stream: &'a mut dyn Duplex,
    context: &'a mut Context<'b>,
    has_written: &'a mut bool,
}

fn as_result<T>(polled: Poll<io::Result<T>>) -> io::Result<T> {
    match polled {
        Poll::Ready(result) => result,
        Poll::Pending => Err(ErrorKind::WouldBlock.into()),
    }
}

impl Read for Output<'_, '_> {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(ErrorKind::Unsupported.into())
    }
}

impl Write for Output<'_, '_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = as_result(Pin::new(&mut *self.stream).poll_write(self.context, bytes))?;
        *self.has_written = true;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        as_result(Pin::new(&mut *self.stream).poll_flush(self.context))
    }
}
