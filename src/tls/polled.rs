//! A TLS stream that is polled. Within this file, `WouldBlock` stands for a poll of the stream beneath that is pending.

use std::io::{self, BufRead, ErrorKind, IoSlice};
use std::task::{Context, Poll, ready};

use super::transport::{Incoming, Outgoing};
use super::{TlsStream, Transport};
use crate::io::batched::Batched;
use crate::io::polled::{PollRead, PollWrite, Waits};
use crate::sys::descriptor::Direction;
use crate::sys::lock;
use crate::sys::read_buffer::ReadBuffer;

const SOLE_USER: &str = "a polled stream has no other user";

fn or_would_block<T>(poll: Poll<io::Result<T>>) -> io::Result<T> {
    if let Poll::Ready(result) = poll { result } else { Err(ErrorKind::WouldBlock.into()) }
}

fn or_pending<T>(result: io::Result<T>) -> Poll<io::Result<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Poll::Pending,
        result => Poll::Ready(result),
    }
}

impl<S: Transport> TlsStream<S> {
    fn send_polled(
        &self,
        outgoing: &mut Outgoing,
        waits: &mut Waits,
        context: &Context<'_>,
    ) -> io::Result<()> {
        outgoing.send_with(|bytes| {
            or_would_block(self.stream.poll_send(waits, context, &[IoSlice::new(bytes)]))
        })?;
        or_would_block(self.stream.poll_finish(waits, context, false))
    }
}

impl<S: Transport> PollRead for TlsStream<S> {
    fn poll_receive(
        &self,
        waits: &mut Waits,
        context: &Context<'_>,
        buffer: &mut (impl ReadBuffer + ?Sized),
    ) -> Poll<io::Result<usize>> {
        if buffer.size() == 0 {
            return Poll::Ready(Ok(0));
        }
        ready!(waits.budget(Direction::Read).check(context));
        // An alert must not overtake the records that are queued. The next flush sends it instead.
        let has_backlog = waits.batched.as_ref().is_some_and(Batched::has_backlog);
        let offer_alerts = || {
            if !has_backlog {
                self.offer_alerts();
            }
        };
        let take = |plaintext: &mut dyn BufRead| buffer.take_from(plaintext);
        let fill = |incoming: &mut Incoming| {
            incoming
                .fill_with(|bytes| or_would_block(self.stream.poll_receive(waits, context, bytes)))
        };
        let mut incoming = self.incoming.try_lock().expect(SOLE_USER);
        let read = self.read_and_alert(&mut incoming, take, fill, offer_alerts);
        let read = ready!(or_pending(read));
        // Only a poll that is ready spends budget. Otherwise a future that polls many idle streams would never reach
        // the last.
        waits.budget(Direction::Read).spend(1);
        Poll::Ready(read)
    }

    fn add_buffers(&self, waits: &mut Waits) {
        self.stream.add_buffers(waits);
    }
}

impl<S: Transport> PollWrite for TlsStream<S> {
    fn poll_send(
        &self,
        waits: &mut Waits,
        context: &Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let outgoing = &mut *self.outgoing.try_lock().expect(SOLE_USER);
        outgoing.check_open()?;
        ready!(or_pending(self.send_polled(outgoing, waits, context)))?;
        // Without this, a write could count its bytes and then have no budget to send them.
        ready!(waits.budget(Direction::Write).check(context));
        let count = outgoing.encrypt(&mut lock(&self.connection), slices)?;
        let sent = self.send_polled(outgoing, waits, context);
        Poll::Ready(outgoing.settle_write(sent).map(|()| count))
    }

    fn poll_finish(
        &self,
        waits: &mut Waits,
        context: &Context<'_>,
        shuts: bool,
    ) -> Poll<io::Result<()>> {
        let outgoing = &mut *self.outgoing.try_lock().expect(SOLE_USER);
        self.queue_rest(outgoing, shuts)?;
        or_pending(self.send_polled(outgoing, waits, context))
    }
}
