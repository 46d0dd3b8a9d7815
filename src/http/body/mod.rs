//! The body of a request or a response: read in blocking style, or polled by hyper.

mod conversions;
mod events;
mod foreign;
mod gather;
mod limit;
mod pump;
mod purpose;
mod reader;
mod written;

use std::future::poll_fn;
use std::io::{self, BufRead, ErrorKind, Read};
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::{fmt, mem};

use bytes::{Buf, Bytes};
use hyper::body::{Frame, Incoming, SizeHint};

use super::Upgraded;
use super::error::AnyError;
use crate::block_on;
use crate::scheduler::labelled;
pub use events::Events;
use foreign::Foreign;
pub(super) use limit::Limit;
pub(super) use pump::Pump;
pub(super) use purpose::{Purpose, UpgradeWork};
use reader::Reader;

/// The bytes of a request or a response, as a stream.
///
/// Make one from bytes, text, a [`File`](crate::fs::File), [any reader](Body::from_reader) or [a closure](Body::from_writer),
/// and read one as `Read` or `BufRead`. Nothing is read far ahead, so a slow reader slows the sender down. Reading a peer's body
/// into memory has a [limit](Body::limit). It is also an `http_body::Body`, which `axum::body::Body::new` takes.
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
    limit: Limit,
}

pub(super) type Polled = Poll<Option<io::Result<Frame<Bytes>>>>;

type Frames = Pin<Box<dyn hyper::body::Body<Data = Bytes, Error = io::Error> + Send>>;

#[derive(Default)]
enum Source {
    #[default]
    Ended,
    /// As `Ended`, for a body that is JSON.
    #[cfg(feature = "json")]
    Json,
    Reader(Box<Reader>),
    Frames(Frames),
    /// The source has failed. It is not polled again, as hyper would then report a clean end. This holds the error
    /// until it has been reported.
    Failed(Option<io::Error>),
    Upgrade(UpgradeWork),
}

impl Body {
    /// A body with no bytes.
    pub fn empty() -> Body {
        Body::default()
    }

    /// A body of all that `reader` gives. While the body is sent, `reader` runs in a task of its own, so it may wait as
    /// long as it likes, and what it has given goes out at once. That task is cancelled if the peer leaves. A plain thread
    /// that sends a request runs the reader itself.
    pub fn from_reader(reader: impl Read + Send + 'static) -> Body {
        Body::of(Source::Reader(Reader::new(reader, None)))
    }

    /// A body of the first `length` bytes of `reader`. The peer is told the length, and it is an error if `reader` ends
    /// sooner.
    pub fn from_sized_reader(reader: impl Read + Send + 'static, length: u64) -> Body {
        Body::of(Source::Reader(Reader::new(reader, Some(length))))
    }

    /// Makes any `http_body::Body`, such as axum's, one that blocking code can read. It has the [limit](Body::limit) of a
    /// request.
    pub fn from_async<B>(body: B) -> Body
    where
        B: hyper::body::Body<Data = Bytes, Error: Into<AnyError>> + Send + 'static,
    {
        Body::of_peer(Foreign { body }, Limit::REQUEST)
    }

    /// The body of a handler's response that switches protocols, or accepts a CONNECT. Once the head has been sent,
    /// `work` gets the connection, in a task that the [`Server`](super::Server) treats as it does a handler.
    pub fn upgrade(work: impl FnOnce(Upgraded) -> io::Result<()> + Send + 'static) -> Body {
        Body::of_upgrade(UpgradeWork::new(|stream, _| work(stream)))
    }

    /// How many bytes are left to read, if that is known. A peer may claim any number.
    pub fn length(&self) -> Option<u64> {
        let rest = match &self.source {
            Source::Reader(reader) => reader.length()?,
            Source::Frames(frames) => frames.size_hint().exact()?,
            Source::Failed(_) => return None,
            _ => 0,
        };
        rest.checked_add(self.chunk.len() as u64)
    }

    /// Makes it an error if more than `bytes` are left to read, in whatever way they are read.
    ///
    /// Otherwise a stream may be of any length, and only the calls that gather it in memory have a limit: `bytes`, `text`,
    /// `read_json`, `read_to_end`, `read_to_string`, `read_until` and `read_line`. That is 16 MiB for a request, and 1 GiB for a response.
    ///
    /// The error has the kind `FileTooLarge`, and a handler that returns it for its request answers 413. A stated length
    /// past the limit fails before anything is read.
    ///
    /// ```
    /// use std::io::{self, ErrorKind};
    /// use turnwise::http::Body;
    ///
    /// let endless = Body::from_reader(io::repeat(b'x')).limit(1 << 20);
    /// assert_eq!(io::read_to_string(endless).unwrap_err().kind(), ErrorKind::FileTooLarge);
    /// ```
    #[must_use]
    pub fn limit(mut self, bytes: u64) -> Body {
        self.limit = self.limit.changed_to(bytes);
        if let Err(error) = self.limit.spend(self.chunk.len()) {
            self.fail(error);
        }
        self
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

    pub(super) fn of_upgrade(work: UpgradeWork) -> Body {
        Body::of(Source::Upgrade(work))
    }

    #[cfg(feature = "json")]
    pub(super) fn of_json(text: Vec<u8>) -> Body {
        Body { chunk: text.into(), ..Body::of(Source::Json) }
    }

    #[inline]
    pub(super) fn of_hyper(body: Incoming) -> Body {
        Body::of_frames(Foreign { body })
    }

    pub(super) fn of_peer(
        frames: impl hyper::body::Body<Data = Bytes, Error = io::Error> + Send + 'static,
        limit: Limit,
    ) -> Body {
        Body { limit, ..Body::of_frames(frames) }
    }

    #[inline]
    pub(super) fn of_frames(
        frames: impl hyper::body::Body<Data = Bytes, Error = io::Error> + Send + 'static,
    ) -> Body {
        if frames.is_end_stream() {
            Body::empty()
        } else {
            Body::of(Source::Frames(Box::pin(frames)))
        }
    }

    /// For a request's body: whether all of it has come. It is then in memory, and has the limit of a request.
    pub(super) fn take_in_whole(&mut self, context: &mut Context<'_>) -> bool {
        // One of unknown length may have trailers, which this would skip.
        let is_whole = self.length().is_some()
            && self.poll_chunk(context).is_ready()
            && matches!(self.source, Source::Ended);
        if is_whole {
            self.limit = Limit::REQUEST;
        }
        is_whole
    }

    /// A copy, if all of it lies in memory or in a regular file.
    pub(super) fn copy(&self) -> Option<Body> {
        let source = match &self.source {
            Source::Ended => Source::Ended,
            #[cfg(feature = "json")]
            Source::Json => Source::Json,
            Source::Reader(reader) => Source::Reader(reader.copy()?),
            _ => return None,
        };
        Some(Body { chunk: self.chunk.clone(), source, limit: self.limit })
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

    /// Has its pump read a chunk before the first poll.
    pub(super) fn order_chunk(&mut self) {
        let _ = self.poll_chunk(&mut Context::from_waker(Waker::noop()));
    }

    /// Up to `most` of the next bytes, and none at the end. A reader must have its pump already.
    pub(super) fn poll_piece(
        &mut self,
        context: &mut Context<'_>,
        most: usize,
    ) -> Poll<io::Result<Bytes>> {
        ready!(self.poll_chunk(context));
        self.require_no_failure()?;
        Poll::Ready(Ok(self.chunk.split_to(most.min(self.chunk.len()))))
    }

    fn fail(&mut self, error: io::Error) {
        (self.chunk, self.source) = (Bytes::new(), Source::Failed(Some(error)));
    }

    /// The next frame of the source. An error is left for [`Body::require_no_failure`].
    fn poll_source(&mut self, context: &mut Context<'_>) -> Poll<Option<Frame<Bytes>>> {
        let Source::Frames(frames) = &mut self.source else { return Poll::Ready(None) };
        let mut frame = match self.limit.check(|| frames.size_hint().exact()) {
            Ok(()) => ready!(frames.as_mut().poll_frame(context)).transpose(),
            Err(error) => Err(error),
        };
        if let Ok(Some(next)) = &frame {
            frame = self.limit.spend(next.data_ref().map_or(0, Bytes::len)).and(frame);
        }
        if matches!(frame, Ok(None)) || frames.is_end_stream() {
            self.source = Source::Ended;
        }
        Poll::Ready(frame.unwrap_or_else(|error| {
            self.fail(error);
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

    fn require_no_failure(&mut self) -> io::Result<()> {
        let Source::Failed(first) = &mut self.source else { return Ok(()) };
        let again = || io::Error::new(ErrorKind::UnexpectedEof, "the body has been cut short");
        Err(first.take().unwrap_or_else(again))
    }

    #[track_caller]
    fn refill(&mut self) -> io::Result<()> {
        match &mut self.source {
            Source::Reader(reader) => {
                self.limit.check(|| reader.length())?;
                self.chunk = reader.read_chunk()?;
                if let Err(error) = self.limit.spend(self.chunk.len()) {
                    self.fail(error);
                }
            }
            Source::Frames(_) => {
                let next =
                    labelled("more of an HTTP body", poll_fn(|context| self.poll_chunk(context)));
                block_on(next)?
            }
            _ => {}
        }
        self.require_no_failure()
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

    #[track_caller]
    fn read_to_end(&mut self, bytes: &mut Vec<u8>) -> io::Result<usize> {
        self.require_length_within_limit()?;
        self.gather(|body| Body::append_rest(body, bytes))
    }

    #[track_caller]
    fn read_to_string(&mut self, text: &mut String) -> io::Result<usize> {
        self.require_length_within_limit()?;
        self.gather(|body| body.read_to_string(text))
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

    #[track_caller]
    fn read_until(&mut self, end: u8, bytes: &mut Vec<u8>) -> io::Result<usize> {
        self.gather(|body| body.read_until(end, bytes))
    }

    #[track_caller]
    fn read_line(&mut self, line: &mut String) -> io::Result<usize> {
        self.gather(|body| body.read_line(line))
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Polled {
        let body = self.get_mut();
        if !body.chunk.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(mem::take(&mut body.chunk)))));
        } else if let Some(pump) = body.take_pump()
            && let Err(error) = pump.spawn()
        {
            body.fail(error);
        }
        let frame = ready!(body.poll_source(context));
        Poll::Ready(body.require_no_failure().map(|()| frame).transpose())
    }

    #[inline]
    fn is_end_stream(&self) -> bool {
        match &self.source {
            Source::Ended => self.chunk.is_empty(),
            Source::Frames(_) => false,
            _ => self.length() == Some(0),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.source {
            #[cfg(feature = "json")]
            Source::Json => Purpose::tell(|| Purpose::Json),
            Source::Upgrade(work) => Purpose::tell(|| Purpose::Upgrade(work.clone())),
            _ => {}
        }
        self.length().map_or_else(SizeHint::new, SizeHint::with_exact)
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").field("length", &self.length()).finish_non_exhaustive()
    }
}
