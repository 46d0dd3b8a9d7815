//! WebSockets (RFC 6455), for the server and the client.

mod accept;
mod alarm;
mod connect;
mod decoder;
mod keeper;
mod message;
mod outbox;
mod receiving;
mod session;
mod signs;
mod turn;

use std::future::poll_fn;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Poll;
use std::{fmt, io};

use tungstenite::protocol::Role;
use tungstenite::protocol::frame::coding::CloseCode;

use super::Upgraded;
use super::error::invalid;
use crate::block_on;
use crate::scheduler::{Event, checkpoint, labelled, take_back_failure, wait};
use crate::select::arms::RecvArm;
use crate::sys::lock;
use keeper::Keeper;
pub use message::Message;
use session::Session;
use turn::{Side, Turn};

/// A close frame has 125 bytes, of which the code takes two.
const LONGEST_REASON: usize = 123;

/// One end of a WebSocket, from [`WebSocket::accept`] or [`Client::websocket`](super::Client::websocket).
///
/// ```
/// use turnwise::http::{Client, Server, WebSocket};
///
/// let reply = turnwise::run(|| {
///     let server = Server::bind("127.0.0.1:0")?;
///     let url = format!("ws://{}/", server.local_addr()?);
///     let server = turnwise::spawn(|| server.serve(|request| WebSocket::accept(request, |socket| {
///         while let Some(message) = socket.recv()? {
///             socket.send(message)?;
///         }
///         Ok(())
///     })));
///     let socket = Client::builder().no_proxy().build().websocket(&url)?;
///     socket.send("hello")?;
///     let reply = socket.recv();
///     server.cancel();
///     reply
/// })?;
/// assert_eq!(reply, Some("hello".into()));
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// Any number of tasks and threads may send and receive at once, and it fits a `recv` arm of [`select!`](crate::select).
///
/// It reads ahead of `recv`, by up to 64 KiB or about a thousand messages, and answers the pings that it finds. A peer that has been
/// silent for 15 to 30 s is pinged. It is dropped if it does not answer in 30 s more, or within a minute if it stops
/// taking what is sent.
///
/// Dropping it closes it, and does not wait.
pub struct WebSocket {
    session: Arc<Mutex<Session>>,
}

impl WebSocket {
    /// The caller must run the keeper in a task.
    fn new(stream: Upgraded, role: Role) -> (WebSocket, Keeper) {
        let session = Arc::new(Mutex::new(Session::new(stream.into_stream(), role)));
        (WebSocket { session: session.clone() }, Keeper::new(session))
    }

    /// Waits for the next message. `None` is the peer's close.
    ///
    /// # Errors
    ///
    /// After the messages that came first: `UnexpectedEof` if the peer has left with no close, `TimedOut` if it does not answer,
    /// `FileTooLarge` past the [limit](WebSocket::set_max_message_size), and `InvalidData` if it breaks the protocol. The connection is
    /// then over. [Cancellation](crate#cancellation) takes no message.
    #[track_caller]
    pub fn recv(&self) -> io::Result<Option<Message>> {
        wait(&mut self.event())?
    }

    /// Sends `message`, and waits until it has been written.
    ///
    /// # Errors
    ///
    /// `BrokenPipe` after a close, or the failure of the connection. On [cancellation](crate#cancellation) nothing has been sent. A
    /// message that has been begun is sent whole, so a cancellation then only ends the wait, and the call succeeds.
    #[track_caller]
    pub fn send(&self, message: impl Into<Message>) -> io::Result<()> {
        let (message, mut turn) = (message.into(), Turn::new(self, Side::Sending));
        let is_ready = |session: &Session| session.has_written_message() || session.has_lost_peer();
        checkpoint(1)?;
        let mut session = self.session();
        if !turn.try_take(&mut session) || !is_ready(&session) {
            drop(session);
            wait(&mut turn)?;
            session = self.wait_until(turn.label(), is_ready)?;
        }
        session.send(message)?;
        if !session.has_written_message() {
            drop(session);
            let Ok(written) = self.wait_until(turn.label(), is_ready) else {
                take_back_failure();
                return Ok(());
            };
            session = written;
        }
        turn.pass_on(&mut session);
        if session.has_written_message() { Ok(()) } else { Err(session.refuse()) }
    }

    /// Closes it with the code 1000, and waits for the peer's answer. Messages that come from now on are dropped.
    ///
    /// # Errors
    ///
    /// If the connection has failed, or on [cancellation](crate#cancellation).
    #[track_caller]
    pub fn close(&self) -> io::Result<()> {
        self.close_with(CloseCode::Normal.into(), "")
    }

    /// As [`WebSocket::close`], with any code that may be sent, and a reason of up to 123 bytes.
    #[track_caller]
    pub fn close_with(&self, code: u16, reason: &str) -> io::Result<()> {
        if !CloseCode::from(code).is_allowed() {
            return Err(invalid(format!("{code} is no code for closing a WebSocket")));
        } else if reason.len() > LONGEST_REASON {
            return Err(invalid(format!("the reason for a close may have {LONGEST_REASON} bytes")));
        }
        let mut turn = Turn::new(self, Side::Sending);
        wait(&mut turn)?;
        self.session().close(code.into(), reason);
        let mut session = self.wait_for_end()?;
        session.has_told_end = true;
        session.failure().filter(|_| session.peers_close.is_none()).map_or(Ok(()), Err)
    }

    /// The code and the reason of the peer's close, once that has come. One that has no code counts as 1005.
    pub fn close_reason(&self) -> Option<(u16, String)> {
        let frame = self.session().peers_close.clone()?;
        let none = (CloseCode::Status.into(), String::new());
        Some(frame.map_or(none, |frame| (frame.code.into(), frame.reason.as_str().into())))
    }

    /// Sets the most bytes in a message from the peer. The default is 16 MiB. A longer one closes the socket with the code 1009.
    ///
    /// Messages are read ahead, so call it before anything that can wait.
    pub fn set_max_message_size(&self, bytes: usize) {
        self.session().decoder.limit = bytes;
    }

    fn session(&self) -> MutexGuard<'_, Session> {
        lock(&self.session)
    }

    #[track_caller]
    fn wait_for_end(&self) -> io::Result<MutexGuard<'_, Session>> {
        self.wait_until("a WebSocket's peer to close", Session::is_over)
    }

    /// The caller must be the only one who waits in this way.
    #[track_caller]
    fn wait_until(
        &self,
        label: &'static str,
        is_ready: impl Fn(&Session) -> bool,
    ) -> io::Result<MutexGuard<'_, Session>> {
        let session = self.session();
        if is_ready(&session) {
            return Ok(session);
        }
        drop(session);
        let ready = poll_fn(|context| {
            let mut session = self.session();
            session.sender = (!is_ready(&session)).then(|| context.waker().clone());
            if session.sender.is_some() { Poll::Pending } else { Poll::Ready(()) }
        });
        block_on(labelled(label, ready)).map(|()| self.session())
    }
}

impl Drop for WebSocket {
    fn drop(&mut self) {
        self.session().close(CloseCode::Normal, "");
    }
}

impl fmt::Debug for WebSocket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WebSocket").finish_non_exhaustive()
    }
}
