//! TCP, UDP and Unix sockets, with the methods of std's, and a [`Server`] for them.
//!
//! A call that would block parks only its task, and fails on [cancellation](crate#cancellation).
//! Outside a task it blocks the thread. A socket's own timeouts give `ErrorKind::TimedOut`.
//!
//! Sockets are `Send` and `Sync`, and dropping one never waits. Writing to a closed socket is an error,
//! never a SIGPIPE.
//!
//! Any number of tasks may wait on one socket, on any threads. The tasks of a thread that use the same
//! handle are served in order, and an event wakes only as many as it can satisfy. Each thread, and each
//! handle from `try_clone`, has a line of its own. Calls that cannot wait, such as `try_read`, join none.
//!
//! ```
//! use std::io::{self, Write};
//! use turnwise::net::{TcpListener, TcpStream};
//!
//! let greeting = turnwise::run(|| {
//!     let listener = TcpListener::bind("127.0.0.1:0")?;
//!     let address = listener.local_addr()?;
//!     turnwise::spawn(move || listener.accept()?.0.write_all(b"hello"));
//!     io::read_to_string(TcpStream::connect(address)?)
//! })?;
//! assert_eq!(greeting, "hello");
//! # Ok::<(), io::Error>(())
//! ```

mod address;
mod connect;
mod datagram;
#[cfg(unix)]
mod full_peer;
pub(crate) mod keep_alive;
mod methods;
mod server;
mod tcp;
mod timeouts;
mod udp;
#[cfg(unix)]
mod unix;

pub use address::{ToSocketAddrs, lookup_host};
pub(crate) use server::{AnyStream, ConnectionName, report_end};
pub use server::{Listener, Server};
pub use tcp::{Incoming, TcpListener, TcpStream};
pub use udp::UdpSocket;
#[cfg(unix)]
pub use unix::{UnixDatagram, UnixIncoming, UnixListener, UnixStream};
