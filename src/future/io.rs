//! Our streams, for async code.

use std::fmt;
use std::future::poll_fn;
use std::io::{self, ErrorKind, IoSlice};
use std::task::{Context, Poll};

use crate::io::polled::{Readable, Waits, Writable};
use crate::sys::descriptor::Direction;

/// One of our streams, read and written by polling. The features `futures-io` and `tokio` give it those crates'
/// `AsyncRead` and `AsyncWrite`, and `http` gives it tokio's too.
///
/// It waits in whichever scheduler polls it, with no thread and no reactor of its own, and it is `Send` if the stream is.
/// A poll never switches tasks. To connect, accept or shake hands, make the blocking call first, which a future may do too.
///
/// ```
/// use turnwise::{block_on, future::Io, io::pipe};
///
/// turnwise::run(|| {
///     let (reader, writer) = pipe()?;
///     let (mut reader, mut writer, mut word) = (Io::new(reader), Io::new(writer), [0; 8]);
///     block_on(async {
///         writer.write_all(b"hello").await?;
///         reader.read(&mut word).await.map(|count| assert_eq!(&word[..count], b"hello"))
///     })?
/// })?;
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// A read or a write that is dropped while pending has moved no bytes. The stream's own timeouts and its non-blocking
/// mode do not apply: put a [`timeout`](crate::timeout) round [`block_on`](super::block_on), or race a
/// [`sleep`](super::sleep).
///
/// TLS, standard output and standard error may hold back bytes that they have counted, so flush them. Their errors can
/// come from a later call. A pending read of standard input keeps other readers out, until it is finished or the `Io` is
/// dropped.
///
/// # Panics
///
/// If it has to wait outside [`run`](crate::run).
pub struct Io<S> {
    /// Declared first, so that it is dropped while the stream is still open.
    pub(crate) waits: Waits,
    pub(crate) stream: S,
}

/// It never pins the stream.
impl<S> Unpin for Io<S> {}

impl<S> Io<S> {
    /// Wraps a stream that is [`Readable`], [`Writable`] or both.
    pub fn new(stream: S) -> Io<S> {
        Io { waits: Waits::new(), stream }
    }

    /// The stream, for its addresses and options.
    pub fn get_ref(&self) -> &S {
        &self.stream
    }

    /// Gives the stream back. Nothing has been read ahead.
    pub fn into_inner(self) -> S {
        drop(self.waits);
        self.stream
    }

    #[inline]
    fn call<T>(
        &mut self,
        direction: Direction,
        mut poll: impl FnMut(&mut Self, &mut Context<'_>) -> Poll<T>,
    ) -> impl Future<Output = T> {
        let mut call = Call { io: self, direction };
        poll_fn(move |context| poll(call.io(), context))
    }
}

/// Takes its waker back when it is dropped. A waker that stayed would count as a wait, and so hide a deadlock.
struct Call<'a, S> {
    io: &'a mut Io<S>,
    direction: Direction,
}

impl<S> Call<'_, S> {
    /// Makes a closure capture the whole `Call`. Naming the field would capture only the field.
    fn io(&mut self) -> &mut Io<S> {
        self.io
    }
}

impl<S> Drop for Call<'_, S> {
    #[inline]
    fn drop(&mut self) {
        self.io.waits.give_up(self.direction);
    }
}

impl<S: Readable> Io<S> {
    /// As [`Io::new`], with [buffers of its own](crate::io::batched). It must never give its stream back.
    pub(crate) fn batched(stream: S) -> Io<S> {
        let mut io = Io::new(stream);
        io.stream.add_buffers(&mut io.waits);
        io
    }

    /// Reads some bytes. If it is pending, only the waker of the latest call is woken.
    ///
    /// That waker counts as a wait until it is woken or the `Io` is dropped, so no deadlock is reported meanwhile.
    /// The same goes for the other polls.
    pub fn poll_read(
        &mut self,
        context: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        self.stream.poll_receive(&mut self.waits, context, buffer)
    }

    /// Waits for some bytes. It gives 0 at the end of the stream.
    pub async fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.call(Direction::Read, |io, context| Io::poll_read(io, context, buffer)).await
    }
}

impl<S: Writable> Io<S> {
    /// Writes what fits. If nothing does, only the waker of the latest call is woken when there is room.
    pub fn poll_write(
        &mut self,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.stream.poll_send(&mut self.waits, context, &[IoSlice::new(bytes)])
    }

    /// Sends on whatever the stream has held back.
    pub fn poll_flush(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream.poll_finish(&mut self.waits, context, false)
    }

    /// Flushes, and tells the peer that no more will be written. Reading goes on. A pipe ends only when it is dropped.
    pub fn poll_shutdown(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream.poll_finish(&mut self.waits, context, true)
    }

    /// Waits for room, and writes some of `bytes`.
    pub async fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.call(Direction::Write, |io, context| Io::poll_write(io, context, bytes)).await
    }

    /// Writes all of `bytes`, and flushes. If it is dropped half way, some may have been written.
    pub async fn write_all(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            match self.write(bytes).await? {
                0 => return Err(ErrorKind::WriteZero.into()),
                count => bytes = &bytes[count..],
            }
        }
        self.flush().await
    }

    /// Waits for [`Io::poll_flush`].
    pub async fn flush(&mut self) -> io::Result<()> {
        self.call(Direction::Write, Io::poll_flush).await
    }

    /// Waits for [`Io::poll_shutdown`].
    pub async fn shutdown(&mut self) -> io::Result<()> {
        self.call(Direction::Write, Io::poll_shutdown).await
    }
}

impl<S: fmt::Debug> fmt::Debug for Io<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Io").field(&self.stream).finish()
    }
}

/// The methods of `AsyncWrite`, for both tokio's and futures-io's. They differ in the name of `$shutdown`.
macro_rules! async_write_methods {
    ($shutdown:ident) => {
        #[inline]
        fn poll_write(
            self: Pin<&mut Self>,
            context: &mut Context<'_>,
            bytes: &[u8],
        ) -> Poll<Result<usize>> {
            Io::poll_write(self.get_mut(), context, bytes)
        }

        #[inline]
        fn poll_write_vectored(
            self: Pin<&mut Self>,
            context: &mut Context<'_>,
            slices: &[IoSlice<'_>],
        ) -> Poll<Result<usize>> {
            let Io { waits, stream } = self.get_mut();
            stream.poll_send(waits, context, slices)
        }

        #[inline]
        fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
            Io::poll_flush(self.get_mut(), context)
        }

        fn $shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
            Io::poll_shutdown(self.get_mut(), context)
        }
    };
}

pub(crate) use async_write_methods;
