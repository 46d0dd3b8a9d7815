//! Frames to and from a polled stream, by tungstenite.
//!
//! Each direction has its own tungstenite context. A single one would answer the peer's close as soon as it had read it, and then
//! refuse the replies to the messages that came before.

use std::io::{self, ErrorKind, Read, Write};
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncReadExt, ReadBuf};
use tungstenite::protocol::frame::Frame;
use tungstenite::protocol::{Role, WebSocketConfig, WebSocketContext};
use tungstenite::{Error, Message};

use crate::http::upgrade::Duplex;

/// tungstenite clears so many bytes before each read, so this is small. While reads fill it, they go through a buffer of
/// `LARGE_READ` instead.
const SMALL_READ: usize = 2 << 10;
const LARGE_READ: usize = 128 << 10;

pub(super) struct Codec {
    stream: Box<dyn Duplex>,
    reader: WebSocketContext,
    writer: WebSocketContext,
    /// The buffer for large reads, while they last.
    ahead: Option<BytesMut>,
    /// Whether any bytes have come, or have gone, since these were last cleared.
    pub has_read: bool,
    pub has_written: bool,
}

impl Codec {
    pub fn new(stream: Box<dyn Duplex>, role: Role) -> Codec {
        let reading = WebSocketConfig::default().read_buffer_size(SMALL_READ);
        // Only a flush writes.
        let writing =
            WebSocketConfig::default().read_buffer_size(0).write_buffer_size(usize::MAX - 1);
        let [reader, writer] = [reading, writing].map(|it| WebSocketContext::new(role, Some(it)));
        Codec { stream, reader, writer, ahead: None, has_read: false, has_written: false }
    }

    pub fn set_limit(&mut self, bytes: usize) {
        // A ping may have 125 bytes, whatever the limit on messages is.
        let frame = bytes.max(125);
        self.reader
            .set_config(|it| (it.max_message_size, it.max_frame_size) = (Some(bytes), Some(frame)));
    }

    pub fn poll_read(&mut self, context: &mut Context<'_>) -> Poll<Result<Message, Error>> {
        let Codec { stream, reader, ahead, has_read, .. } = self;
        as_poll(reader.read(&mut Input { stream, ahead, has_read, context }))
    }

    /// Adds `frame` to what the next flush writes.
    pub fn queue(&mut self, frame: Frame) {
        let queued = self.writer.write(&mut io::empty(), Message::Frame(frame));
        queued.expect("the writer has no limit, and never learns of a close");
    }

    pub fn poll_flush(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Error>> {
        let Codec { stream, writer, has_written, .. } = self;
        as_poll(writer.flush(&mut Output { stream, has_written, context }))
    }

    /// Ends the output in good order, if that needs no waiting.
    pub fn shut(&mut self, context: &mut Context<'_>) {
        let _ = Pin::new(&mut *self.stream).poll_shutdown(context);
    }
}

fn as_poll<T>(result: Result<T, Error>) -> Poll<Result<T, Error>> {
    match result {
        Err(Error::Io(error)) if error.kind() == ErrorKind::WouldBlock => Poll::Pending,
        result => Poll::Ready(result),
    }
}

fn as_result<T>(polled: Poll<io::Result<T>>) -> io::Result<T> {
    match polled {
        Poll::Ready(result) => result,
        Poll::Pending => Err(ErrorKind::WouldBlock.into()),
    }
}

/// The stream as the reader has it. The answers that it writes are thrown away.
struct Input<'a, 'b> {
    stream: &'a mut Box<dyn Duplex>,
    ahead: &'a mut Option<BytesMut>,
    has_read: &'a mut bool,
    context: &'a mut Context<'b>,
}

impl Read for Input<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(ahead) = self.ahead else {
            let mut room = ReadBuf::new(buffer);
            as_result(Pin::new(&mut **self.stream).poll_read(self.context, &mut room))?;
            *self.has_read = true;
            *self.ahead = (room.remaining() == 0).then(BytesMut::new);
            return Ok(room.filled().len());
        };
        if ahead.is_empty() {
            ahead.reserve(LARGE_READ);
            let polled = std::pin::pin!(self.stream.read_buf(ahead)).poll(self.context);
            if let Err(error) = as_result(polled) {
                *self.ahead = None;
                return Err(error);
            }
            *self.has_read = true;
        }
        let count = ahead.len().min(buffer.len());
        ahead.copy_to_slice(&mut buffer[..count]);
        Ok(count)
    }
}

impl Write for Input<'_, '_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The stream as the writer has it. It never reads.
struct Output<'a, 'b> {
    stream: &'a mut Box<dyn Duplex>,
    has_written: &'a mut bool,
    context: &'a mut Context<'b>,
}

impl Read for Output<'_, '_> {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(ErrorKind::Unsupported.into())
    }
}

impl Write for Output<'_, '_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = as_result(Pin::new(&mut **self.stream).poll_write(self.context, bytes))?;
        *self.has_written = true;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        as_result(Pin::new(&mut **self.stream).poll_flush(self.context))
    }
}
