//! Anything that a task can wait for, under the names that Unix has for it.
//!
//! Windows tells when a socket is ready, and has no such event for anything else. Those are looked at instead.

use std::fs::File;
use std::marker::PhantomData;
use std::os::windows::io::{AsRawSocket, RawSocket};
use std::time::{Duration, Instant};
use std::{io, net, thread};

use super::selector::pause_after;
use super::shutdowns::is_shut;
pub(crate) use super::traits::{lent_traits, owned_traits};
use super::write_behind::WriteBehind;
use super::{console, pipe, socket};
pub(crate) use crate::sys::Direction;

/// This type and the next two are `pub` for the sake of sealed traits, but users have no path to them.
#[derive(Clone, Copy, Debug)]
pub enum RawFd {
    Socket(RawSocket),
    PipeReader(pipe::RawEnd),
    PipeWriter(pipe::RawEnd),
    ConsoleInput,
    WriteBehind(&'static WriteBehind),
    /// A file, or a device that is treated as one.
    AlwaysReady,
}

#[derive(Clone, Copy, Debug)]
pub struct BorrowedFd<'a>(RawFd, PhantomData<&'a ()>);

pub trait AsFd {
    fn as_fd(&self) -> BorrowedFd<'_>;
}

pub(crate) trait AsRawFd {
    fn as_raw_fd(&self) -> RawFd;
}

impl BorrowedFd<'_> {
    /// # Safety
    ///
    /// What `fd` names stays open for as long as the result lives.
    pub(crate) unsafe fn borrow_raw(fd: RawFd) -> Self {
        BorrowedFd(fd, PhantomData)
    }
}

impl AsRawFd for RawFd {
    fn as_raw_fd(&self) -> RawFd {
        *self
    }
}

impl AsRawFd for BorrowedFd<'_> {
    fn as_raw_fd(&self) -> RawFd {
        self.0
    }
}

impl AsFd for BorrowedFd<'_> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        *self
    }
}

impl<T: AsFd> AsFd for &T {
    fn as_fd(&self) -> BorrowedFd<'_> {
        T::as_fd(self)
    }
}

/// Implements [`AsFd`] for types that keep what `$raw` names open for as long as they live.
macro_rules! lends {
    ($($type:ty: |$this:pat_param| $raw:expr;)+) => {$(
        impl AsFd for $type {
            fn as_fd(&self) -> BorrowedFd<'_> {
                let $this = self;
                BorrowedFd($raw, PhantomData)
            }
        }
    )+};
}

lends! {
    net::TcpListener: |it| RawFd::Socket(it.as_raw_socket());
    net::TcpStream: |it| RawFd::Socket(it.as_raw_socket());
    net::UdpSocket: |it| RawFd::Socket(it.as_raw_socket());
    pipe::Reader: |it| RawFd::PipeReader(it.raw());
    pipe::Writer: |it| RawFd::PipeWriter(it.raw());
    super::standard::Input: |it| it.raw();
    super::standard::Output: |it| it.raw();
    File: |_| RawFd::AlwaysReady;
    super::child::ExitDescriptor: |_| RawFd::AlwaysReady;
}

/// Blocks the thread until `fd` is ready or `limit` has passed.
pub(crate) fn poll(
    fd: impl AsRawFd,
    direction: Direction,
    limit: Option<Duration>,
) -> io::Result<bool> {
    let (fd, start) = (fd.as_raw_fd(), Instant::now());
    match fd {
        RawFd::Socket(socket) if is_shut(socket, direction) => return Ok(true),
        RawFd::Socket(socket) => return socket::select(socket, direction, limit),
        RawFd::WriteBehind(writer) => return Ok(writer.wait_until_idle(limit)),
        _ => {}
    }
    while !is_ready(fd, direction) {
        let waited = start.elapsed();
        match limit.unwrap_or(Duration::MAX).saturating_sub(waited) {
            Duration::ZERO => return Ok(false),
            left => thread::sleep(left.min(pause_after(waited))),
        }
    }
    Ok(true)
}

/// Succeeds if `fd` is ready now, and gives `WouldBlock` if not.
pub(crate) fn require_ready(fd: BorrowedFd<'_>, direction: Direction) -> io::Result<()> {
    is_ready(fd.0, direction).then_some(()).ok_or(io::ErrorKind::WouldBlock.into())
}

/// Whether `fd` is ready now. A failed check counts as ready, so that the call itself reports why.
pub(crate) fn is_ready(fd: RawFd, direction: Direction) -> bool {
    match fd {
        RawFd::Socket(_) => poll(fd, direction, Some(Duration::ZERO)).unwrap_or(true),
        RawFd::PipeReader(end) => !matches!(end.unread(), Ok(0)),
        RawFd::ConsoleInput => console::has_input(),
        RawFd::WriteBehind(writer) => writer.wait_until_idle(Some(Duration::ZERO)),
        // A pipe cannot say that it is full: the room that it reports is also zero while its reader waits. So a
        // writer keeps trying, and backs off as after any spurious wake-up.
        RawFd::PipeWriter(_) | RawFd::AlwaysReady => true,
    }
}

/// How many bytes the system holds in one direction, or zero if the descriptor cannot tell.
#[cold]
pub(crate) fn queued_bytes(fd: BorrowedFd<'_>, direction: Direction) -> u32 {
    match (fd.0, direction) {
        (RawFd::Socket(it), Direction::Read) => socket::unread(it).unwrap_or(0),
        (RawFd::PipeReader(end), Direction::Read) => end.unread().unwrap_or(0),
        _ => 0,
    }
}

/// Every duplicate of `fd` shares the setting. A pipe's reader needs none, and its writer turns it on by itself.
pub(crate) fn set_nonblocking(fd: BorrowedFd<'_>, on: bool) -> io::Result<()> {
    match fd.0 {
        RawFd::Socket(it) => socket::set_nonblocking(it, on),
        // It fails only where no write could have set the mode, or none would wait.
        RawFd::PipeWriter(end) if !on => end.set_nonblocking(false).or(Ok(())),
        _ => Ok(()),
    }
}
