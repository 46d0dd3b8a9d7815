//! Waiting for Ctrl-C and other signals.

mod shutdown;

use std::io::{self, Read};
use std::sync::Arc;
use std::{ffi::c_int, fmt};

use crate::io::operation::Effect;
use crate::io::source::Kind;
use crate::io::source::Source;
use crate::scheduler::{Event, wait};
use crate::select::arms::RecvArm;
use crate::sys::descriptor::Direction;
use crate::sys::fork::PerProcess;
use crate::sys::relay::{Relay, Sockets};
use crate::sys::signal as sys;
pub use shutdown::shutdown;

const HAS_SOCKETS: &str = "a forked child can get sockets for its signals";

static KIND: Kind = Kind { labels: ["a signal"; 2], is_socket: true, holds_clock: false };

/// A signal that a program can wait for or send.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Signal {
    /// SIGINT: Ctrl-C.
    Interrupt,
    /// SIGTERM: a request to stop. On Windows, the console is closing or the system is shutting down, and the process
    /// has a few seconds left.
    Terminate,
    /// SIGHUP: the terminal has gone, or a request to reload.
    #[cfg(unix)]
    Hangup,
    /// SIGQUIT: Ctrl-\\. On Windows, Ctrl-Break.
    Quit,
    /// SIGUSR1.
    #[cfg(unix)]
    User1,
    /// SIGUSR2.
    #[cfg(unix)]
    User2,
    /// SIGWINCH: the terminal's size has changed.
    #[cfg(unix)]
    WindowChange,
    /// SIGALRM.
    #[cfg(unix)]
    Alarm,
    /// SIGCHLD: a child has stopped or exited.
    #[cfg(unix)]
    Child,
}

impl Signal {
    pub(crate) fn number(self) -> c_int {
        match self {
            Signal::Interrupt => sys::SIGINT,
            Signal::Terminate => sys::SIGTERM,
            #[cfg(unix)]
            Signal::Hangup => sys::SIGHUP,
            Signal::Quit => sys::SIGQUIT,
            #[cfg(unix)]
            Signal::User1 => sys::SIGUSR1,
            #[cfg(unix)]
            Signal::User2 => sys::SIGUSR2,
            #[cfg(unix)]
            Signal::WindowChange => sys::SIGWINCH,
            #[cfg(unix)]
            Signal::Alarm => sys::SIGALRM,
            #[cfg(unix)]
            Signal::Child => sys::SIGCHLD,
        }
    }
}

/// Receives some signals, from its creation on. It also fits a `recv` arm of
/// [`select!`](crate::select).
///
/// Every `Signals` that asked for a signal gets it. Repeats that come before the signal is received count as one. A
/// signal that has once been asked for never has its default effect again, even after the drop: Ctrl-C no longer ends
/// the process by itself. After a [fork](crate#forking), each process receives only its own signals.
///
/// ```ignore-windows
/// use turnwise::signal::{Signal, Signals};
///
/// let signals = Signals::new([Signal::Interrupt, Signal::Terminate])?;
/// # std::process::Command::new("sh").args(["-c", "kill $PPID"]).status()?;
/// let signal = turnwise::run(|| signals.recv())?;
/// println!("stopping on {signal:?}");
/// # assert_eq!(signal, Signal::Terminate);
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct Signals {
    /// A signal's index here is its tag: the byte that its handler sends to the socket.
    relays: Vec<(Signal, Relay)>,
    sockets: Arc<PerProcess<Sockets<Source<sys::Stream>>>>,
}

impl Signals {
    /// Starts to catch `signals`. It needs no scheduler.
    pub fn new(signals: impl IntoIterator<Item = Signal>) -> io::Result<Signals> {
        let mut this = Signals { relays: Vec::new(), sockets: Arc::new(PerProcess::new()) };
        this.receiver()?;
        for signal in signals {
            if this.relays.iter().all(|&(known, _)| known != signal) {
                let tag = this.relays.len() as u8;
                this.relays.push((signal, Relay::new(signal.number(), tag, this.sockets.clone())?));
            }
        }
        Ok(this)
    }

    fn receiver(&self) -> io::Result<&Source<sys::Stream>> {
        let sockets = self.sockets.try_get(|| {
            let (receiver, sender) = sys::stream_pair()?;
            sender.set_nonblocking(true)?;
            Source::adopt(receiver, &KIND).map(|receiver| Sockets { sender, receiver })
        });
        Ok(&sockets?.receiver)
    }

    /// Waits for the next signal. It fails on [cancellation](crate#cancellation).
    #[track_caller]
    pub fn recv(&self) -> io::Result<Signal> {
        self.receiver()?;
        wait(&mut self.event())?
    }
}

impl RecvArm for Signals {
    type Output = io::Result<Signal>;

    fn event(&self) -> impl Event<Output = io::Result<Signal>> {
        let receiver = self.receiver().expect(HAS_SOCKETS);
        receiver.operation(Direction::Read, Effect::Takes, |mut receiver| {
            let take = |(signal, relay): &(Signal, Relay)| relay.take().then_some(*signal);
            let mut tag = [0];
            loop {
                if let Err(error) = receiver.read_exact(&mut tag) {
                    // A signal that came before a forked child had its sockets has no tag.
                    return self.relays.iter().find_map(take).ok_or(error);
                } else if let Some(signal) = take(&self.relays[usize::from(tag[0])]) {
                    return Ok(signal);
                }
            }
        })
    }
}

impl fmt::Debug for Signals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let signals = Vec::from_iter(self.relays.iter().map(|(signal, _)| signal));
        f.debug_tuple("Signals").field(&signals).finish()
    }
}
