//! A reader as the source of a body, and the task that reads it while the body is sent.

use std::io::{self, ErrorKind, Read};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use bytes::{Bytes, BytesMut};
use hyper::body::{Frame, SizeHint};
use tokio::sync::mpsc;

use crate::block_on;
use crate::panics::{catch, ignore_panic};
use crate::scheduler::{RemoteTask, labelled};
use crate::sys::lock;

/// The buffer starts at this size and doubles when a read fills it, so a stream of short messages holds little memory.
const FIRST_BUFFER: usize = 4 << 10;
const LARGEST_BUFFER: usize = 128 << 10;

pub(super) struct Reader {
    reader: Box<dyn Read + Send>,
    /// How many bytes are yet to come, if that is known.
    length: Option<u64>,
    /// Chunks are cut from this.
    buffer: BytesMut,
    next_size: usize,
}

impl Reader {
    pub fn new(reader: impl Read + Send + 'static, length: Option<u64>) -> Reader {
        let next_size = if length.is_some() { LARGEST_BUFFER } else { FIRST_BUFFER };
        Reader { reader: Box::new(reader), length, buffer: BytesMut::new(), next_size }
    }

    pub fn length(&self) -> Option<u64> {
        self.length
    }

    /// The chunk is empty at the end of the body.
    pub fn read_chunk(&mut self) -> io::Result<Bytes> {
        let most = self.length.map_or(usize::MAX, |it| it.try_into().unwrap_or(usize::MAX));
        if most == 0 {
            return Ok(Bytes::new());
        } else if self.buffer.is_empty() {
            self.buffer.resize(self.next_size.min(most), 0);
        }
        let count = self.reader.read(&mut self.buffer)?;
        if count == self.next_size {
            self.next_size = LARGEST_BUFFER.min(2 * count);
        }
        match &mut self.length {
            Some(missing) if count == 0 => {
                let cause = format!("the body's reader has ended {missing} bytes early");
                return Err(io::Error::new(ErrorKind::UnexpectedEof, cause));
            }
            Some(missing) => *missing -= count as u64,
            None => {}
        }
        Ok(self.buffer.split_to(count).freeze())
    }
}

/// The pump's task, while it is reading.
type SharedTask = Arc<Mutex<Option<RemoteTask>>>;

/// Passes a reader's chunks to an [`Outlet`]. An empty chunk marks the end, so it is an error if the channel closes
/// without one.
pub(in crate::http) struct Pump {
    reader: Reader,
    chunks: mpsc::Sender<io::Result<Bytes>>,
    task: SharedTask,
}

/// The body that receives a pump's chunks. Dropping it cancels the pump.
pub(super) struct Outlet {
    chunks: mpsc::Receiver<io::Result<Bytes>>,
    length: Option<u64>,
    task: SharedTask,
}

impl Pump {
    pub(super) fn new(reader: Reader) -> (Pump, Outlet) {
        let ((sender, chunks), task) = (mpsc::channel(1), SharedTask::default());
        let outlet = Outlet { chunks, length: reader.length, task: task.clone() };
        (Pump { reader, chunks: sender, task }, outlet)
    }

    pub fn run(mut self) {
        *lock(&self.task) = Some(RemoteTask::current());
        while let Ok(Ok(place)) =
            block_on(labelled("room to send an HTTP body", self.chunks.reserve()))
        {
            let chunk = catch(|| self.reader.read_chunk()).unwrap_or_else(|payload| {
                ignore_panic(|| drop(payload));
                Err(io::Error::other("the body's reader has panicked"))
            });
            let is_last = match &chunk {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(_) => true,
                Ok(chunk) => chunk.is_empty() || self.reader.length == Some(0),
            };
            place.send(chunk);
            if is_last {
                break;
            }
        }
        *lock(&self.task) = None;
    }
}

impl hyper::body::Body for Outlet {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        if self.is_end_stream() {
            return Poll::Ready(None);
        }
        let gone = || io::Error::new(ErrorKind::ConnectionAborted, "the body's reader was stopped");
        let chunk = ready!(self.chunks.poll_recv(context)).unwrap_or_else(|| Err(gone()))?;
        self.length = self.length.map(|length| length - chunk.len() as u64);
        Poll::Ready((!chunk.is_empty()).then(|| Ok(Frame::data(chunk))))
    }

    fn is_end_stream(&self) -> bool {
        self.length == Some(0)
    }

    fn size_hint(&self) -> SizeHint {
        self.length.map_or_else(SizeHint::new, SizeHint::with_exact)
    }
}

impl Drop for Outlet {
    fn drop(&mut self) {
        // A pump that has not begun will find the channel closed.
        self.chunks.close();
        let task = lock(&self.task).take();
        if let Some(task) = task {
            task.cancel();
        }
    }
}
