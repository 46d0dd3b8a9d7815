//! Waiting until a call on a TLS stream would not wait.
//!
//! The readiness of the stream beneath does not tell that. It may hold only a part of a record, or a session ticket,
//! and plaintext may be left over when it holds nothing. So such a wait takes its turn as a reader or a writer, and
//! does all the work of a read or a write except to move the caller's bytes.

use std::io::{self, ErrorKind};

use super::transport::{Incoming, Outgoing};
use super::{TlsStream, Transport};
use crate::io::readiness::LayerCall;
use crate::scheduler::{Event, InTurn, wait};
use crate::select::arms::{ReadableArm, WritableArm};
use crate::sync::shared::MutexGuard;
use crate::sys::descriptor::{self, BorrowedFd, Direction};

impl<S: Transport> TlsStream<S> {
    /// Reads what is there, or fails with `WouldBlock`, as it does while another task reads. It never switches tasks.
    pub fn try_read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        let incoming = &mut *self.incoming.try_lock().ok_or(ErrorKind::WouldBlock)?;
        self.read_through(incoming, |it| it.read(buffer), |it| it.fill_now(&self.stream))
    }

    /// Waits until there is plaintext to read, or the peer has closed. It consumes no plaintext, and is an arm of
    /// [`select!`](crate::select) too.
    ///
    /// # Errors
    ///
    /// Those of a read, except that the timeout of the stream beneath does not apply.
    #[track_caller]
    pub fn readable(&self) -> io::Result<()> {
        wait(&mut ReadableArm::event(self))?
    }

    /// Waits until all that was written has been sent, and the stream beneath has room. A large write may still have
    /// to wait. It is an arm of [`select!`](crate::select) too.
    #[track_caller]
    pub fn writable(&self) -> io::Result<()> {
        wait(&mut WritableArm::event(self))?
    }
}

struct Turn<'a, S, Half> {
    tls: &'a TlsStream<S>,
    half: MutexGuard<'a, Half>,
}

impl<S: Transport> LayerCall for Turn<'_, S, Incoming> {
    fn make(&mut self, _: BorrowedFd<'_>) -> io::Result<()> {
        let Turn { tls, half } = self;
        tls.read_through(half, |it| Ok(it.fill_buf()?.len()), |it| it.fill_now(&tls.stream))
            .map(drop)
    }
}

impl<S: Transport> LayerCall for Turn<'_, S, Outgoing> {
    fn make(&mut self, lowest: BorrowedFd<'_>) -> io::Result<()> {
        let Turn { tls, half } = self;
        tls.queue_rest(half, false)?;
        half.send_now(&tls.stream)?;
        // If the stream beneath is TLS too, this sends what it has left.
        tls.stream.write_now(&[])?;
        descriptor::require_ready(lowest, Direction::Write)
    }
}

impl<S: Transport> ReadableArm for TlsStream<S> {
    fn event(&self) -> impl Event<Output = io::Result<()>> {
        let turn = self.incoming.locking("another reader of a TLS stream");
        InTurn::new(turn, |half| self.stream.when_readable(Turn { tls: self, half }))
    }
}

impl<S: Transport> WritableArm for TlsStream<S> {
    fn event(&self) -> impl Event<Output = io::Result<()>> {
        let turn = self.outgoing.locking("another writer of a TLS stream");
        InTurn::new(turn, |half| self.stream.when_writable(Turn { tls: self, half }))
    }
}
