//! The driver: events that come from the kernel, through the poller or the ring.
//!
//! `descriptors.rs` is the heart of it. Each other file adds one thing to that. The forced inlining of a poll is for the
//! `spinning` rows of the `tasks` benchmark.

mod back_off;
mod batch;
mod descriptors;
mod for_hosts;
mod real_peers;
mod retries;
mod ring;
mod ring_call;
mod spin;
mod watch;
mod watchers;

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};
use std::{io, mem};

use super::base::Settings;
use super::base::current::{self, Current};
use crate::steps::{self, Progress};
use crate::sys::buffers;
use crate::sys::poller::{LineKey, Poller};
use batch::Batch;
pub use batch::{READ_AHEAD, send_after_turn};
use descriptors::Descriptors;
pub use descriptors::{Arrival, Departure, LastCall, WaiterKey, WaitingLine, WokenBy};
use real_peers::Peers;
pub use real_peers::{Act, Conversation, is_virtual_time_in_use};
use ring::RingCalls;
pub use ring::{has_ring, has_ring_batch, stop_ring_call};
pub use watch::{Watch, WatchState};

thread_local! {
    static DRIVER: Current<Driver> = const { Current::none() };
}

/// Calls `work` if this thread is inside a run. It must call no user code.
pub fn with_driver<T>(work: impl FnOnce(&Driver) -> T) -> Option<T> {
    current::with(&DRIVER, work)
}

/// What the dispatcher uses. A wait that ends here has its token claimed at once. A future's waker is user code, so it
/// is only put aside, for [`Driver::serve_due_watchers`].
pub struct Driver {
    descriptors: RefCell<Descriptors>,
    ring: RingCalls,
    batch: Batch,
    peers: Peers,
    /// How often the thread has been idle, or has found events without being idle.
    waits: Cell<u64>,
}

impl Driver {
    pub fn new(settings: &Settings, poller: Arc<Poller>) -> Driver {
        Driver {
            descriptors: RefCell::new(Descriptors::new(poller, settings.spins())),
            ring: RingCalls::default(),
            batch: Batch::new(settings.is_repeatable()),
            peers: Peers::new(settings.virtual_time, settings.hold_limit),
            waits: Cell::new(0),
        }
    }

    pub fn set_current(this: Option<&'static Driver>) {
        Peers::set_current(this.map(|it| &it.peers));
        Batch::set_current(this.map(|it| &it.batch));
        RingCalls::set_current(this.map(|it| &it.ring));
        descriptors::set_current(this.map(|it| &it.descriptors));
        current::set(&DRIVER, this);
    }

    pub fn open_ring(&self) -> io::Result<()> {
        self.ring.open(&self.descriptors.borrow().poller)
    }

    pub fn close(self) {
        buffers::free_spares();
        self.ring.close();
        self.descriptors.into_inner().poller.close();
    }

    /// How many tasks and futures wait for the kernel.
    #[inline]
    pub fn waiters(&self) -> usize {
        let descriptors = self.descriptors.borrow();
        descriptors.waiters + descriptors.watchers.len() + self.ring.calls()
    }

    pub fn waits(&self) -> u64 {
        self.waits.get()
    }

    pub fn count_wait(&self) {
        self.waits.update(|waits| waits + 1);
    }

    pub fn has_ring(&self) -> bool {
        self.ring.is_on()
    }

    /// Wakes those whose event has come, without waiting.
    #[inline]
    pub fn poll(&self) {
        self.poll_ring();
        self.poll_descriptors(false);
    }

    /// Submits the calls that are queued for the ring, and wakes those whose calls have completed.
    #[inline(always)]
    pub fn poll_ring(&self) {
        self.ring.poll();
        self.descriptors.borrow_mut().watch_new_ring_calls();
    }

    /// Unless it `must_ask` the poller, it does that only for a waiter's sake. Returns whether the poller had any event.
    #[inline(always)]
    fn poll_descriptors(&self, must_ask: bool) -> bool {
        let descriptors = &mut *self.descriptors.borrow_mut();
        let is_awaited = descriptors.is_any_awaited();
        let asks = must_ask || is_awaited && !descriptors.spins;
        let has_events = asks && descriptors.wait_for_events(Some(Duration::ZERO));
        if has_events {
            self.count_wait();
        }
        match descriptors.spins {
            true if is_awaited => descriptors.wake_every_line(),
            false if asks => descriptors.retry_those_due(),
            _ => {}
        }
        has_events
    }

    /// Waits for an event, for at most `limit`, and wakes those concerned.
    pub fn wait(&self, limit: Option<Duration>) {
        let limit = self.descriptors.borrow().until_next_retry(limit);
        if self.ring.calls() == 0 {
            self.descriptors.borrow_mut().wait_for_events(limit);
        } else if self.ring.wait(limit) {
            self.descriptors.borrow_mut().wait_for_events(Some(Duration::ZERO));
        }
        self.descriptors.borrow_mut().retry_those_due();
    }

    /// Call this before a virtual clock skips. See [`Descriptors::retry_early`].
    pub fn retry_early(&self) {
        self.descriptors.borrow_mut().retry_early();
    }

    /// The real time until which a virtual clock must stand still, because a real peer may yet answer.
    pub fn clock_held_until(&self, now: Instant) -> Option<Instant> {
        self.peers.held_until(now, &mut self.descriptors.borrow_mut())
    }

    /// Gives `call` the waker of each future whose event has come, oldest first and with nothing borrowed.
    #[inline(always)]
    pub fn serve_due_watchers(&self, mut call: impl FnMut(Waker)) {
        if !self.descriptors.borrow().watchers.has_due() {
            return;
        }
        self.batch.forget_readers();
        loop {
            let Some(watcher) = self.descriptors.borrow_mut().watchers.take_oldest_due() else {
                return;
            };
            if let Some(reader) = watcher.read_ahead {
                self.batch.add_reader(reader);
            }
            call(watcher.waker);
        }
    }

    /// Whether the next round may have calls to make. See `batch.rs`.
    #[inline]
    pub fn has_batch(&self) -> bool {
        self.batch.is_used()
    }

    /// The most turns that the next round should have.
    #[inline]
    pub fn longest_round(&self) -> usize {
        self.batch.longest_round()
    }

    /// Makes the round's reads, and lets its turns queue their writes.
    #[inline]
    pub fn begin_round(&self) {
        self.batch.begin_round(&self.ring);
    }

    #[inline]
    pub fn end_turn(&self, is_poll_next: impl FnOnce() -> bool) {
        self.batch.end_turn(&self.ring, is_poll_next);
    }

    /// Sends what is still queued. Returns the wakers of those whose bytes could not all be sent.
    #[inline]
    pub fn end_round(&self) -> Vec<Waker> {
        self.batch.end_round(&self.ring)
    }

    /// Takes the waker of the future that watches a line, if there is one.
    pub fn take_watcher(&self, line: LineKey) -> Option<Waker> {
        Some(self.descriptors.borrow_mut().watchers.take(line)?.waker)
    }

    /// Takes the wakers of all futures that watch a line, as the run ends.
    pub fn take_watchers(&self) -> impl Iterator<Item = Waker> + use<> {
        mem::take(&mut self.descriptors.borrow_mut().watchers).into_wakers()
    }

    /// Frees some of the capacity that has been unused since a peak.
    pub fn shrink_some(&self) -> Progress {
        const ENTRIES_PER_STEP: usize = 1024;
        let Descriptors { poller, entries, events, watchers, spinning, .. } =
            &mut *self.descriptors.borrow_mut();
        let keys = poller.shrink();
        if entries.len() > keys {
            entries.truncate(keys.max(entries.len().saturating_sub(ENTRIES_PER_STEP)));
            spinning.retain(|line| line.descriptor.index() < entries.len());
            *events = None;
            return Progress::More;
        }
        steps::shrink(entries).then(|| watchers.shrink_some(keys))
    }
}
