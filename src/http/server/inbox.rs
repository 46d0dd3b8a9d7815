//! The body of an HTTP/2 request, between h2 and its reader.
//!
//! The stream's task takes each frame from h2 at once, and joins their bytes. h2 would keep each apart, which for tiny
//! frames takes far more memory than the window, and past a budget it would end the whole connection.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use bytes::{Bytes, BytesMut};
use h2::RecvStream;
use hyper::body::{Frame, SizeHint};

use crate::http::body::{Body, Polled};
use crate::http::headers::Missing;
use crate::http::http2::poll_frame;
use crate::sys::lock;

/// The stream's side. It is `None` for an empty body.
pub(super) struct Inbox(Option<Arc<Mutex<State>>>);

struct State {
    /// `None` once all has come, or the stream's task has ended.
    stream: Option<RecvStream>,
    bytes: BytesMut,
    /// What follows the bytes: trailers, or a failure.
    last: Option<io::Result<Frame<Bytes>>>,
    reader: Reader,
    reader_waker: Option<Waker>,
    stream_waker: Option<Waker>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reader {
    Unheard,
    Reading,
    Gone,
}

impl Inbox {
    pub fn new(stream: RecvStream, missing: Missing) -> (Inbox, Body) {
        if stream.is_end_stream() {
            return (Inbox(None), Body::empty());
        }
        let state = Arc::new(Mutex::new(State {
            stream: Some(stream),
            bytes: BytesMut::new(),
            last: None,
            reader: Reader::Unheard,
            reader_waker: None,
            stream_waker: None,
        }));
        (Inbox(Some(state.clone())), Body::of_frames(Received { state, missing }))
    }

    /// Whether someone has asked for the body, and more of it is to come.
    pub fn is_wanted(&self) -> bool {
        let state = self.0.as_deref().map(lock);
        state.is_some_and(|state| state.reader == Reader::Reading && state.stream.is_some())
    }

    /// Takes what has come. It is ready once no more is to come, or nobody wants more.
    pub fn poll_fill(&self, context: &mut Context<'_>) -> Poll<()> {
        let Some(mut state) = self.0.as_deref().map(lock) else { return Poll::Ready(()) };
        while let Some(stream) = &mut state.stream
            && let Poll::Ready(frame) = poll_frame(stream, context)
        {
            let is_last = stream.is_end_stream();
            match frame.map(|frame| frame.map(Frame::into_data)) {
                Some(Ok(Ok(data))) if state.reader == Reader::Gone => state.release(data.len()),
                Some(Ok(Ok(data))) => state.bytes.extend_from_slice(&data),
                Some(Ok(Err(trailers))) => (state.stream, state.last) = (None, Some(Ok(trailers))),
                Some(Err(error)) => (state.stream, state.last) = (None, Some(Err(error))),
                None => state.stream = None,
            }
            state.stream.take_if(|_| is_last);
            if let Some(waker) = state.reader_waker.take() {
                waker.wake();
            }
        }
        if state.stream.is_none() || state.reader == Reader::Gone {
            return Poll::Ready(());
        }
        state.stream_waker = Some(context.waker().clone());
        Poll::Pending
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        if let Some(mut state) = self.0.as_deref().map(lock)
            && state.stream.take().is_some()
        {
            state.last =
                Some(Err(io::Error::new(ErrorKind::ConnectionAborted, "its stream has ended")));
            if let Some(waker) = state.reader_waker.take() {
                waker.wake();
            }
        }
    }
}

impl State {
    /// Lets the client send so many more bytes.
    fn release(&mut self, count: usize) {
        if let Some(stream) = &mut self.stream {
            // It fails only for a stream that is over.
            let _ = stream.flow_control().release_capacity(count);
        }
    }

    fn note_reader(&mut self, reader: Reader) {
        if self.reader != reader {
            self.reader = reader;
            if let Some(waker) = self.stream_waker.take() {
                waker.wake();
            }
        }
    }
}

struct Received {
    state: Arc<Mutex<State>>,
    missing: Missing,
}

impl hyper::body::Body for Received {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Polled {
        let Received { state, missing } = self.get_mut();
        let state = &mut *lock(state);
        state.note_reader(Reader::Reading);
        if !state.bytes.is_empty() {
            let bytes = state.bytes.split().freeze();
            state.release(bytes.len());
            return Poll::Ready(Some(
                missing.count(bytes.len(), false).map(|()| Frame::data(bytes)),
            ));
        } else if state.stream.is_none() {
            return Poll::Ready(state.last.take());
        }
        state.reader_waker = Some(context.waker().clone());
        Poll::Pending
    }

    fn is_end_stream(&self) -> bool {
        let state = lock(&self.state);
        state.stream.is_none() && state.bytes.is_empty() && state.last.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        self.missing.size_hint()
    }
}

impl Drop for Received {
    fn drop(&mut self) {
        let state = &mut *lock(&self.state);
        let unread = std::mem::take(&mut state.bytes);
        state.release(unread.len());
        state.note_reader(Reader::Gone);
    }
}
