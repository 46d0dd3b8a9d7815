//! Socket calls that differ between systems.

use std::ffi::OsStr;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::net::TcpStream;
/// What socket2 takes.
pub(crate) use std::os::fd::AsFd as AsSocket;
/// What std turns any socket into, and back.
pub(crate) use std::os::fd::OwnedFd as Owned;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::SocketAddr;
use std::time::Duration;

use rustix::net::{RecvFlags, SendFlags};
use socket2::{Domain, SockAddr, SockRef, Socket, Type};

use super::descriptor::MOST_BYTES;
pub(crate) use crate::sys::findings::AcceptFailure;

/// Makes a write to a closed socket an error even if SIGPIPE would kill.
const NO_SIGNAL: libc::c_int = libc::MSG_NOSIGNAL;

/// IOV_MAX on both systems. More slices would be an error, not a short write.
const MOST_SLICES: usize = 1024;

/// The kernel lowers this to its own limit, `net.core.somaxconn`. std asks for 128.
pub(crate) const BACKLOG: libc::c_int = libc::c_int::MAX;

/// The descriptor as socket2 takes it.
pub(crate) fn borrow(fd: BorrowedFd<'_>) -> Option<impl AsSocket> {
    Some(fd)
}

/// A new non-blocking stream socket.
pub(crate) fn stream(domain: Domain) -> io::Result<Socket> {
    #[cfg(target_os = "linux")]
    return Socket::new(domain, Type::STREAM.nonblocking(), None);
    #[cfg(not(target_os = "linux"))]
    Socket::new(domain, Type::STREAM, None).and_then(nonblocking)
}

/// Accepts a connection as a non-blocking socket.
pub(crate) fn accept(listener: &impl AsFd) -> io::Result<(Socket, SockAddr)> {
    let listener = SockRef::from(listener);
    #[cfg(target_os = "linux")]
    return listener.accept4(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK);
    #[cfg(not(target_os = "linux"))]
    listener.accept().and_then(|(socket, peer)| Ok((nonblocking(socket)?, peer)))
}

impl AcceptFailure {
    pub fn of(error: &io::Error) -> AcceptFailure {
        use libc::*;
        match error.raw_os_error() {
            // Linux passes on the pending errors of the new socket.
            Some(ECONNABORTED | ECONNRESET | EPROTO | EINTR | ETIMEDOUT) => AcceptFailure::Client,
            Some(ENETDOWN | ENETUNREACH | EHOSTDOWN | EHOSTUNREACH) => AcceptFailure::Client,
            None if matches!(
                error.kind(),
                io::ErrorKind::TimedOut | io::ErrorKind::ConnectionAborted
            ) =>
            {
                AcceptFailure::Client
            }
            Some(EBADF | EINVAL | ENOTSOCK | EOPNOTSUPP) => AcceptFailure::Listener,
            _ => AcceptFailure::Shortage,
        }
    }
}

#[cfg(not(target_os = "linux"))]
fn nonblocking(socket: Socket) -> io::Result<Socket> {
    socket.set_nonblocking(true).map(|()| socket)
}

/// Begins to connect. The socket turns writable when the outcome is known.
pub(crate) fn start_connect(socket: &Socket, address: &SockAddr) -> io::Result<()> {
    match socket.connect(address) {
        Err(error) if error.raw_os_error() == Some(libc::EINPROGRESS) => Ok(()),
        result => result,
    }
}

/// How a connect has ended. `WouldBlock` if it has not.
pub(crate) fn connect_outcome(stream: &TcpStream) -> io::Result<()> {
    if stream.peer_addr().is_ok() {
        return Ok(());
    }
    // The peer may have accepted, sent data and reset the connection since the caller's last turn. A peek then finds
    // the data, and leaves the reset for a later read. Otherwise it gives the socket's error.
    match peek(stream, &mut [0]) {
        Err(error) if error.kind() == io::ErrorKind::NotConnected => {
            Err(stream.take_error()?.unwrap_or_else(|| io::ErrorKind::WouldBlock.into()))
        }
        peeked => peeked.map(drop),
    }
}

/// Lets a listener have a port that old connections still linger on.
pub(crate) fn allow_rebinding(socket: &Socket) -> io::Result<()> {
    socket.set_reuse_address(true)
}

/// A Unix socket's address as the system takes it. On Linux it may be abstract.
pub(crate) fn unix_address(address: &SocketAddr) -> io::Result<SockAddr> {
    #[cfg(target_os = "linux")]
    if let Some(name) = std::os::linux::net::SocketAddrExt::as_abstract_name(address) {
        return SockAddr::unix(OsStr::from_bytes(&[b"\0", name].concat()));
    }
    SockAddr::unix(address.as_pathname().unwrap_or(OsStr::from_bytes(b"").as_ref()))
}

/// This and [`receive`] go through rustix, which on Linux inlines the system call. The way through std and
/// libc has several calls, each on another page of code.
#[inline]
pub(crate) fn send(socket: impl AsFd, bytes: &[u8]) -> io::Result<usize> {
    let bytes = &bytes[..bytes.len().min(MOST_BYTES)];
    Ok(rustix::net::send(socket, bytes, SendFlags::from_bits_retain(NO_SIGNAL as u32))?)
}

/// As [`send`], just before a shutdown. On Linux the end of the stream then shares these bytes' packet.
pub(crate) fn send_last(socket: impl AsFd, bytes: &[u8]) -> io::Result<usize> {
    #[cfg(target_os = "linux")]
    return Ok(rustix::net::send(socket, bytes, SendFlags::NOSIGNAL | SendFlags::MORE)?);
    #[cfg(not(target_os = "linux"))]
    send(socket, bytes)
}

#[inline]
pub(crate) fn receive(socket: impl AsFd, buffer: &mut [u8]) -> io::Result<usize> {
    let size = buffer.len().min(MOST_BYTES);
    Ok(rustix::net::recv(socket, &mut buffer[..size], RecvFlags::empty())?.0)
}

/// Writes as many bytes at the start of `buffer` as it returns.
#[inline]
pub(crate) fn receive_uninitialised(
    socket: impl AsFd,
    buffer: &mut [MaybeUninit<u8>],
) -> io::Result<usize> {
    let size = buffer.len().min(MOST_BYTES);
    let ((filled, _), _) = rustix::net::recv(socket, &mut buffer[..size], RecvFlags::empty())?;
    Ok(filled.len())
}

pub(crate) fn send_vectored(socket: &impl AsFd, slices: &[IoSlice<'_>]) -> io::Result<usize> {
    let slices = &slices[..slices.len().min(MOST_SLICES)];
    SockRef::from(socket).send_vectored_with_flags(slices, NO_SIGNAL)
}

/// Tells the peer that no more will be written. What is no socket, or has no peer left, needs nothing.
pub(crate) fn half_close(socket: impl AsFd) -> io::Result<()> {
    match rustix::net::shutdown(socket, rustix::net::Shutdown::Write) {
        Err(rustix::io::Errno::NOTSOCK | rustix::io::Errno::NOTCONN) => Ok(()),
        result => Ok(result?),
    }
}

pub(crate) fn peek(socket: &impl AsFd, buffer: &mut [u8]) -> io::Result<usize> {
    // SAFETY: the layouts are equal, and socket2 promises to write only initialised bytes.
    let buffer = unsafe { &mut *(buffer as *mut [u8] as *mut [MaybeUninit<u8>]) };
    SockRef::from(socket).peek(buffer)
}

/// Whether the socket has been shut down for reading. On Linux, a datagram socket that is non-blocking then
/// still gives `WouldBlock`.
#[cfg(target_os = "linux")]
pub(crate) fn is_shut_for_reading(socket: &impl AsFd) -> bool {
    let (fd, at_once) = (socket.as_fd().as_raw_fd(), Some(Duration::ZERO));
    let found = super::descriptor::poll_for(fd, libc::POLLRDHUP, at_once);
    found.is_ok_and(|found| found & libc::POLLRDHUP != 0)
}

/// On macOS, a socket that has been shut down gives 0 by itself.
#[cfg(not(target_os = "linux"))]
pub(crate) fn is_shut_for_reading(_: &impl AsFd) -> bool {
    false
}

/// How many bytes that were written to a TCP socket are yet to be sent. Zero where the system cannot tell.
pub(crate) fn unsent_bytes(socket: &Socket) -> usize {
    let (fd, mut count) = (socket.as_raw_fd(), 0 as libc::c_int);
    // Linux would take the call on any other socket for one about a network device.
    if socket.tcp_nodelay().is_err() {
        return 0;
    }
    // SAFETY: the call writes one `c_int`, or nothing if it fails.
    unsafe {
        #[cfg(target_os = "linux")]
        libc::ioctl(fd, libc::SIOCOUTQNSD as _, &raw mut count);
        #[cfg(target_os = "macos")]
        libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_NWRITE, (&raw mut count).cast(), &mut 4);
    }
    count as usize
}

/// Caps the pause between two retransmissions, where the system has such an option: from Linux 6.15.
pub(crate) fn limit_retransmission_pause(socket: &Socket, pause: Duration) {
    const TCP_RTO_MAX_MS: libc::c_int = 44;
    if cfg!(target_os = "linux") {
        let milliseconds = pause.as_millis().min(120_000) as libc::c_int;
        let (fd, value) = (socket.as_raw_fd(), (&raw const milliseconds).cast());
        // SAFETY: the call reads one `c_int`.
        unsafe { libc::setsockopt(fd, libc::IPPROTO_TCP, TCP_RTO_MAX_MS, value, 4) };
    }
}
