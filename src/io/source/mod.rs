//! A non-blocking descriptor, with the options that make it behave as a blocking one. Its reads and writes are in
//! `io/stream.rs`, and their retry loop is in `io/operation.rs`.

mod notes;

use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crate::scheduler::{Conversation, WaitingLine};
use crate::sys::descriptor::{self, BorrowedFd, Direction};
use crate::sys::pollable::{KeepsDescriptor, Pollable};
use crate::sys::socket;
use crate::sys::socket_name::PairEnd;

/// What sets one kind of descriptor apart.
pub(crate) struct Kind {
    /// What a reader and a writer wait for, in a dump.
    pub labels: [&'static str; 2],
    pub is_socket: bool,
    /// Whether a virtual clock stands still during a wait.
    pub holds_clock: bool,
}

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
    /// Most descriptors have none, and then their calls are spared a cache miss.
    options: OnceLock<Arc<Options>>,
    /// Whether the last read probably took all there was.
    pub(super) seems_drained: AtomicBool,
    pair: Option<PairEnd>,
}

impl<T: KeepsDescriptor> Source<T> {
    /// The descriptor must be non-blocking already, or every call must check that it is ready.
    pub fn new(inner: T, kind: &'static Kind) -> Source<T> {
        let pollable = Pollable::new(inner);
        let (options, seems_drained) = Default::default();
        Source { pollable, kind, options, seems_drained, pair: None }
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

    pub fn announce_shutdown(&self, how: Shutdown) {
        self.pollable.registrations().announce_shutdown(how);
    }

    pub fn half_close(&self) -> io::Result<()> {
        socket::half_close(self.as_fd()).map(|()| self.announce_shutdown(Shutdown::Write))
    }

    /// Wraps a duplicate of this descriptor.
    pub fn sibling(&self, duplicate: T) -> Source<T> {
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

    #[inline]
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

    #[inline]
    pub fn kind(&self) -> &'static Kind {
        self.kind
    }

    #[inline]
    pub fn line(&self, direction: Direction) -> WaitingLine<'_> {
        WaitingLine { descriptor: self.pollable.registrations(), direction }
    }
}

pub(crate) fn zero_timeout() -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, "a timeout must be longer than zero")
}
