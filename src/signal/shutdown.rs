//! The latch that Ctrl-C and SIGTERM set.
//!
//! A signal handler can take no lock, so it cannot wake a latch's waiters. They wait on the socket of a [`Signals`]
//! instead. Nobody reads it, so it stays readable for all of them.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use super::{Signal, Signals};
use crate::io::operation::Effect;
use crate::scheduler::{self, Event, WakeFlag, wait};
use crate::sync::shared::{Latch, Trigger};
use crate::sys::descriptor::Direction;
use crate::sys::fork::{PerProcess, ProcessFlag};
use crate::sys::second_interrupt::SecondInterrupt;
use crate::sys::socket;

static REQUEST: PerProcess<StopRequest> = PerProcess::new();
static LATCH: PerProcess<Latch> = PerProcess::new();

/// A latch that is set by Ctrl-C or SIGTERM, from the first call on. Every call gives the same one.
///
/// Run the program's work under [`until_set`](Latch::until_set), give the latch to
/// [`Server::stop_on`](crate::net::Server::stop_on), or wait for it in any task or thread. Polling it as a future starts a
/// thread.
///
/// Once this has been called, the first of those signals does not end the process. A Ctrl-C that comes half a second or
/// more after that signal does. If a run has found the latch set, and is still going 5 s later or 5 s after its
/// server's grace, it reports which tasks keep it from ending.
///
/// ```ignore-windows
/// let stop = turnwise::signal::shutdown()?;
/// # std::process::Command::new("sh").args(["-c", "kill $PPID"]).status()?;
/// stop.wait()?;
/// println!("stopping");
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// # Errors
///
/// If the process cannot open two more descriptors.
pub fn shutdown() -> io::Result<Latch> {
    let request = REQUEST.try_get(StopRequest::new)?;
    Ok(LATCH.get(|| Latch::triggered_by(request)).clone())
}

struct StopRequest {
    signals: AssertUnwindSafe<Signals>,
    _second_interrupt: AssertUnwindSafe<SecondInterrupt>,
    is_set_by_hand: ProcessFlag,
    has_thread: ProcessFlag,
}

impl StopRequest {
    fn new() -> io::Result<StopRequest> {
        let signals = AssertUnwindSafe(Signals::new([Signal::Interrupt, Signal::Terminate])?);
        let (is_set_by_hand, has_thread) = Default::default();
        let _second_interrupt = AssertUnwindSafe(SecondInterrupt::new()?);
        Ok(StopRequest { signals, _second_interrupt, is_set_by_hand, has_thread })
    }
}

impl Trigger for StopRequest {
    fn set(&self) {
        if !self.is_set_by_hand.replace(true)
            && let Some(sockets) = self.signals.sockets.existing()
        {
            // The socket has room, as the two signals and this call each send one byte at most.
            let _ = socket::send(&sockets.sender, &[0]);
        }
    }

    fn is_set(&self) -> bool {
        let is_set =
            self.is_set_by_hand.get() || self.signals.relays.iter().any(|(_, it)| it.has_arrived());
        if is_set {
            scheduler::note_signal();
        }
        is_set
    }

    fn event(&self) -> Box<dyn Event<Output = io::Result<()>> + '_> {
        let check = |_: &_| self.is_set().then_some(()).ok_or(io::ErrorKind::WouldBlock.into());
        let receiver = self.signals.receiver().expect(super::HAS_SOCKETS);
        // Once the latch is set, a new waiter need not queue behind those who have yet to be woken.
        let effect = if self.is_set() { Effect::Unknown } else { Effect::Peeks };
        Box::new(receiver.operation(Direction::Read, effect, check))
    }

    fn pass_on_to(&'static self, flag: &Arc<WakeFlag>) {
        if !self.has_thread.replace(true) {
            let flag = flag.clone();
            let pass_on = move || {
                while !matches!(wait(&mut *self.event()), Ok(Ok(()))) {
                    // Only a lack of memory makes a thread's wait fail.
                    thread::sleep(Duration::from_millis(100));
                }
                flag.set();
            };
            let thread = thread::Builder::new().name("turnwise-signal".into()).spawn(pass_on);
            self.has_thread.replace(thread.is_ok());
            thread.expect("a thread can be had to wait for a signal");
        }
    }
}
