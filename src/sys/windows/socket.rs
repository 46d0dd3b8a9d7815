//! Socket calls that differ between systems.

use std::io::{self, ErrorKind, IoSlice};
use std::mem::MaybeUninit;
use std::net::{Shutdown, TcpStream};
/// What socket2 takes.
pub(crate) use std::os::windows::io::AsSocket;
/// What std turns any socket into, and back.
pub(crate) use std::os::windows::io::OwnedSocket as Owned;
use std::os::windows::io::{AsRawSocket, RawSocket};
use std::ptr;
use std::time::Duration;

use socket2::{Domain, SockAddr, SockRef, Socket, Type};
use windows_sys::Win32::Networking::WinSock::{self as winsock, FD_SET, SOCKET_ERROR, TIMEVAL};

use super::descriptor::{AsFd, BorrowedFd, Direction};
use super::selector::as_socket;
pub(crate) use crate::sys::findings::AcceptFailure;

/// A negative number asks for a queue of that length, and this is the longest. Any other stands for about 200.
pub(crate) const BACKLOG: i32 = -65535;

/// A socket that has any room takes a whole write, however large, and keeps it in the kernel's memory. A datagram
/// is always smaller than this.
const MOST_BYTES: usize = 1 << 20;

/// Wine refuses more.
const MOST_SLICES: usize = 1024;

/// The descriptor as socket2 takes it, if it is a socket.
pub(crate) fn borrow(fd: BorrowedFd<'_>) -> Option<impl AsSocket> {
    as_socket(fd)
}

/// A new non-blocking stream socket.
pub(crate) fn stream(domain: Domain) -> io::Result<Socket> {
    Socket::new(domain, Type::STREAM, None).and_then(nonblocking)
}

/// Accepts a connection as a non-blocking socket.
pub(crate) fn accept(listener: &impl AsSocket) -> io::Result<(Socket, SockAddr)> {
    SockRef::from(listener).accept().and_then(|(socket, peer)| Ok((nonblocking(socket)?, peer)))
}

fn nonblocking(socket: Socket) -> io::Result<Socket> {
    socket.set_nonblocking(true).map(|()| socket)
}

impl AcceptFailure {
    pub fn of(error: &io::Error) -> AcceptFailure {
        use winsock::*;
        match error.raw_os_error() {
            Some(WSAECONNABORTED | WSAECONNRESET | WSAEINTR | WSAETIMEDOUT) => {
                AcceptFailure::Client
            }
            None if matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::ConnectionAborted) => {
                AcceptFailure::Client
            }
            Some(WSAEINVAL | WSAENOTSOCK | WSAEOPNOTSUPP) => AcceptFailure::Listener,
            _ => AcceptFailure::Shortage,
        }
    }
}

/// Begins to connect. The socket turns writable when the outcome is known.
pub(crate) fn start_connect(socket: &Socket, address: &SockAddr) -> io::Result<()> {
    match socket.connect(address) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(()),
        result => result,
    }
}

/// How a connect has ended. `WouldBlock` if it has not. A socket has a peer's address from the start, so that tells nothing.
pub(crate) fn connect_outcome(stream: &TcpStream) -> io::Result<()> {
    let (mut connected, mut failed) = (only(stream.as_raw_socket()), only(stream.as_raw_socket()));
    select_among([None, Some(&mut connected), Some(&mut failed)], Some(Duration::ZERO))?;
    match (connected.fd_count, failed.fd_count) {
        (0, 0) => Err(ErrorKind::WouldBlock.into()),
        (0, _) => stream.take_error()?.map_or(Ok(()), Err),
        _ => Ok(()),
    }
}

/// Windows lets a listener have a port that old connections linger on anyway. Its SO_REUSEADDR would let one take a
/// port that is in use.
pub(crate) fn allow_rebinding(_: &Socket) -> io::Result<()> {
    Ok(())
}

/// Makes `call` on `fd`, if that is a socket.
fn on<T>(fd: impl AsFd, call: impl FnOnce(&Socket) -> io::Result<T>) -> io::Result<T> {
    let is_none = || io::Error::from_raw_os_error(winsock::WSAENOTSOCK);
    call(&SockRef::from(&as_socket(fd.as_fd()).ok_or_else(is_none)?))
}

pub(crate) fn send(socket: impl AsFd, bytes: &[u8]) -> io::Result<usize> {
    on(socket, |it| it.send(&bytes[..bytes.len().min(MOST_BYTES)]))
}

pub(crate) use send as send_last;

pub(crate) fn receive(socket: impl AsFd, buffer: &mut [u8]) -> io::Result<usize> {
    on(socket, |mut it| io::Read::read(&mut it, buffer))
}

/// Writes as many bytes at the start of `buffer` as it returns.
pub(crate) fn receive_uninitialised(
    socket: impl AsFd,
    buffer: &mut [MaybeUninit<u8>],
) -> io::Result<usize> {
    on(socket, |it| it.recv(buffer))
}

pub(crate) fn send_vectored(socket: &impl AsFd, slices: &[IoSlice<'_>]) -> io::Result<usize> {
    let mut size = 0_usize;
    let fits = |slice: &&IoSlice<'_>| {
        size = size.saturating_add(slice.len());
        size <= MOST_BYTES
    };
    let (whole, rest) = slices.split_at(slices.iter().take(MOST_SLICES).take_while(fits).count());
    match rest.first() {
        Some(large) if whole.iter().all(|slice| slice.is_empty()) => send(socket, large),
        _ => on(socket, |it| it.send_vectored(whole)),
    }
}

/// Tells the peer that no more will be written. What is no socket, or has no peer left, needs nothing.
pub(crate) fn half_close(socket: impl AsFd) -> io::Result<()> {
    on(socket, |it| it.shutdown(Shutdown::Write)).or_else(|error| match error.raw_os_error() {
        Some(winsock::WSAENOTSOCK | winsock::WSAENOTCONN) => Ok(()),
        Some(winsock::WSAECONNRESET | winsock::WSAECONNABORTED) => Ok(()),
        _ => Err(error),
    })
}

pub(crate) fn peek(socket: &impl AsFd, buffer: &mut [u8]) -> io::Result<usize> {
    // SAFETY: the layouts are equal, and socket2 promises to write only initialised bytes.
    let buffer = unsafe { &mut *(buffer as *mut [u8] as *mut [MaybeUninit<u8>]) };
    on(socket, |it| it.peek(buffer))
}

/// A socket that has been shut down gives 0 by itself.
pub(crate) fn is_shut_for_reading<S>(_: &S) -> bool {
    false
}

/// Blocks until `socket` is ready or `limit` has passed. `WSAPoll` would miss a failed connect on older systems.
pub(super) fn select(
    socket: RawSocket,
    direction: Direction,
    limit: Option<Duration>,
) -> io::Result<bool> {
    let (mut wanted, mut unusual) = (only(socket), only(socket));
    let mut sets = [None, None, Some(&mut unusual)];
    sets[direction as usize] = Some(&mut wanted);
    select_among(sets, limit)
}

fn only(socket: RawSocket) -> FD_SET {
    let mut set = FD_SET { fd_count: 1, ..FD_SET::default() };
    set.fd_array[0] = socket as usize;
    set
}

/// Leaves in the sets those that can be read, that can be written, and that have failed to connect or have urgent data.
fn select_among(sets: [Option<&mut FD_SET>; 3], limit: Option<Duration>) -> io::Result<bool> {
    // A wait lasts a day at most. The caller then asks again.
    let limit = limit.unwrap_or(Duration::MAX).min(Duration::from_secs(24 * 60 * 60));
    let micros = limit.as_nanos().div_ceil(1000);
    let limit =
        TIMEVAL { tv_sec: (micros / 1_000_000) as i32, tv_usec: (micros % 1_000_000) as i32 };
    let [read, write, unusual] = sets.map(|set| set.map_or(ptr::null_mut(), ptr::from_mut));
    // SAFETY: each pointer is null, or is to a whole set that is borrowed for the call.
    check(unsafe { winsock::select(0, read, write, unusual, &limit) }).map(|ready| ready > 0)
}

pub(super) fn unread(socket: RawSocket) -> io::Result<u32> {
    control(socket, winsock::FIONREAD, 0)
}

pub(super) fn set_nonblocking(socket: RawSocket, on: bool) -> io::Result<()> {
    control(socket, winsock::FIONBIO, on.into()).map(drop)
}

fn control(socket: RawSocket, request: i32, mut value: u32) -> io::Result<u32> {
    // SAFETY: both requests read or write one `u32`.
    check(unsafe { winsock::ioctlsocket(socket as usize, request, &mut value) }).map(|_| value)
}

fn check(result: i32) -> io::Result<i32> {
    if result == SOCKET_ERROR { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Windows cannot tell.
pub(crate) fn unsent_bytes(_: &Socket) -> usize {
    0
}

/// Windows gives up on unacknowledged data within a minute anyway.
pub(crate) fn limit_retransmission_pause(_: &Socket, _: Duration) {}
