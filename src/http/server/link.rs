//! A connection's stream, shared between hyper or h2, the task that owns the connection, and whoever has taken an upgrade.
//! It notes the traffic, and whether the client is still there.

use std::io::{self, ErrorKind, IoSlice};
use std::mem::{self, MaybeUninit};
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::alarm::Alarm;
use super::hot_parts::Part;
use crate::http::stream::{Stream, writes_vectored};
use crate::sys::{lock, socket};

/// The most that is read ahead of hyper, to see whether the client has left.
const MOST_AHEAD: usize = 4 << 10;

#[derive(Clone)]
pub(super) struct Link(Arc<Mutex<State>>);

pub(super) struct State {
    /// `None` while an upgrade has it.
    pub stream: Option<Box<dyn Stream>>,
    /// What has been read, and not yet passed on.
    ahead: BytesMut,
    pub client: Client,
    /// It is woken when `client` changes.
    pub owner: Option<Waker>,
    /// If there is one, reads wake this in place of their own task.
    alarm: Option<(Arc<Alarm>, Waker)>,
    /// Whether a read waits for the client.
    is_reading: bool,
    /// If set, reads are pending after so many more bytes.
    pub read_allowance: Option<usize>,
    /// Whether reads are pending at the end of the input.
    pub hides_end: bool,
    pub traffic: Traffic,
    /// How many bytes have been written since this was last cleared.
    pub written: u64,
    /// Whether the close is a reset.
    pub resets: bool,
    /// Where the latest read and the latest write had their bytes.
    pub buffers: [Part; 2],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Client {
    Present,
    /// It will send no more. It may have closed altogether, but only a write can show that.
    HalfClosed,
    Gone,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Traffic {
    pub has_read: bool,
    pub has_written: bool,
    pub is_write_blocked: bool,
}

impl Link {
    /// `ahead` has been read from `stream` already.
    pub fn new(stream: Box<dyn Stream>, ahead: BytesMut) -> Link {
        Link(Arc::new(Mutex::new(State {
            stream: Some(stream),
            ahead,
            client: Client::Present,
            owner: None,
            alarm: None,
            is_reading: false,
            read_allowance: None,
            hides_end: false,
            traffic: Traffic::default(),
            written: 0,
            resets: false,
            buffers: Default::default(),
        })))
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }
}

impl State {
    pub fn set_alarm(&mut self, alarm: Arc<Alarm>) {
        self.alarm = Some((alarm.clone(), alarm.into()));
    }

    /// From now on it is a plain stream.
    pub fn end_talk(&mut self) {
        (self.alarm, self.owner, self.read_allowance, self.hides_end) = (None, None, None, false);
        self.set_queues_writes(false);
    }

    /// Lets the dispatcher send short writes after the talk's turn. If some get stuck it wakes the talk, and hyper and h2 flush at each poll.
    #[inline]
    pub fn set_queues_writes(&mut self, queues_writes: bool) {
        if let Some(batched) = self.stream.as_mut().and_then(|stream| stream.batched()) {
            batched.queues_writes = queues_writes;
        }
    }

    /// Sends what is queued now, or else notes that writes are blocked. A failure comes again at the next flush.
    #[inline]
    pub fn send_queued(&mut self, context: &mut Context<'_>) {
        let batched = self.stream.as_mut().and_then(|stream| stream.batched());
        if let Some(batched) = batched.filter(|batched| batched.has_backlog()) {
            let queued_writes = mem::take(&mut batched.queues_writes);
            self.traffic.is_write_blocked |=
                pinned(&mut self.stream).poll_flush(context).is_pending();
            self.set_queues_writes(queued_writes);
        }
    }

    /// Where the stream lies, and its buffers.
    pub fn parts(&mut self) -> [Part; 2] {
        let Some(stream) = self.stream.as_deref_mut() else { return Default::default() };
        [Part::of(stream), stream.batched().map(|it| Part::of(it.buffers())).unwrap_or_default()]
    }

    /// Also returns what has been read ahead.
    pub fn take_stream(&mut self) -> (Box<dyn Stream>, Bytes) {
        (self.stream.take().expect(IS_HERE), mem::take(&mut self.ahead).freeze())
    }

    fn socket(&self) -> SockRef<'_> {
        self.stream.as_ref().expect(IS_HERE).socket()
    }

    /// What has happened since the last call.
    #[inline]
    pub fn take_traffic(&mut self) -> Traffic {
        let is_write_blocked = self.traffic.is_write_blocked;
        mem::replace(&mut self.traffic, Traffic { is_write_blocked, ..Traffic::default() })
    }

    /// How many of the written bytes still wait in the kernel for the client to make room.
    pub fn unsent(&self) -> usize {
        socket::unsent_bytes(&self.socket())
    }

    pub fn has_read_ahead(&self) -> bool {
        !self.ahead.is_empty()
    }

    /// Whether it reads no further ahead.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.ahead.len() >= MOST_AHEAD
    }

    /// Finds a reset or a close that lies behind input which nobody reads.
    pub fn check_for_leaving(&mut self) {
        if let Ok(Some(_)) = self.socket().take_error() {
            self.note_client(Client::Gone);
        } else if self.is_full() && socket::is_shut_for_reading(&*self.socket()) {
            self.note_client(Client::HalfClosed);
        }
    }

    /// hyper may have given up the read that it was waiting for. If not, the poll makes it again.
    #[inline]
    pub fn before_poll(&mut self) {
        self.watch_client();
        self.is_reading = false;
    }

    /// hyper does not read while a request is being answered. This does, so that `client` stays true.
    #[inline]
    pub fn watch_client(&mut self) {
        if !self.is_reading && self.client == Client::Present && !self.is_full() {
            self.read_ahead();
        }
    }

    fn read_ahead(&mut self) {
        let mut bytes = [MaybeUninit::uninit(); MOST_AHEAD];
        let mut buffer = ReadBuf::uninit(&mut bytes);
        if self.alarm.is_some() && self.poll_stream(Waker::noop(), &mut buffer).is_ready() {
            self.ahead.extend_from_slice(buffer.filled());
            if let Some((_, waker)) = &self.alarm {
                waker.wake_by_ref();
            }
        }
    }

    #[inline]
    fn poll_stream(&mut self, waker: &Waker, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let (room, stream) = (buffer.remaining(), pinned(&mut self.stream));
        let result = match &self.alarm {
            None => ready!(stream.poll_read(&mut Context::from_waker(waker), buffer)),
            Some((alarm, _)) if alarm.is_set.load(Relaxed) => return Poll::Pending,
            Some((alarm, waker)) => {
                alarm.is_set.store(true, Relaxed);
                let result = ready!(stream.poll_read(&mut Context::from_waker(waker), buffer));
                alarm.is_set.store(false, Relaxed);
                result
            }
        };
        match &result {
            Ok(()) if buffer.remaining() < room || room == 0 => {}
            // TLS gives this for a close with no alert.
            Err(error) if error.kind() != ErrorKind::UnexpectedEof => {
                self.note_client(Client::Gone)
            }
            _ => self.note_client(Client::HalfClosed),
        }
        Poll::Ready(result)
    }

    #[cold]
    fn note_client(&mut self, client: Client) {
        if self.client != client && self.client != Client::Gone {
            self.client = client;
            if let Some(waker) = &self.owner {
                waker.wake_by_ref();
            }
        }
    }

    #[inline]
    fn poll_read(&mut self, waker: &Waker, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if self.read_allowance == Some(0) {
            waker.wake_by_ref();
            return Poll::Pending;
        }
        let room = buffer.remaining();
        self.buffers[0] = Part::start_of(buffer.filled().as_ptr());
        if self.ahead.is_empty() {
            let polled = self.poll_stream(waker, buffer);
            self.is_reading = polled.is_pending();
            if self.hides_end && self.client == Client::HalfClosed {
                return Poll::Pending;
            }
            ready!(polled)?;
        } else {
            self.pass_on_ahead(waker, buffer);
        }
        if let Some(allowance) = &mut self.read_allowance {
            *allowance = allowance.saturating_sub(room - buffer.remaining());
        }
        self.traffic.has_read = true;
        Poll::Ready(Ok(()))
    }

    fn pass_on_ahead(&mut self, waker: &Waker, buffer: &mut ReadBuf<'_>) {
        let (count, is_bulk) =
            (self.ahead.len().min(buffer.remaining()), self.ahead.len() >= MOST_AHEAD);
        buffer.put_slice(&self.ahead[..count]);
        self.ahead.advance(count);
        if self.ahead.is_empty() {
            self.ahead = BytesMut::new();
            // A short read would make hyper shrink its buffer in the middle of an upload.
            if is_bulk {
                let _ = self.poll_stream(waker, buffer);
            }
        }
    }

    #[inline]
    fn note_write(&mut self, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        self.traffic.is_write_blocked = written.is_pending();
        if let Poll::Ready(Ok(count)) = written {
            self.traffic.has_written = true;
            self.written += count as u64;
        }
        written
    }
}

const IS_HERE: &str = "nobody uses the link while an upgrade has its stream";

#[inline]
fn pinned(stream: &mut Option<Box<dyn Stream>>) -> Pin<&mut dyn Stream> {
    Pin::new(stream.as_deref_mut().expect(IS_HERE))
}

impl Drop for State {
    fn drop(&mut self) {
        if self.resets {
            let _ = self.socket().set_linger(Some(Duration::ZERO));
        }
    }
}

impl AsyncRead for Link {
    #[inline]
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.lock().poll_read(context.waker(), buffer)
    }
}

impl AsyncWrite for Link {
    writes_vectored!();

    #[inline]
    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let state = &mut *self.lock();
        state.buffers[1] = slices.first().map(|it| Part::start_of(it.as_ptr())).unwrap_or_default();
        let written = pinned(&mut state.stream).poll_write_vectored(context, slices);
        state.note_write(written)
    }

    #[inline]
    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let state = &mut *self.lock();
        let flushed = pinned(&mut state.stream).poll_flush(context);
        state.traffic.is_write_blocked = flushed.is_pending();
        flushed
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let state = &mut *self.lock();
        state.set_queues_writes(false);
        pinned(&mut state.stream).poll_shutdown(context)
    }
}
