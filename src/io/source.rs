//! The one adapter between a non-blocking descriptor and the wait primitive.
//!
//! [`Operation`] holds the only retry loop of the crate's I/O: try the call; on `WouldBlock`, wait
//! for a hint and try again.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::scheduler::clock::{self, Hold};
use crate::scheduler::current;
use crate::scheduler::queue::Key;
use crate::scheduler::token::{Reason, Token};
use crate::scheduler::wait::{Event, SYSTEM_CALL, can_park, checkpoint, wait_within};
use crate::sys::descriptor::{self, Direction};
use crate::sys::poller::Pollable;
use crate::sys::socket;

/// A short read of this much suggests a bulk transfer, where more has probably come by the next.
const BULK: usize = 16 << 10;

/// What sets one kind of descriptor apart.
pub(crate) struct Kind {
    /// What a reader and a writer wait for, in a dump.
    pub awaited: [&'static str; 2],
    pub is_socket: bool,
    /// Whether a virtual clock stands still during a wait.
    pub holds_clock: bool,
}

/// Socket options that this crate carries out itself. Clones share them, as they do the kernel's.
#[derive(Default)]
struct Options {
    /// In nanoseconds, by direction. Zero means none.
    timeouts: [AtomicU64; 2],
    nonblocking: AtomicBool,
}

/// A descriptor, held by one of std's types, on which no call blocks.
pub(crate) struct Source<T> {
    pollable: Pollable<T>,
    kind: &'static Kind,
    options: Arc<Options>,
    /// Whether the last read probably took all there was.
    drained: AtomicBool,
}

impl<T: AsFd> Source<T> {
    /// The descriptor must be non-blocking already, or every call must check that it is ready.
    pub fn new(inner: T, kind: &'static Kind) -> Source<T> {
        let pollable = Pollable::new(inner);
        Source { pollable, kind, options: Arc::default(), drained: AtomicBool::new(false) }
    }

    /// Makes the descriptor non-blocking.
    pub fn adopt(inner: T, kind: &'static Kind) -> io::Result<Source<T>> {
        descriptor::set_nonblocking(inner.as_fd(), true)?;
        Ok(Source::new(inner, kind))
    }

    /// Undoes [`Source::adopt`].
    pub fn release(self) -> io::Result<T> {
        if Arc::strong_count(&self.options) > 1 {
            let cause = "it has clones, which would block their threads if it were made blocking";
            return Err(io::Error::new(ErrorKind::ResourceBusy, cause));
        }
        descriptor::set_nonblocking(self.as_fd(), self.options.nonblocking.load(Relaxed))?;
        Ok(self.into_inner())
    }

    /// Wraps a duplicate of this descriptor.
    pub fn sibling(&self, duplicate: T) -> Source<T> {
        Source { options: self.options.clone(), ..Source::new(duplicate, self.kind) }
    }

    #[inline]
    pub fn get(&self) -> &T {
        self.pollable.get()
    }

    pub fn into_inner(self) -> T {
        self.pollable.into_inner()
    }

    pub fn as_fd(&self) -> BorrowedFd<'_> {
        self.get().as_fd()
    }

    #[inline]
    pub fn timeout(&self, direction: Direction) -> Option<Duration> {
        let nanos = self.options.timeouts[direction as usize].load(Relaxed);
        (nanos > 0).then(|| Duration::from_nanos(nanos))
    }

    pub fn set_timeout(&self, direction: Direction, limit: Option<Duration>) -> io::Result<()> {
        if limit == Some(Duration::ZERO) {
            return Err(zero_timeout());
        }
        let nanos = limit.map_or(0, |limit| limit.as_nanos().try_into().unwrap_or(u64::MAX));
        self.options.timeouts[direction as usize].store(nanos, Relaxed);
        Ok(())
    }

    pub fn is_nonblocking(&self) -> bool {
        self.options.nonblocking.load(Relaxed)
    }

    pub fn set_nonblocking(&self, on: bool) {
        self.options.nonblocking.store(on, Relaxed);
    }

    /// The event of `call` giving anything but `WouldBlock`.
    #[inline(always)]
    pub fn operation<R, F>(&self, direction: Direction, call: F) -> Operation<'_, T, F>
    where
        F: FnMut(&T) -> io::Result<R>,
    {
        Operation { source: self, direction, call, state: State::Untried, hold: None }
    }

    /// The event of being ready, which consumes nothing.
    pub fn readiness(&self, direction: Direction) -> impl Event<Output = io::Result<()>> {
        self.operation(direction, move |inner| descriptor::require_ready(inner.as_fd(), direction))
    }

    /// Waits until the descriptor is ready, even in non-blocking mode.
    #[track_caller]
    pub fn ready(&self, direction: Direction) -> io::Result<()> {
        wait_within(&mut self.readiness(direction), self.timeout(direction))?
    }

    /// Makes `call` behave as it would on a blocking descriptor.
    #[inline(always)]
    #[track_caller]
    pub fn perform<R>(
        &self,
        direction: Direction,
        call: impl FnMut(&T) -> io::Result<R>,
    ) -> io::Result<R> {
        self.complete(self.operation(direction, call))
    }

    #[inline(always)]
    #[track_caller]
    fn complete<R, F>(&self, mut operation: Operation<'_, T, F>) -> io::Result<R>
    where
        F: FnMut(&T) -> io::Result<R>,
    {
        if self.is_nonblocking() {
            checkpoint(SYSTEM_CALL)?;
            return (operation.call)(self.get());
        }
        let limit = self.timeout(operation.direction);
        wait_within(&mut operation, limit)?
    }

    /// Whether the poller will report the descriptor without a further system call.
    fn is_watched(&self) -> bool {
        current::with_scheduler(|scheduler| {
            scheduler.reactor.borrow().is_watching(&self.pollable, Direction::Read)
        }) == Some(true)
    }
}

pub(crate) fn zero_timeout() -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, "a timeout must be longer than zero")
}

impl<T: AsFd> Source<T>
where
    for<'a> &'a T: Read,
{
    /// After a short read the next would most likely find nothing, so it parks without trying.
    /// That is safe in level mode: the poller reports whatever is there.
    #[inline]
    #[track_caller]
    pub fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        let room = buffer.len();
        let mut operation = self.operation(Direction::Read, |mut inner| inner.read(buffer));
        if self.drained.load(Relaxed) && room > 0 && self.is_watched() && can_park() {
            operation.state = State::Hopeless;
        }
        let result = self.complete(operation);
        let short = result.as_ref().is_ok_and(|count| (1..room.min(BULK)).contains(count));
        self.drained.store(short, Relaxed);
        result
    }

    #[track_caller]
    pub fn read_vectored(&self, buffers: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        self.perform(Direction::Read, |mut inner| inner.read_vectored(buffers))
    }
}

impl<T: AsFd> Source<T>
where
    for<'a> &'a T: Write,
{
    #[inline]
    pub fn try_write(&self, bytes: &[u8]) -> io::Result<usize> {
        let mut inner = self.get();
        if self.kind.is_socket { socket::send(inner, bytes) } else { inner.write(bytes) }
    }

    #[inline]
    #[track_caller]
    pub fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        self.perform(Direction::Write, |_| self.try_write(bytes))
    }

    #[track_caller]
    pub fn write_vectored(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        self.perform(Direction::Write, |mut inner| match self.kind.is_socket {
            true => socket::send_vectored(inner, slices),
            false => inner.write_vectored(slices),
        })
    }
}

pub(crate) struct Operation<'a, T, F> {
    source: &'a Source<T>,
    direction: Direction,
    call: F,
    state: State,
    hold: Option<Hold>,
}

enum State {
    Untried,
    /// The next attempt is skipped.
    Hopeless,
    Enlisted(Key),
    /// The poller would not take the descriptor.
    Refused(io::Error),
}

impl<T: AsFd, R, F: FnMut(&T) -> io::Result<R>> Event for Operation<'_, T, F> {
    type Output = io::Result<R>;

    fn label(&self) -> &'static str {
        self.source.kind.awaited[self.direction as usize]
    }

    #[inline(always)]
    fn cost(&self) -> u8 {
        SYSTEM_CALL
    }

    #[inline(always)]
    fn attempt(&mut self) -> Option<io::Result<R>> {
        if matches!(self.state, State::Hopeless) {
            self.state = State::Untried;
            return None;
        }
        loop {
            match (self.call)(self.source.get()) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return None,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                result => return Some(result),
            }
        }
    }

    fn enlist(&mut self, token: Token) {
        self.hold = self.source.kind.holds_clock.then(Hold::new).flatten();
        current::with_scheduler(|scheduler| {
            let mut reactor = scheduler.reactor.borrow_mut();
            self.state = match reactor.enlist(&self.source.pollable, self.direction, token) {
                Ok(key) => State::Enlisted(key),
                Err(error) => {
                    token.claim();
                    State::Refused(error)
                }
            };
        });
    }

    fn delist(&mut self, reason: Reason) -> Option<io::Result<R>> {
        self.hold = None;
        match std::mem::replace(&mut self.state, State::Untried) {
            State::Enlisted(key) => {
                let (fd, _) = self.source.pollable.key();
                current::with_scheduler(|scheduler| {
                    scheduler.reactor.borrow_mut().delist(fd, self.direction, key);
                });
                None
            }
            State::Refused(error) if reason == Reason::EVENT => {
                Some(Err(crate::sys::explain("the poller refused the descriptor", error)))
            }
            _ => None,
        }
    }

    fn block_thread(&mut self, until: Option<Instant>) -> Option<io::Result<R>> {
        let limit = until.map(|until| until.saturating_duration_since(clock::now()));
        descriptor::poll(self.source.as_fd(), self.direction, limit).err().map(Err)
    }
}
