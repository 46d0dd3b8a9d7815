//! Reading and writing a stream, such as a `TcpStream` or a pipe.
//!
//! A stream type has a field `source`, which holds its non-blocking descriptor. The two macros here give it `Read` and `Write`,
//! and pass each call on to the method of the same name on [`Source`]. A read that has to wait then goes through four files:
//!
//! 1. Here, [`Source::read`] wraps the system call in a closure.
//! 2. `io/operation.rs` tries that call, and if it would block, joins the descriptor's line of waiters.
//! 3. `scheduler/wait/park.rs` parks the task, and has the operation try again once the task is woken.
//! 4. `scheduler/driver/descriptors.rs` keeps the line, and wakes its first task when the poller reports data.
//!
//! The calls named `note` and `note_moved` only matter on virtual time, whose clock must know what sockets do.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use super::batched::Batched;
use super::operation::Effect;
use super::polled::Waits;
use super::source::Source;
use crate::scheduler::{Act, has_ring_batch};
use crate::sys::buffers::Owner;
use crate::sys::descriptor::{AsRawFd, Direction};
use crate::sys::pollable::KeepsDescriptor;
use crate::sys::read_buffer::ReadBuffer;
use crate::sys::request::Request;
use crate::sys::socket;

/// A transfer of this much suggests that more will follow.
const BULK: usize = 16 << 10;

/// `Read` for the type and for a reference to it, and the other calls of a stream's reading half.
macro_rules! reading_half {
    ($name:ident $(<$generic:ident>)?) => {
        impl$(<$generic>)? $name$(<$generic>)? {
            /// Reads what is there, or fails with `WouldBlock`. It never switches tasks.
            pub fn try_read(&self, buffer: &mut [u8]) -> std::io::Result<usize> {
                self.source.try_read(buffer)
            }

            #[cfg(feature = "tls")]
            pub(crate) fn retry_read(
                &self,
                call: impl $crate::io::readiness::LayerCall,
            ) -> impl $crate::scheduler::Event<Output = std::io::Result<()>> {
                self.source.retry($crate::sys::descriptor::Direction::Read, call)
            }
        }
        impl$(<$generic>)? $crate::io::polled::PollRead for $name$(<$generic>)? {
            #[inline]
            fn poll_receive(
                &self,
                waits: &mut $crate::io::polled::Waits,
                context: &std::task::Context<'_>,
                buffer: &mut (impl $crate::sys::read_buffer::ReadBuffer + ?Sized),
            ) -> std::task::Poll<std::io::Result<usize>> {
                self.source.poll_read(waits, context, buffer)
            }

            fn add_buffers(&self, waits: &mut $crate::io::polled::Waits) {
                self.source.add_buffers(waits);
            }
        }
        $crate::io::stream::reading_half!(@for [$($generic)?] $name$(<$generic>)?);
        $crate::io::stream::reading_half!(@for [$($generic)?] &$name$(<$generic>)?);
    };
    (@for [$($generic:ident)?] $type:ty) => {
        impl$(<$generic>)? std::io::Read for $type {
            #[inline(always)]
            #[track_caller]
            fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
                self.source.read(buffer)
            }

            #[track_caller]
            fn read_vectored(
                &mut self,
                buffers: &mut [std::io::IoSliceMut<'_>],
            ) -> std::io::Result<usize> {
                self.source.read_vectored(buffers)
            }

            $crate::io::methods::compound_calls!(Read);
        }
    };
}

impl<T: KeepsDescriptor> Source<T>
where
    for<'a> &'a T: Read,
{
    /// After a short read the next would most likely find nothing, so it waits before it tries. That saves one system call in
    /// three, and is for the benchmark row `serve-100`.
    ///
    /// It is never inlined, so that what it needs after a wait lies together in one small frame. That is for `serve-1500`.
    #[inline(never)]
    #[track_caller]
    pub fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        let size = buffer.len();
        let seems_drained = size > 0 && self.seems_drained.load(Relaxed);
        // Only a run that has asked for io_uring uses the ring.
        let result = if self.uses_ring(size) {
            self.perform_on_ring(Request::Receive(buffer), seems_drained)
        } else {
            let effect = if seems_drained { Effect::TakesAfterEvent } else { effect_of(size) };
            self.perform(Direction::Read, effect, |_| self.read_directly(buffer))
        };
        self.note_read(&result, size);
        result
    }

    /// One `recv` or `read` on the descriptor, which fails with `WouldBlock` rather than wait.
    #[inline]
    fn read_directly(&self, buffer: &mut (impl ReadBuffer + ?Sized)) -> io::Result<usize> {
        buffer.fill_from(self.as_fd(), self.get(), self.kind().is_socket)
    }

    #[inline]
    fn note_read(&self, result: &io::Result<usize>, size: usize) {
        // After a bulk read, even a short one, more will have come by the next.
        let is_short = result.as_ref().is_ok_and(|count| (1..size.min(BULK)).contains(count));
        self.seems_drained.store(is_short, Relaxed);
        self.note_moved(Direction::Read, result);
    }

    #[track_caller]
    pub fn read_vectored(&self, buffers: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        let effect = effect_of(buffers.iter().map(|buffer| buffer.len()).max().unwrap_or(0));
        let result =
            self.perform(Direction::Read, effect, |mut inner| inner.read_vectored(buffers));
        self.note_moved(Direction::Read, &result);
        result
    }

    pub fn try_read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        let result = self.read_directly(buffer);
        self.note_moved(Direction::Read, &result);
        result
    }

    #[inline]
    pub fn poll_read(
        &self,
        waits: &mut Waits,
        context: &Context<'_>,
        buffer: &mut (impl ReadBuffer + ?Sized),
    ) -> Poll<io::Result<usize>> {
        let (size, seems_drained) = (buffer.size(), self.seems_drained.load(Relaxed));
        if size == 0 {
            return Poll::Ready(Ok(0));
        }
        self.note(Act::Used);
        let would_block =
            seems_drained && !waits.batched.as_ref().is_some_and(Batched::may_have_input);
        let read = |batched: Option<&mut Batched>| match batched {
            Some(batched) => batched.read(buffer, |buffer| self.read_directly(buffer)),
            None => self.read_directly(buffer),
        };
        let line = self.line(Direction::Read);
        let result = ready!(waits.poll_call(context, (line, self.kind()), would_block, read));
        self.note_read(&result, size);
        Poll::Ready(result)
    }

    #[allow(unsafe_code)]
    pub fn add_buffers(&self, waits: &mut Waits) {
        // SAFETY: only an `Io` has `Waits`. It keeps them with this one stream, and drops them first.
        let buffers = || unsafe { Owner::new(self.as_fd().as_raw_fd()) };
        waits.batched = self.kind().is_socket.then(buffers).map(Batched::new);
    }
}

/// `Write` for the type and for a reference to it, and the other calls of a stream's writing half.
macro_rules! writing_half {
    ($name:ident $(<$generic:ident>)?) => {
        impl$(<$generic>)? $name$(<$generic>)? {
            /// Writes what fits, or fails with `WouldBlock`. It never switches tasks.
            pub fn try_write(&self, bytes: &[u8]) -> std::io::Result<usize> {
                self.source.try_write(bytes)
            }

            #[cfg(feature = "tls")]
            pub(crate) fn retry_write(
                &self,
                call: impl $crate::io::readiness::LayerCall,
            ) -> impl $crate::scheduler::Event<Output = std::io::Result<()>> {
                self.source.retry($crate::sys::descriptor::Direction::Write, call)
            }
        }
        impl$(<$generic>)? $crate::io::polled::PollWrite for $name$(<$generic>)? {
            #[inline]
            fn poll_send(
                &self,
                waits: &mut $crate::io::polled::Waits,
                context: &std::task::Context<'_>,
                slices: &[std::io::IoSlice<'_>],
            ) -> std::task::Poll<std::io::Result<usize>> {
                self.source.poll_write(waits, context, slices)
            }

            #[inline]
            fn poll_finish(
                &self,
                waits: &mut $crate::io::polled::Waits,
                context: &std::task::Context<'_>,
                shuts: bool,
            ) -> std::task::Poll<std::io::Result<()>> {
                self.source.poll_finish(waits, context, shuts)
            }
        }
        $crate::io::stream::writing_half!(@for [$($generic)?] $name$(<$generic>)?);
        $crate::io::stream::writing_half!(@for [$($generic)?] &$name$(<$generic>)?);
    };
    (@for [$($generic:ident)?] $type:ty) => {
        impl$(<$generic>)? std::io::Write for $type {
            #[inline(always)]
            #[track_caller]
            fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
                self.source.write(bytes)
            }

            #[track_caller]
            fn write_vectored(&mut self, slices: &[std::io::IoSlice<'_>]) -> std::io::Result<usize> {
                self.source.write_vectored(slices)
            }

            fn flush(&mut self) -> std::io::Result<()> {
                Ok(())
            }

            $crate::io::methods::compound_calls!(Write);
        }
    };
}

impl<T: KeepsDescriptor> Source<T>
where
    for<'a> &'a T: Write,
{
    #[inline(always)]
    #[track_caller]
    pub fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        if !self.uses_ring(bytes.len()) {
            return self.perform(
                Direction::Write,
                effect_of(bytes.len()),
                #[inline(always)]
                |_| self.try_write(bytes),
            );
        }
        // A small write joins a batch on the ring, and so shares its system call. Beside the copying of a large one, that
        // would save nothing. This is for the benchmark row `serve-1500` on the ring.
        let joins_batch = bytes.len() < BULK && has_ring_batch();
        let result = self.perform_on_ring(Request::Send(bytes), joins_batch);
        self.note_moved(Direction::Write, &result);
        result
    }

    #[inline(always)]
    pub fn try_write(&self, bytes: &[u8]) -> io::Result<usize> {
        let result = match self.kind().is_socket {
            true => socket::send(self.as_fd(), bytes),
            false => self.get().write(bytes),
        };
        self.note_moved(Direction::Write, &result);
        result
    }

    #[track_caller]
    pub fn write_vectored(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let effect = effect_of(slices.iter().map(|slice| slice.len()).max().unwrap_or(0));
        self.perform(Direction::Write, effect, |_| self.try_write_vectored(slices))
    }

    fn try_write_vectored(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let result = match self.kind().is_socket {
            true => socket::send_vectored(self.get(), slices),
            false => self.get().write_vectored(slices),
        };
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
        if let Some(count) = waits.batched.as_mut().and_then(|it| it.queue(slices, context.waker()))
        {
            self.note_moved(Direction::Write, &Ok(count));
            return Poll::Ready(Ok(count));
        }
        let write = |batched: Option<&mut Batched>| {
            batched.map_or(Ok(()), Batched::send_backlog)?;
            match &slices[first..] {
                [only] => self.try_write(only),
                several => self.try_write_vectored(several),
            }
        };
        waits.poll_call(context, (self.line(Direction::Write), self.kind()), false, write)
    }

    #[inline]
    pub fn poll_finish(
        &self,
        waits: &mut Waits,
        context: &Context<'_>,
        shuts: bool,
    ) -> Poll<io::Result<()>> {
        if let Some(batched) = waits.batched.as_ref().filter(|it| !it.is_flushed()) {
            if shuts {
                batched.send_before_shutdown();
            }
            ready!(self.poll_backlog(waits, context))?;
        }
        Poll::Ready(if shuts { self.half_close() } else { Ok(()) })
    }

    #[cold]
    fn poll_backlog(&self, waits: &mut Waits, context: &Context<'_>) -> Poll<io::Result<()>> {
        let send = |batched: Option<&mut Batched>| batched.map_or(Ok(()), Batched::send_backlog);
        waits.poll_call(context, (self.line(Direction::Write), self.kind()), false, send)
    }
}

/// The effect of reading or writing so many bytes.
#[inline]
fn effect_of(bytes: usize) -> Effect {
    if bytes == 0 { Effect::Unknown } else { Effect::Takes }
}

pub(crate) use {reading_half, writing_half};
