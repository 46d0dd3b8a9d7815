//! The one adapter that makes a non-blocking descriptor behave as a blocking one.

mod notes;

use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read, Write};
use std::net::Shutdown;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use super::first_in_line::{self, BULK, Receive, Send, SocketCall};
use super::operation::{Effect, Kind, Operation};
use super::polled::Waits;
use crate::scheduler::driver::WaitingLine;
use crate::scheduler::time::peers::{Act, Conversation};
use crate::scheduler::wait::{Event, SYSTEM_CALL, checkpoint, wait_within};
use crate::sys::descriptor::{self, BorrowedFd, Direction};
use crate::sys::pollable::{KeepsDescriptor, Pollable};
use crate::sys::room::Room;
use crate::sys::socket;
use crate::sys::socket_name::PairEnd;

/// Socket options that this crate carries out itself. Clones share them, as they share the kernel's.
#[derive(Default)]
struct Options {
    /// In nanoseconds, by direction. Zero means none.
    timeouts: [AtomicU64; 2],
    nonblocking: AtomicBool,
    /// From the first use on virtual time.
    conversation: OnceLock<Arc<Conversation>>,
}

/// A descriptor, held by one of std's types, on which no call blocks.
pub(crate) struct Source<T> {
    pollable: Pollable<T>,
    kind: &'static Kind,
    /// As in `kind`, which lies in another cache line.
    is_socket: bool,
    /// Most descriptors have none, and then their calls are spared a cache miss.
    options: OnceLock<Arc<Options>>,
    /// Whether the last read probably took all there was.
    seems_drained: AtomicBool,
    pair: Option<PairEnd>,
}

impl<T: KeepsDescriptor> Source<T> {
    /// The descriptor must be non-blocking already, or every call must check that it is ready.
    pub fn new(inner: T, kind: &'static Kind) -> Source<T> {
        let pollable = Pollable::new(inner);
        let (options, seems_drained) = Default::default();
        Source { pollable, kind, is_socket: kind.is_socket, options, seems_drained, pair: None }
    }

    /// Makes the descriptor non-blocking.
    pub fn adopt(inner: T, kind: &'static Kind) -> io::Result<Source<T>> {
        descriptor::set_nonblocking(inner.as_fd(), true)?;
        Ok(Source::new(inner, kind))
    }

    /// Undoes [`Source::adopt`].
    pub fn release(self) -> io::Result<T> {
        self.restore_blocking_mode().map(|()| self.into_inner())
    }

    fn restore_blocking_mode(&self) -> io::Result<()> {
        if self.options.get().is_some_and(|options| Arc::strong_count(options) > 1) {
            let cause = "it has clones, which would block their threads if it were made blocking";
            return Err(io::Error::new(ErrorKind::ResourceBusy, cause));
        }
        descriptor::set_nonblocking(self.as_fd(), self.is_nonblocking()).map(drop)
    }

    /// As [`Source::adopt`], for a conversion that cannot fail. A descriptor that has no flags to set takes
    /// no reads or writes either, and those will say so.
    pub fn adopt_any(inner: T, kind: &'static Kind) -> Source<T> {
        let _ = descriptor::set_nonblocking(inner.as_fd(), true);
        Source::new(inner, kind)
    }

    /// As [`Source::release`], but while there are clones the descriptor stays non-blocking.
    pub fn release_any(self) -> T {
        let _ = self.restore_blocking_mode();
        self.into_inner()
    }

    /// Says that this is a TCP socket which no other code has seen. A short read then means that it is drained.
    pub fn allow_edges(&self) {
        self.pollable.registrations().set_allows_edges(true);
    }

    pub fn allows_edges(&self) -> bool {
        self.pollable.registrations().allows_edges()
    }

    /// Lends the descriptor to the user. A read can then stop short for reasons that no event tells of, such as
    /// an urgent byte that has been taken, or a record of kernel TLS.
    pub fn expose(&self) -> &T {
        self.pollable.registrations().set_allows_edges(false);
        self.get()
    }

    pub fn announce_shutdown(&self, how: Shutdown) {
        self.pollable.registrations().announce_shutdown(how);
    }

    pub fn half_close(&self) -> io::Result<()> {
        socket::half_close(self.as_fd()).map(|()| self.announce_shutdown(Shutdown::Write))
    }

    /// Wraps a duplicate of this descriptor.
    pub fn sibling(&self, duplicate: T) -> Source<T> {
        // The duplicate could be lent to the user, and this handle would not hear of it.
        self.expose();
        Source {
            options: self.options().clone().into(),
            pair: self.pair,
            ..Source::new(duplicate, self.kind)
        }
    }

    fn options(&self) -> &Arc<Options> {
        self.options.get_or_init(Arc::default)
    }

    #[inline]
    pub fn get(&self) -> &T {
        self.pollable.get()
    }

    pub fn into_inner(self) -> T {
        self.pollable.into_inner()
    }

    #[inline(always)]
    pub fn as_fd(&self) -> BorrowedFd<'_> {
        self.pollable.registrations().fd()
    }

    #[inline]
    pub fn timeout(&self, direction: Direction) -> Option<Duration> {
        let nanos = self.options.get()?.timeouts[direction as usize].load(Relaxed);
        (nanos > 0).then(|| Duration::from_nanos(nanos))
    }

    pub fn set_timeout(&self, direction: Direction, limit: Option<Duration>) -> io::Result<()> {
        if limit == Some(Duration::ZERO) {
            return Err(zero_timeout());
        }
        let nanos = limit.map_or(0, |limit| limit.as_nanos().try_into().unwrap_or(u64::MAX));
        if limit != self.timeout(direction) {
            self.options().timeouts[direction as usize].store(nanos, Relaxed);
        }
        Ok(())
    }

    #[inline]
    pub fn is_nonblocking(&self) -> bool {
        self.options.get().is_some_and(|options| options.nonblocking.load(Relaxed))
    }

    pub fn set_nonblocking(&self, on: bool) {
        self.options().nonblocking.store(on, Relaxed);
    }

    #[inline(always)]
    fn line(&self, direction: Direction) -> WaitingLine<'_> {
        WaitingLine { descriptor: self.pollable.registrations(), direction }
    }

    /// The event of `call` giving anything but `WouldBlock`.
    #[inline(always)]
    pub fn operation<R, F>(
        &self,
        direction: Direction,
        effect: Effect,
        call: F,
    ) -> Operation<'_, T, F>
    where
        F: FnMut(&T) -> io::Result<R>,
    {
        self.note(Act::Used);
        Operation::new(&self.pollable, self.kind, direction, effect, call)
    }

    /// The event of being ready, which consumes nothing.
    pub fn readiness(&self, direction: Direction) -> impl Event<Output = io::Result<()>> {
        let check = move |inner: &T| descriptor::require_ready(inner.as_fd(), direction);
        self.operation(direction, Effect::Peeks, check)
    }

    /// The event of `call` giving anything but `WouldBlock`. It is tried at once, and whenever the descriptor is ready.
    #[cfg(feature = "tls")]
    pub fn retry(
        &self,
        direction: Direction,
        mut call: impl LayerCall,
    ) -> impl Event<Output = io::Result<()>> {
        self.operation(direction, Effect::Unknown, move |_| call.make(self.as_fd()))
    }

    /// Waits until the descriptor is ready, even in non-blocking mode.
    #[track_caller]
    pub fn ready(&self, direction: Direction) -> io::Result<()> {
        wait_within(&mut self.readiness(direction), self.timeout(direction))?
    }

    /// Makes a system call that takes data or room behave as it would on a blocking descriptor.
    #[inline(always)]
    #[track_caller]
    pub fn perform<R>(
        &self,
        direction: Direction,
        call: impl FnMut(&T) -> io::Result<R>,
    ) -> io::Result<R> {
        self.perform_as(direction, Effect::Takes, call)
    }

    /// As [`Source::perform`], for a call with any effect.
    #[inline(always)]
    #[track_caller]
    pub fn perform_as<R>(
        &self,
        direction: Direction,
        effect: Effect,
        mut call: impl FnMut(&T) -> io::Result<R>,
    ) -> io::Result<R> {
        if self.is_nonblocking() {
            checkpoint(SYSTEM_CALL)?;
            return call(self.get());
        }
        wait_within(&mut self.operation(direction, effect, call), self.timeout(direction))?
    }

    /// As [`Source::perform`], for a stream socket's read or write. Most sockets have no options, so the code
    /// for timeouts is kept out of line.
    #[inline(always)]
    #[track_caller]
    fn transfer<C: SocketCall<T>>(&self, call: C) -> io::Result<C::Output> {
        match self.options.get() {
            None => first_in_line::perform(&self.pollable, self.kind, call, None),
            Some(_) => self.perform_on_socket(self.kind, self.timeout(call.direction()), call),
        }
    }

    /// As [`Source::perform`], within `limit` and by way of [`first_in_line`]. `kind` gives the wait its label.
    #[inline(never)]
    #[track_caller]
    pub fn perform_on_socket<C: SocketCall<T>>(
        &self,
        kind: &'static Kind,
        limit: Option<Duration>,
        mut call: C,
    ) -> io::Result<C::Output> {
        self.note(Act::Used);
        if self.is_nonblocking() {
            checkpoint(SYSTEM_CALL)?;
            return call.make(self.get());
        }
        first_in_line::perform(&self.pollable, kind, call, limit)
    }

    /// As [`Source::perform`], for a call of the user's. That cannot simply queue, as it might succeed
    /// without the descriptor. So if others wait, the first of them gets a try, and then this call does.
    #[track_caller]
    #[cfg(unix)]
    pub fn perform_user_call<R>(
        &self,
        direction: Direction,
        call: impl FnMut(&T) -> io::Result<R>,
    ) -> io::Result<R> {
        use crate::scheduler::driver::{Arrival, LastCall};

        let line = self.line(direction);
        if line.arrive() == Arrival::BehindOthers {
            line.wake_next(LastCall::Nothing);
            crate::scheduler::wait::yield_at_next_call();
        }
        self.perform_as(direction, Effect::Unknown, call)
    }
}

/// A call of a layer above a descriptor, which may succeed from that layer's own buffers.
///
/// It is `pub` for the sake of a sealed trait. Users have no path to it, so they have no such call to pass.
#[cfg(feature = "tls")]
pub trait LayerCall {
    fn make(&mut self, lowest: BorrowedFd<'_>) -> io::Result<()>;
}

/// The effect of reading or writing so many bytes of a stream.
#[inline(always)]
fn effect_of(bytes: usize) -> Effect {
    if bytes == 0 { Effect::Unknown } else { Effect::Takes }
}

pub(crate) fn zero_timeout() -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, "a timeout must be longer than zero")
}

impl<T: KeepsDescriptor> Source<T>
where
    for<'a> &'a T: Read,
{
    /// After a short read the next would most likely find nothing, so it parks without trying.
    #[inline]
    #[track_caller]
    pub fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        let room = buffer.len();
        let seems_drained = room > 0 && self.seems_drained.load(Relaxed);
        let result = match self.is_socket && room > 0 {
            true => self.transfer(Receive { fd: self.as_fd(), buffer, seems_drained }),
            false => self.read_otherwise(buffer, seems_drained),
        };
        self.note_read(&result, room);
        result
    }

    #[inline(always)]
    fn note_read(&self, result: &io::Result<usize>, room: usize) {
        // After a bulk read, even a short one, more will have come by the next.
        let short = result.as_ref().is_ok_and(|count| (1..room.min(BULK)).contains(count));
        self.seems_drained.store(short, Relaxed);
        self.note_moved(Direction::Read, result);
    }

    #[inline]
    pub fn poll_read(
        &self,
        waits: &mut Waits,
        context: &Context<'_>,
        room: &mut (impl Room + ?Sized),
    ) -> Poll<io::Result<usize>> {
        let (size, seems_drained) = (room.size(), self.seems_drained.load(Relaxed));
        if size == 0 {
            return Poll::Ready(Ok(0));
        }
        self.note(Act::Used);
        let read = || room.fill_from(self.as_fd(), self.get(), self.is_socket);
        let line = self.line(Direction::Read);
        let result = ready!(waits.poll_call(context, (line, self.kind), seems_drained, read));
        self.note_read(&result, size);
        Poll::Ready(result)
    }

    #[inline(never)]
    #[track_caller]
    fn read_otherwise(&self, buffer: &mut [u8], seems_drained: bool) -> io::Result<usize> {
        let effect = if seems_drained { Effect::TakesAfterEvent } else { effect_of(buffer.len()) };
        self.perform_as(Direction::Read, effect, |mut inner| inner.read(buffer))
    }

    #[track_caller]
    pub fn read_vectored(&self, buffers: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        let effect = effect_of(buffers.iter().map(|buffer| buffer.len()).max().unwrap_or(0));
        let result =
            self.perform_as(Direction::Read, effect, |mut inner| inner.read_vectored(buffers));
        self.note_moved(Direction::Read, &result);
        result
    }

    pub fn try_read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        let result = self.get().read(buffer);
        self.note_moved(Direction::Read, &result);
        result
    }
}

impl<T: KeepsDescriptor> Source<T>
where
    for<'a> &'a T: Write,
{
    #[inline]
    pub fn try_write(&self, bytes: &[u8]) -> io::Result<usize> {
        let mut inner = self.get();
        let result = if self.is_socket { socket::send(inner, bytes) } else { inner.write(bytes) };
        self.note_moved(Direction::Write, &result);
        result
    }

    #[inline]
    #[track_caller]
    pub fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        if !self.is_socket || bytes.is_empty() {
            return self.write_otherwise(bytes);
        }
        let result = self.transfer(Send { fd: self.as_fd(), bytes });
        self.note_moved(Direction::Write, &result);
        result
    }

    #[inline(never)]
    #[track_caller]
    fn write_otherwise(&self, bytes: &[u8]) -> io::Result<usize> {
        self.perform_as(Direction::Write, effect_of(bytes.len()), |_| self.try_write(bytes))
    }

    #[track_caller]
    pub fn write_vectored(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let effect = effect_of(slices.iter().map(|slice| slice.len()).max().unwrap_or(0));
        self.perform_as(Direction::Write, effect, |_| self.try_write_vectored(slices))
    }

    fn try_write_vectored(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let mut inner = self.get();
        if !self.is_socket {
            return inner.write_vectored(slices);
        }
        let result = socket::send_vectored(inner, slices);
        self.note_moved(Direction::Write, &result);
        result
    }

    #[inline]
    pub fn poll_write(
        &self,
        waits: &mut Waits,
        context: &Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Some(first) = slices.iter().position(|slice| !slice.is_empty()) else {
            return Poll::Ready(Ok(0));
        };
        let write = || match &slices[first..] {
            [only] => self.try_write(only),
            several => self.try_write_vectored(several),
        };
        waits.poll_call(context, (self.line(Direction::Write), self.kind), false, write)
    }
}
