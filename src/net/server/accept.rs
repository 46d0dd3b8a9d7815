//! A server's life: accepting up to its limit, backing off, and stopping.

use std::io;
use std::time::{Duration, Instant};

use super::Listener;
use super::listener::{Accepted, Internal};
use crate::logging::log_or_print;
use crate::scheduler::{self, Arm, Event, SYSTEM_CALL, Select, ServerLife, checkpoint, wait};
use crate::select::arms::{FinishedArm, RecvArm};
use crate::sync::shared::{Latch, Semaphore, SemaphorePermit};
use crate::sys::socket::AcceptFailure;
use crate::{is_cancelled, scope, sleep, task};

/// The pause after an accept has failed for lack of descriptors or memory, or for an unknown cause. Clients stay in the
/// listener's queue meanwhile.
const SHORTAGE_PAUSE: Duration = Duration::from_millis(100);

/// The most queued clients that are accepted after a stop. It is the longest queue that Linux allows by default.
/// Without a limit, a flood of clients could put off a stop for ever.
const MOST_LATECOMERS: usize = 4096;

/// Gives a connection its task.
type Start<'a, 'b, S> = &'b dyn Fn(Accepted<S>, SemaphorePermit<'a>);

pub(super) struct Acceptor<'a, L> {
    pub listener: L,
    /// A permit for each further connection.
    pub places: &'a Semaphore,
    pub max_connections: usize,
    pub grace: Duration,
    pub stop: Latch,
    pub life: &'a ServerLife,
}

impl<'a, L: Listener> Acceptor<'a, L> {
    /// Accepts until the server is stopped, then waits until the connections have ended or the grace is over. Returns
    /// the time at which the grace ends. The caller must cancel the connections that are left.
    pub fn run(self, start: Start<'a, '_, L::Stream>) -> io::Result<Instant> {
        let outcome = self.accept_until_stopped(start);
        drop(self.listener);
        let grace_end = scheduler::later(scheduler::now(), self.grace);
        self.life.note_stop(if outcome.as_ref().is_err_and(is_cancelled) {
            Duration::ZERO
        } else {
            self.grace
        });
        let (all, grace) = (self.max_connections, Some(self.grace));
        match self.places.acquire_for("connections to end", all, grace) {
            Err(error) if is_cancelled(&error) => Err(error),
            _ => outcome.map(|()| grace_end),
        }
    }

    fn accept_until_stopped(&self, start: Start<'a, '_, L::Stream>) -> io::Result<()> {
        scope(|scope| {
            let accepting = task::Builder::new().name("acceptor");
            let accepting = accepting.spawn_scoped(scope, || self.accept_for_ever(start))?;
            let (mut stop, mut end) =
                (Arm::new(RecvArm::event(&self.stop)), Arm::new(FinishedArm::event(&accepting)));
            let mut arms: [&mut dyn Event<Output = ()>; 2] = [&mut stop, &mut end];
            let waited = wait(&mut Select::new("the server to be stopped", &mut arms));
            scope.cancel();
            drop(end);
            waited?;
            stop.into_output().unwrap_or_else(|| accepting.join()?)
        })?;
        self.accept_latecomers(start)
    }

    fn accept_for_ever(&self, start: Start<'a, '_, L::Stream>) -> io::Result<()> {
        let mut has_complained = false;
        loop {
            let place = self.places.acquire_for("room for a connection", 1, None)?;
            let accepted = self.listener.next_client(Internal);
            let Err(error) = accepted.map(|client| start(client, place)) else {
                has_complained = false;
                continue;
            };
            match AcceptFailure::of(&error) {
                _ if is_cancelled(&error) => return Err(error),
                AcceptFailure::Listener => return Err(error),
                AcceptFailure::Client => {}
                AcceptFailure::Shortage => {
                    if !std::mem::replace(&mut has_complained, true) {
                        log_or_print(format_args!("the server cannot accept for now: {error}"));
                    }
                    sleep(SHORTAGE_PAUSE)?;
                }
            }
        }
    }

    /// Accepts the clients in the listener's queue. They see themselves as connected, and closing the listener would
    /// reset them.
    fn accept_latecomers(&self, start: Start<'a, '_, L::Stream>) -> io::Result<()> {
        for place in std::iter::from_fn(|| self.places.try_acquire()).take(MOST_LATECOMERS) {
            checkpoint(SYSTEM_CALL)?;
            let accepted = self.listener.try_next_client(Internal);
            let started = accepted.map(|client| start(client, place));
            if started.is_err_and(|error| AcceptFailure::of(&error) != AcceptFailure::Client) {
                break;
            }
        }
        Ok(())
    }
}
