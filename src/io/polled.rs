//! Reading and writing by polling, as [`Io`](crate::future::Io) does: what a stream must offer, and how a polled call on a
//! descriptor is retried.

use std::io::{self, IoSlice};
use std::task::{Context, Poll, ready};

use super::batched::Batched;
use super::helper_call::HelperCall;
use super::operation::try_call;
use super::source::Kind;
use super::spurious::SpuriousWakeUps;
use super::stdin::StdinLock;
use crate::scheduler::{Arrival, PollBudget, SYSTEM_CALL, WaitingLine, Watch, WatchState};
use crate::sys::descriptor::Direction;
use crate::sys::explain;
use crate::sys::read_buffer::ReadBuffer;

/// A stream that [`Io`](crate::future::Io) can read: a `TcpStream`, a `UnixStream`, a `TlsStream`, an `Fd`, a
/// `PipeReader`, `Stdin`, or a pair of one of those and a [`Writable`] one.
///
/// It is sealed.
pub trait Readable: PollRead {}

/// A stream that [`Io`](crate::future::Io) can write: a `TcpStream`, a `UnixStream`, a `TlsStream`, an `Fd`, a
/// `PipeWriter`, `Stdout`, `Stderr`, or a pair of a [`Readable`] one and one of those.
///
/// It is sealed.
pub trait Writable: PollWrite {}

impl<S: PollRead> Readable for S {}
impl<S: PollWrite> Writable for S {}

/// Nobody else may be using the stream, and it must always come with the same [`Waits`].
pub trait PollRead {
    fn poll_receive(
        &self,
        waits: &mut Waits,
        context: &Context<'_>,
        buffer: &mut (impl ReadBuffer + ?Sized),
    ) -> Poll<io::Result<usize>>;

    /// Gives `waits` [buffers](Batched), if the lowest stream is a socket. They must be dropped before the stream.
    fn add_buffers(&self, _waits: &mut Waits) {}
}

/// The rules of [`PollRead`] apply.
pub trait PollWrite {
    fn poll_send(
        &self,
        waits: &mut Waits,
        context: &Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>>;

    /// Flushes, and with `shuts` also half-closes.
    fn poll_finish(
        &self,
        waits: &mut Waits,
        context: &Context<'_>,
        shuts: bool,
    ) -> Poll<io::Result<()>>;
}

/// What a polled stream keeps between its polls. Users cannot make one, and so cannot call those traits.
#[allow(missing_debug_implementations)]
pub struct Waits {
    /// By direction.
    halves: [Half; 2],
    pub(crate) batched: Option<Batched>,
    pub(super) input: HelperCall<StdinLock>,
    pub(super) output: HelperCall<()>,
}

#[derive(Default)]
struct Half {
    watch: Watch,
    spurious: SpuriousWakeUps,
    budget: PollBudget,
    /// Whether a wait has begun with no try since the last call that succeeded.
    has_skipped_try: bool,
}

impl Waits {
    pub(crate) fn new() -> Waits {
        Waits {
            halves: Default::default(),
            batched: None,
            input: HelperCall::default(),
            output: HelperCall::default(),
        }
    }

    #[cfg(feature = "tls")]
    pub(crate) fn budget(&mut self, direction: Direction) -> &mut PollBudget {
        &mut self.halves[direction as usize].budget
    }

    /// Takes back the waker of a call that will not be polled again.
    #[inline]
    pub(crate) fn give_up(&mut self, direction: Direction) {
        self.halves[direction as usize].watch.unset();
    }

    /// Tries `call`, and if it would block, has the task woken when the line is ready.
    ///
    /// `would_block` predicts that the try would fail. If the poller watches the line already, the try is then skipped,
    /// but only once.
    #[inline]
    pub(super) fn poll_call<R>(
        &mut self,
        context: &Context<'_>,
        (line, kind): (WaitingLine<'_>, &'static Kind),
        would_block: bool,
        mut call: impl FnMut(Option<&mut Batched>) -> io::Result<R>,
    ) -> Poll<io::Result<R>> {
        let Half { watch, spurious, budget, has_skipped_try } =
            &mut self.halves[line.direction as usize];
        let (fd, label) = (line.descriptor.fd(), kind.labels[line.direction as usize]);
        let mut back_off = None;
        match watch.check(context.waker(), label) {
            WatchState::WillWake => return Poll::Pending,
            WatchState::Unset
                if would_block
                    && !*has_skipped_try
                    && line.arrive() == Arrival::FirstAndWatched =>
            {
                *has_skipped_try = true
            }
            state => {
                ready!(budget.take(context, SYSTEM_CALL));
                spurious.before_try(&fd, line.direction);
                if let Some(result) = try_call(|| call(self.batched.as_mut())) {
                    *spurious = SpuriousWakeUps::default();
                    *has_skipped_try = false;
                    watch.forget_event();
                    return Poll::Ready(result);
                } else if state == WatchState::Woken {
                    back_off = spurious.after_failed_try(fd, line.direction, false);
                }
            }
        }
        let reader = self.batched.as_mut().filter(|_| line.direction == Direction::Read);
        let waiter = (context.waker().clone(), reader.and_then(Batched::allow_read_ahead));
        match watch.set(line, waiter, (label, kind.holds_clock), back_off) {
            Ok(()) => Poll::Pending,
            Err(error) => Poll::Ready(Err(explain("the poller refused the descriptor", error))),
        }
    }
}

/// A copy of the first bytes of `slices`, up to `most`.
pub(super) fn gather(slices: &[IoSlice<'_>], most: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    for slice in slices {
        bytes.extend(&slice[..slice.len().min(most - bytes.len())]);
    }
    bytes
}

impl<R: PollRead, W> PollRead for (R, W) {
    fn poll_receive(
        &self,
        waits: &mut Waits,
        context: &Context<'_>,
        buffer: &mut (impl ReadBuffer + ?Sized),
    ) -> Poll<io::Result<usize>> {
        self.0.poll_receive(waits, context, buffer)
    }
}

impl<R, W: PollWrite> PollWrite for (R, W) {
    fn poll_send(
        &self,
        waits: &mut Waits,
        context: &Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.1.poll_send(waits, context, slices)
    }

    fn poll_finish(
        &self,
        waits: &mut Waits,
        context: &Context<'_>,
        shuts: bool,
    ) -> Poll<io::Result<()>> {
        self.1.poll_finish(waits, context, shuts)
    }
}
