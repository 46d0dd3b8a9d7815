//! The body of a request or a response: read in blocking style, or polled by hyper.

mod pump;
mod received;

use std::future::poll_fn;
use std::io::{self, BufRead, ErrorKind, Read, Seek};
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::{fmt, mem};

use bytes::{Buf, Bytes};
use hyper::body::{Frame, SizeHint};

use super::Upgraded;
use super::error::AnyError;
use crate::scheduler::labelled;
use crate::{block_on, fs, task};
use pump::{Pump, Reader};
use received::Foreign;
pub(super) use received::Left;

/// The bytes of a request or a response, as a stream.
///
/// Make one from bytes, text, a [`File`](fs::File) or [any reader](Body::from_reader), and read one as `Read` or
/// `BufRead`. Nothing is read far ahead, so a slow reader slows the sender down. Bound what a peer may send
/// with `Read::take`. It is also an `http_body::Body`, which `axum::body::Body::new` takes.
///
/// ```
/// use std::io::{self, Read};
/// use turnwise::http::Body;
///
/// let body = Body::from("hello");
/// assert_eq!(body.length(), Some(5));
/// assert_eq!(io::read_to_string(body.take(4))?, "hell");
/// # Ok::<(), io::Error>(())
/// ```
///
/// # Errors
///
/// A body that is cut short gives an error, and so does every later read. A read that is
/// [cancelled](crate#cancellation) loses nothing.
#[derive(Default)]
pub struct Body {
    /// What has been taken from the source, and not yet read.
    chunk: Bytes,
    source: Source,
}

type Frames = Pin<Box<dyn hyper::body::Body<Data = Bytes, Error = io::Error> + Send>>;

pub(super) type AfterUpgrade = Box<dyn FnOnce(Upgraded) -> io::Result<()> + Send>;

#[derive(Default)]
enum Source {
    #[default]
    Ended,
    Reader(Reader),
    Frames(Frames),
    /// The source has failed. It is not polled again, as hyper would then report a clean end. This holds the error
    /// until it has been reported.
    Failed(Option<io::Error>),
    Upgrade(AfterUpgrade),
}

impl Body {
    /// A body with no bytes.
    pub fn empty() -> Body {
        Body::default()
    }

    /// A body of all that `reader` gives. While the body is sent, `reader` runs in a task of its own, so it may wait as
    /// long as it likes, and what it has given goes out at once. That task is cancelled if the peer leaves.
    pub fn from_reader(reader: impl Read + Send + 'static) -> Body {
        Body::of(Source::Reader(Reader::new(reader, None)))
    }

    /// A body of the first `length` bytes of `reader`. The peer is told the length, and it is an error if `reader` ends
    /// sooner.
    pub fn from_sized_reader(reader: impl Read + Send + 'static, length: u64) -> Body {
        Body::of(Source::Reader(Reader::new(reader, Some(length))))
    }

    /// Makes any `http_body::Body`, such as axum's, one that blocking code can read.
    pub fn from_async<B>(body: B) -> Body
    where
        B: hyper::body::Body<Data = Bytes, Error: Into<AnyError>> + Send + 'static,
    {
        Body::of_frames(Foreign(Box::pin(body)))
    }

    /// The body of a handler's response that switches protocols, or accepts a CONNECT. Once the head has been sent,
    /// `work` gets the connection, in a task that the [`Server`](super::Server) treats as it does a handler.
    pub fn upgrade(work: impl FnOnce(Upgraded) -> io::Result<()> + Send + 'static) -> Body {
        Body::of(Source::Upgrade(Box::new(work)))
    }

    /// How many bytes are left to read, if that is known. A peer may claim any number.
    pub fn length(&self) -> Option<u64> {
        let rest = match &self.source {
            Source::Ended | Source::Upgrade(_) => 0,
            Source::Reader(reader) => reader.length()?,
            Source::Frames(frames) => frames.size_hint().exact()?,
            Source::Failed(_) => return None,
        };
        rest.checked_add(self.chunk.len() as u64)
    }

    /// Takes the next piece as it has come, with no copy. The piece is empty at the end of the body.
    #[track_caller]
    pub fn read_chunk(&mut self) -> io::Result<Bytes> {
        self.fill_buf()?;
        Ok(mem::take(&mut self.chunk))
    }

    fn of(source: Source) -> Body {
        Body { source, ..Body::default() }
    }

    fn of_frames(
        frames: impl hyper::body::Body<Data = Bytes, Error = io::Error> + Send + 'static,
    ) -> Body {
        if frames.is_end_stream() {
            Body::empty()
        } else {
            Body::of(Source::Frames(Box::pin(frames)))
        }
    }

    /// A copy, if all of it lies in memory.
    pub(super) fn copy(&self) -> Option<Body> {
        matches!(self.source, Source::Ended).then(|| Body::from(self.chunk.clone()))
    }

    pub(super) fn take_upgrade(&mut self) -> Option<AfterUpgrade> {
        match mem::take(&mut self.source) {
            Source::Upgrade(work) => return Some(work),
            other => self.source = other,
        }
        None
    }

    /// If the source is a reader, returns a pump for it, which the caller must run in a task. A poll cannot wait for a
    /// reader: hyper would send nothing meanwhile, and the reader may itself be waiting for that connection.
    pub(super) fn take_pump(&mut self) -> Option<Pump> {
        match mem::take(&mut self.source) {
            Source::Reader(reader) => {
                let (pump, outlet) = Pump::new(reader);
                self.source = Source::Frames(Box::pin(outlet));
                return Some(pump);
            }
            other => self.source = other,
        }
        None
    }

    /// The next frame of the source. An error is left for [`Body::take_error`].
    fn poll_source(&mut self, context: &mut Context<'_>) -> Poll<Option<Frame<Bytes>>> {
        let Source::Frames(frames) = &mut self.source else { return Poll::Ready(None) };
        let frame = ready!(frames.as_mut().poll_frame(context)).transpose();
        if matches!(frame, Ok(None)) || frames.is_end_stream() {
            self.source = Source::Ended;
        }
        Poll::Ready(frame.unwrap_or_else(|error| {
            self.source = Source::Failed(Some(error));
            None
        }))
    }

    /// Ready once there is a chunk, or there will be no more. It skips trailers.
    fn poll_chunk(&mut self, context: &mut Context<'_>) -> Poll<()> {
        while self.chunk.is_empty()
            && let Some(frame) = ready!(self.poll_source(context))
        {
            self.chunk = frame.into_data().unwrap_or_default();
        }
        Poll::Ready(())
    }

    fn take_error(&mut self) -> Option<io::Error> {
        let Source::Failed(first) = &mut self.source else { return None };
        let again = || io::Error::new(ErrorKind::UnexpectedEof, "the body has been cut short");
        Some(first.take().unwrap_or_else(again))
    }

    #[track_caller]
    fn refill(&mut self) -> io::Result<()> {
        match &mut self.source {
            Source::Reader(reader) => self.chunk = reader.read_chunk()?,
            Source::Frames(_) => {
                let next =
                    labelled("more of an HTTP body", poll_fn(|context| self.poll_chunk(context)));
                block_on(next)?
            }
            _ => {}
        }
        self.chunk.is_empty().then(|| self.take_error()).flatten().map_or(Ok(()), Err)
    }
}

impl Read for Body {
    /// It waits for the first bytes, and adds those that have come already.
    #[track_caller]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.chunk.is_empty() && !buffer.is_empty() {
            self.refill()?;
        }
        let mut filled = 0;
        while filled < buffer.len() && !self.chunk.is_empty() {
            let count = self.chunk.len().min(buffer.len() - filled);
            self.chunk.copy_to_slice(&mut buffer[filled..][..count]);
            filled += count;
            let _ = self.poll_chunk(&mut Context::from_waker(Waker::noop()));
        }
        Ok(filled)
    }
}

impl BufRead for Body {
    #[track_caller]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.chunk.is_empty() {
            self.refill()?;
        }
        Ok(&self.chunk)
    }

    fn consume(&mut self, count: usize) {
        match count < self.chunk.len() {
            true => self.chunk.advance(count),
            // hyper can use its buffer again only when no part of it is held.
            false => self.chunk = Bytes::new(),
        }
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let body = self.get_mut();
        if !body.chunk.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(mem::take(&mut body.chunk)))));
        } else if let Some(pump) = body.take_pump()
            && let Err(error) = task::Builder::new().daemon(true).spawn(|| pump.run())
        {
            body.source = Source::Failed(Some(error));
        }
        let frame = ready!(body.poll_source(context));
        Poll::Ready(frame.map(Ok).or_else(|| body.take_error().map(Err)))
    }

    fn is_end_stream(&self) -> bool {
        match &self.source {
            Source::Frames(_) => false,
            _ => self.length() == Some(0),
        }
    }

    fn size_hint(&self) -> SizeHint {
        self.length().map_or_else(SizeHint::new, SizeHint::with_exact)
    }
}

macro_rules! from_memory {
    ($($type:ty),+) => {$(
        impl From<$type> for Body {
            fn from(bytes: $type) -> Body {
                Body { chunk: bytes.into(), ..Body::default() }
            }
        }
    )+};
}

from_memory!(Bytes, Vec<u8>, String);

/// Copies the bytes. `Bytes::from_static` avoids the copy.
impl From<&[u8]> for Body {
    fn from(bytes: &[u8]) -> Body {
        Bytes::copy_from_slice(bytes).into()
    }
}

impl<const N: usize> From<&[u8; N]> for Body {
    fn from(bytes: &[u8; N]) -> Body {
        bytes.as_slice().into()
    }
}

impl From<&str> for Body {
    fn from(text: &str) -> Body {
        text.as_bytes().into()
    }
}

impl From<()> for Body {
    fn from((): ()) -> Body {
        Body::empty()
    }
}

/// The file from its position on. A regular file gives its length, unless it claims to be empty as those in /proc do.
impl From<fs::File> for Body {
    fn from(mut file: fs::File) -> Body {
        let size = file.metadata().ok().filter(|it| it.is_file() && it.len() > 0);
        let length =
            size.and_then(|it| Some(it.len().saturating_sub(file.stream_position().ok()?)));
        Body::of(Source::Reader(Reader::new(file, length)))
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").field("length", &self.length()).finish_non_exhaustive()
    }
}
