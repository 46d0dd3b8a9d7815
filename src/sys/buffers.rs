//! A socket's own buffers: bytes that have been read ahead, and bytes that wait to be sent. Each is allocated only while it has any.
//!
//! The socket's [`Owner`] shares them with a dispatcher, perhaps of another thread, which makes the calls. Whoever makes a call
//! holds the lock of its direction until the kernel has answered, and no call waits. So no call is ever left to cancel, and
//! whoever has the lock sees all that has moved.

use std::cell::RefCell;
use std::io::{self, ErrorKind};
use std::mem;
use std::ops::Deref;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Waker;

use super::descriptor::{BorrowedFd, RawFd};
use super::read_buffer::ReadBuffer;
use super::{lock, socket};

/// Enough for the reads and the writes of one batch.
const MOST_SPARES: usize = 128;

thread_local! {
    /// Empty buffers. A batch frees more at once than the allocator keeps at hand. They are for the benchmark row `http-100`.
    static SPARES: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

#[inline]
fn append(bytes: &mut Vec<u8>, more: &[u8]) {
    if bytes.capacity() == 0 {
        *bytes = SPARES.try_with(|it| it.borrow_mut().pop()).ok().flatten().unwrap_or_default();
    }
    bytes.extend_from_slice(more);
}

#[inline]
fn release(bytes: &mut Vec<u8>) {
    let mut bytes = mem::take(bytes);
    bytes.clear();
    let _ = SPARES.try_with(|spares| {
        let spares = &mut *spares.borrow_mut();
        if spares.len() < MOST_SPARES {
            spares.push(bytes);
        }
    });
}

/// Frees the empty buffers that this thread has kept.
pub(crate) fn free_spares() {
    let _ = SPARES.try_with(RefCell::take);
}

pub(crate) struct Buffers {
    input: Mutex<Input>,
    output: Mutex<Output>,
    /// A [`Backlog`]. It is changed under the lock of the output.
    backlog: AtomicU8,
}

/// What has become of the bytes that were queued.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Backlog {
    None,
    /// A dispatcher is about to send them.
    Listed,
    /// A send has failed, or has found no room for all. The rest is up to the owner.
    Stuck,
}

/// It is `None` once the owner has gone.
struct Socket(Option<RawFd>);

impl Socket {
    #[inline]
    fn get(&self) -> Option<BorrowedFd<'_>> {
        // SAFETY: the socket is open until the owner's drop, which needs the lock that this is borrowed from.
        self.0.map(|fd| unsafe { BorrowedFd::borrow_raw(fd) })
    }
}

pub(crate) struct Input {
    socket: Socket,
    /// How many of the owner's waits to read have ended.
    waits: u64,
    bytes: Vec<u8>,
    taken: usize,
    error: Option<io::Error>,
}

pub(crate) struct Output {
    socket: Socket,
    bytes: Vec<u8>,
    error: Option<io::Error>,
    /// It is woken if the bytes get stuck.
    writer: Option<Waker>,
}

/// The side of whoever reads and writes. Its drop sends what needs no waiting.
pub(crate) struct Owner {
    buffers: Arc<Buffers>,
    /// As in the input.
    waits: u64,
}

impl Deref for Owner {
    type Target = Arc<Buffers>;

    #[inline]
    fn deref(&self) -> &Arc<Buffers> {
        &self.buffers
    }
}

impl Owner {
    /// # Safety
    ///
    /// `socket` stays open until the result has been dropped.
    pub unsafe fn new(socket: RawFd) -> Owner {
        let socket = || Socket(Some(socket));
        let input = Input { socket: socket(), waits: 0, bytes: Vec::new(), taken: 0, error: None };
        let output = Output { socket: socket(), bytes: Vec::new(), error: None, writer: None };
        let backlog = AtomicU8::new(Backlog::None as u8);
        let buffers = Arc::new(Buffers { input: input.into(), output: output.into(), backlog });
        Owner { buffers, waits: 0 }
    }

    /// Allows one read, until the next [`Owner::take`].
    #[inline]
    pub fn allow_read_ahead(&self) -> ReadAhead {
        ReadAhead { buffers: self.buffers.clone(), waits: self.waits }
    }

    /// Gives what has been read ahead, if anything has, and whether more of that is left.
    #[inline]
    pub fn take(
        &mut self,
        buffer: &mut (impl ReadBuffer + ?Sized),
    ) -> Option<(io::Result<usize>, bool)> {
        self.waits += 1;
        let input = &mut *lock(&self.buffers.input);
        input.waits = self.waits;
        if input.bytes.is_empty() {
            return input.error.take().map(|error| (Err(error), false));
        }
        let count = buffer.copy_from(&input.bytes[input.taken..]);
        input.taken += count;
        if input.taken == input.bytes.len() {
            release(&mut input.bytes);
            input.taken = 0;
        }
        Some((Ok(count), input.taken > 0))
    }

    /// Adds `slices`, which have `length` bytes, unless that would make over `most` or bytes are stuck. `list` must have a
    /// dispatcher send them, or give false.
    #[inline]
    pub fn queue(
        &self,
        (slices, length): (&[io::IoSlice<'_>], usize),
        most: usize,
        writer: &Waker,
        list: impl FnOnce(&Arc<Buffers>) -> bool,
    ) -> bool {
        let mut output = lock(&self.output);
        let is_listed = output.bytes.len() + length <= most
            && match self.backlog() {
                Backlog::None => list(self),
                backlog => backlog == Backlog::Listed,
            };
        if is_listed {
            self.backlog.store(Backlog::Listed as u8, Relaxed);
            for slice in slices {
                append(&mut output.bytes, slice);
            }
            match &mut output.writer {
                Some(known) => known.clone_from(writer),
                unknown => *unknown = Some(writer.clone()),
            }
        }
        is_listed
    }

    /// Sends what a dispatcher was about to, as the socket's last bytes. It is for the benchmark row `handler-close`.
    pub fn send_before_shutdown(&self) {
        if let Some(mut output) = self.listed_output() {
            let (socket, bytes) = output.call();
            let result = socket::send_last(socket, bytes);
            self.note_sent(&mut output, result);
        }
    }

    /// Sends the backlog, or gives the error that a dispatcher has met. It fails with `WouldBlock` if some is left.
    pub fn send_backlog(&self) -> io::Result<()> {
        let output = &mut *lock(&self.output);
        if output.error.is_none() && !output.bytes.is_empty() {
            self.note_sent(output, output.send());
        }
        match output.error.take() {
            Some(error) => Err(error),
            None if output.bytes.is_empty() => Ok(()),
            None => Err(ErrorKind::WouldBlock.into()),
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let _ = self.send_backlog();
        lock(&self.input).socket = Socket(None);
        let mut output = lock(&self.output);
        output.socket = Socket(None);
        let writer = output.writer.take();
        drop(output);
        drop(writer);
    }
}

impl Buffers {
    #[inline]
    pub fn backlog(&self) -> Backlog {
        [Backlog::None, Backlog::Listed, Backlog::Stuck][usize::from(self.backlog.load(Relaxed))]
    }

    /// `None` if the owner has seen to the bytes, or is doing so.
    #[inline]
    pub fn listed_output(&self) -> Option<MutexGuard<'_, Output>> {
        let output = lock(&self.output);
        (self.backlog() == Backlog::Listed && output.socket.0.is_some()).then_some(output)
    }

    /// Takes the result of sending all of `output`. Bytes that have failed stay, so that no later ones can follow a gap.
    #[inline]
    pub fn note_sent(&self, output: &mut Output, result: io::Result<usize>) {
        match result {
            Ok(count) if count == output.bytes.len() => release(&mut output.bytes),
            Ok(count) => drop(output.bytes.drain(..count)),
            Err(error) => output.error = Some(error).filter(is_final),
        }
        let backlog = if output.bytes.is_empty() { Backlog::None } else { Backlog::Stuck };
        self.backlog.store(backlog as u8, Relaxed);
    }
}

impl Output {
    /// The socket, and what to send on it.
    #[inline]
    pub fn call(&self) -> (BorrowedFd<'_>, &[u8]) {
        (self.socket.get().expect("the owner is there"), &self.bytes)
    }

    #[inline]
    pub fn send(&self) -> io::Result<usize> {
        let (socket, bytes) = self.call();
        socket::send(socket, bytes)
    }

    /// The waker of whoever must send the rest, if some is left.
    #[inline]
    pub fn take_writer_if_stuck(&mut self) -> Option<Waker> {
        self.writer.take_if(|_| !self.bytes.is_empty())
    }
}

/// The right to read once for an owner that waits.
pub(crate) struct ReadAhead {
    buffers: Arc<Buffers>,
    waits: u64,
}

impl ReadAhead {
    /// `None` if that wait is over. The owner may have begun another, which would never hear of what is read now.
    #[inline]
    pub fn input(&self) -> Option<MutexGuard<'_, Input>> {
        let input = self.buffers.input.try_lock().ok()?;
        (input.waits == self.waits && input.socket.0.is_some()).then_some(input)
    }
}

impl Input {
    #[inline]
    pub fn socket(&self) -> BorrowedFd<'_> {
        self.socket.get().expect("the owner is there")
    }

    /// Takes the result of a read into `room`. The end of the stream is not kept, as the owner's own read will find it again.
    #[inline]
    pub fn note_read(&mut self, room: &[u8], result: io::Result<usize>) {
        match result {
            Ok(0) => {}
            Ok(count) => append(&mut self.bytes, &room[..count]),
            Err(error) => self.error = Some(error).filter(is_final),
        }
    }
}

fn is_final(error: &io::Error) -> bool {
    !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}

#[cfg(test)]
mod tests;
