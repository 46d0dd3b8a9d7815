//! The tasks that wait on descriptors, and how the poller's events wake them.
//!
//! Each direction of a descriptor has a [`Line`] of waiters. A task whose call would block joins it, by
//! [`WaitingLine::enlist`], and parks. When the dispatcher is idle, and now and then while it is busy, it calls
//! [`Descriptors::wait_for_events`]. That claims the token of the first waiter in each line that is ready, which puts its
//! task on the run list. The task then leaves the line, by [`WaitingLine::delist`], and tries its call again.
//!
//! If that call succeeds, the task wakes the next waiter, and so on until a call would block. So one event costs a few turns
//! however many tasks wait, and the end of a stream still reaches them all. The poller reports a descriptor for as long as
//! it is ready, so nothing is lost if that chain breaks.
//!
//! The poller watches a direction from the first time that a call would block, until an event finds nobody in line. A
//! connection that reads in a loop therefore registers once.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};
use std::{io, mem};

use super::retries::Retries;
use crate::scheduler::base::current::{self, Current};
use crate::scheduler::base::{ShortQueue, Ticket};
use crate::scheduler::task::{Token, claim, in_task};
use crate::scheduler::time::ClockHold;
use crate::sys::Direction;
use crate::sys::poller::{DescriptorId, Events, Interest, LineKey, PollKey, Poller, Registrations};

/// How often to try a descriptor whose events the poller may miss, as it does for some on macOS.
pub(super) const BLIND_RETRY: Duration = Duration::from_millis(20);

thread_local! {
    static DESCRIPTORS: Current<RefCell<Descriptors>> = const { Current::none() };
}

pub(super) fn enter<T>(descriptors: &RefCell<Descriptors>, work: impl FnOnce() -> T) -> T {
    current::enter(&DESCRIPTORS, descriptors, work)
}

/// Calls `work` if this thread is inside a run. It must call no user code.
#[inline]
pub(super) fn with_descriptors<T>(work: impl FnOnce(&mut Descriptors) -> T) -> Option<T> {
    current::with(&DESCRIPTORS, |descriptors| work(&mut descriptors.borrow_mut()))
}

/// One direction of one descriptor: how a call finds its [`Line`] in the current scheduler.
#[derive(Clone, Copy)]
pub struct WaitingLine<'a> {
    pub descriptor: &'a Registrations,
    pub direction: Direction,
}

/// What a task that has not waited yet finds at a descriptor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arrival {
    BehindOthers,
    /// Nobody is ahead, and the poller watches already, so joining the line takes no system call.
    FirstAndWatched,
    First,
}

/// Names one waiter in a line.
#[derive(Clone, Copy)]
pub struct WaiterKey {
    pub(super) line: LineKey,
    ticket: Ticket,
}

/// What a waiter learns as it leaves its line.
#[derive(Clone, Copy)]
pub struct Departure {
    /// `None` if something else ended the wait, such as a timeout.
    pub woken_by: Option<WokenBy>,
    pub others_wait: bool,
    /// Whether the descriptor may have been ready without this waiter being told. That happens while the waiters ahead
    /// of it are served one by one, while one of them has a call on the ring, and while the line backs off.
    pub may_have_missed_data: bool,
}

/// Who has woken a waiter to try its call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WokenBy {
    /// An event, or the end of a back-off.
    Poller,
    /// A poll under `Idle::Spin`.
    Spin,
    /// A task whose own call has just succeeded, or that thinks for another reason that the descriptor is ready.
    OtherTask,
    /// A task that has woken the whole line.
    Broadcast,
}

/// What the call of the last waiter to be woken has done.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum LastCall {
    /// It would have blocked, or it is yet to be made.
    #[default]
    Nothing,
    Took,
    /// It only peeked. The next call to arrive is most likely from the same task, and may skip the line.
    Peeked,
}

impl WaitingLine<'_> {
    /// Outside a task there is no line, so the caller is always first.
    #[inline]
    pub fn arrive(self) -> Arrival {
        let arrive = |descriptors: &mut Descriptors| {
            let key = descriptors.find(self)?;
            let is_watched = descriptors.entry(key.descriptor).interest.has(self.direction);
            let line = descriptors.line(key);
            Some(if line.waiters.is_empty() {
                if is_watched { Arrival::FirstAndWatched } else { Arrival::First }
            } else if line.last_call == LastCall::Peeked {
                line.last_call = LastCall::Took;
                Arrival::First
            } else {
                Arrival::BehindOthers
            })
        };
        in_task().then(|| with_descriptors(arrive)?).flatten().unwrap_or(Arrival::First)
    }

    /// Joins the line at the back or, for a waiter that was woken in vain, `at_front`. It fails if the poller refuses the
    /// descriptor.
    #[inline]
    pub fn enlist(self, token: Token, at_front: bool) -> io::Result<WaiterKey> {
        let enlist = |descriptors: &mut Descriptors| {
            let key = descriptors.listen(self)?;
            descriptors.waiters += 1;
            let line = descriptors.line(key);
            let waiter = Waiter { token, state: WaiterState::Parked };
            let ticket = if at_front || line.waiters.is_empty() {
                line.last_call = LastCall::Nothing;
                line.waiters.push_front(waiter)
            } else {
                line.waiters.push(waiter)
            };
            Ok(WaiterKey { line: key, ticket })
        };
        with_descriptors(enlist).expect("only a task has a token")
    }

    /// Leaves the line, once the wait has ended for whatever reason.
    #[inline]
    pub fn delist(self, place: WaiterKey) -> Departure {
        let delist = |descriptors: &mut Descriptors| {
            descriptors.waiters -= 1;
            let was_backing_off = descriptors.retries.has(place.line);
            let line = descriptors.line(place.line);
            let woken_by = match line.waiters.remove(place.ticket).state {
                WaiterState::Woken(by) => Some(by),
                _ => None,
            };
            let was_being_served = line.last_call != LastCall::Nothing;
            if was_being_served {
                line.last_call = LastCall::Took;
            }
            let may_have_missed_data = was_being_served || line.has_ring_call() || was_backing_off;
            Departure { woken_by, others_wait: !line.waiters.is_empty(), may_have_missed_data }
        };
        with_descriptors(delist).expect("only a task has a place in line")
    }

    /// Asks the first in line to try its call, after one that has done `last_call`.
    pub fn wake_next(self, last_call: LastCall) {
        self.with_line(|line| {
            line.last_call = last_call;
            line.wake_first(WokenBy::OtherTask);
        });
    }

    pub fn wake_all(self) {
        self.with_line(Line::wake_all);
    }

    fn with_line(self, work: impl FnOnce(&mut Line)) {
        with_descriptors(|descriptors| {
            if let Some(key) = descriptors.find(self) {
                work(descriptors.line(key));
            }
        });
    }
}

/// Every descriptor that a task of this scheduler has waited on.
pub(super) struct Descriptors {
    pub poller: Arc<Poller>,
    /// By key.
    pub entries: Vec<Entry>,
    /// Kept between waits for its capacity.
    pub events: Option<Events>,
    /// How many tasks and futures wait for the poller.
    pub waiters: usize,
    /// The futures whose event has come. Their wakers are user code, so the dispatcher calls them later.
    pub due_watchers: VecDeque<Watcher>,
    /// When to wake the lines that the poller cannot be trusted with. See `back_off.rs`.
    pub retries: Retries<LineKey>,
    /// Whether the retries have been brought forward since a virtual clock last skipped.
    pub has_retried_early: bool,
    /// Under `Idle::Spin` the poller watches nothing, and `spinning` lists the descriptors that may have waiters.
    pub spins: bool,
    pub spinning: Vec<PollKey>,
}

/// What is known of one descriptor. Waiters borrow their descriptor, so none is left when it closes and its key is reused.
#[derive(Default)]
#[repr(C)]
pub(super) struct Entry {
    pub id: DescriptorId,
    /// What the poller watches it for.
    pub interest: Interest,
    pub is_blind_spot: bool,
    /// Whether its key is in [`Descriptors::spinning`].
    pub is_spinning: bool,
    /// By direction.
    pub lines: [Line; 2],
}

impl Descriptors {
    pub fn new(poller: Arc<Poller>, spins: bool) -> Descriptors {
        Descriptors {
            poller,
            entries: Vec::new(),
            events: None,
            waiters: 0,
            due_watchers: VecDeque::new(),
            retries: Retries::default(),
            has_retried_early: false,
            spins,
            spinning: Vec::new(),
        }
    }

    /// Waits in the poller for at most `limit`, and wakes the first in each line that is ready. Returns whether there
    /// was any event.
    pub fn wait_for_events(&mut self, limit: Option<Duration>) -> bool {
        self.stop_looking_at_unused();
        let mut events = self.events.take().unwrap_or_default();
        self.poller.wait(&mut events, limit).expect("the poller's own descriptors work");
        let mut has_events = false;
        for (key, is_ready) in events.iter() {
            has_events = true;
            self.serve_event(key, is_ready);
        }
        self.events = Some(events);
        has_events
    }

    /// `is_ready` is by direction.
    #[inline]
    fn serve_event(&mut self, descriptor: PollKey, is_ready: [bool; 2]) {
        // The poller's own descriptors have no entry.
        let Some(entry) = self.entries.get(descriptor.index()) else { return };
        let mut wanted = entry.interest;
        for direction in Direction::BOTH {
            let key = LineKey { descriptor, direction };
            if !is_ready[direction as usize] {
                continue;
            }
            if self.line(key).needs_poller() {
                self.line(key).wake_first(WokenBy::Poller);
                self.make_watcher_due(key);
            } else {
                wanted = wanted.with(direction, false);
            }
        }
        self.entries[descriptor.index()].narrow(&self.poller, descriptor, wanted);
    }

    /// On Windows some descriptors have no events, and each wait must look at them. That is spared if nobody waits.
    fn stop_looking_at_unused(&mut self) {
        for key in self.poller.watched_by_looking() {
            if let Some(entry) = self.entries.get_mut(key.index())
                && !entry.lines.iter_mut().any(Line::needs_poller)
            {
                entry.narrow(&self.poller, key, Interest::default());
            }
        }
    }

    /// Makes sure that something will wake the line: the poller, a spin or a retry.
    #[inline]
    pub fn listen(&mut self, line: WaitingLine<'_>) -> io::Result<LineKey> {
        let key = self.find_or_add(line);
        let entry = &mut self.entries[key.descriptor.index()];
        if self.spins {
            if !mem::replace(&mut entry.is_spinning, true) {
                self.spinning.push(key.descriptor);
            }
            return Ok(key);
        }
        if !entry.interest.has(line.direction) {
            let has_waiters = !entry.lines[line.direction as usize].waiters.is_empty();
            let is_backing_off = has_waiters && self.retries.has(key);
            if !is_backing_off {
                entry.widen(&self.poller, key)?;
            }
        }
        if line.descriptor.is_blind_spot() && !self.retries.has(key) {
            self.retries.set(key, Instant::now() + BLIND_RETRY);
        }
        Ok(key)
    }

    /// `None` if no task of this scheduler has ever waited on the descriptor.
    #[inline]
    pub fn find(&self, line: WaitingLine<'_>) -> Option<LineKey> {
        let likely = line.descriptor.likely_key();
        let descriptor = match self.entries.get(likely.index()) {
            Some(entry) if entry.id == line.descriptor.id() => likely,
            _ => line.descriptor.key_in(&self.poller)?,
        };
        Some(LineKey { descriptor, direction: line.direction })
    }

    #[inline]
    pub fn find_or_add(&mut self, line: WaitingLine<'_>) -> LineKey {
        self.find(line).unwrap_or_else(|| self.add(line))
    }

    #[cold]
    fn add(&mut self, WaitingLine { descriptor, direction }: WaitingLine<'_>) -> LineKey {
        let key = descriptor.add(&self.poller);
        if self.entries.len() <= key.index() {
            self.entries.resize_with(key.index() + 1, Entry::default);
        }
        let entry = self.entry(key);
        entry.id = descriptor.id();
        entry.interest = Interest::default();
        entry.is_blind_spot = descriptor.is_blind_spot();
        LineKey { descriptor: key, direction }
    }

    pub fn make_watcher_due(&mut self, key: LineKey) {
        if let Some(watcher) = self.line(key).watcher.take() {
            self.waiters -= 1;
            self.due_watchers.push_back(watcher);
        }
    }

    #[inline]
    pub fn entry(&mut self, key: PollKey) -> &mut Entry {
        &mut self.entries[key.index()]
    }

    #[inline]
    pub fn line(&mut self, key: LineKey) -> &mut Line {
        &mut self.entry(key.descriptor).lines[key.direction as usize]
    }
}

impl Entry {
    /// Has the poller watch one more direction.
    pub fn widen(&mut self, poller: &Poller, line: LineKey) -> io::Result<()> {
        let interest = self.interest.with(line.direction, true);
        poller.watch(line.descriptor, self.id, interest)?;
        self.interest = interest;
        Ok(())
    }

    /// Has the poller watch no more than `interest`. A failure could only cause needless wake-ups.
    #[inline]
    pub fn narrow(&mut self, poller: &Poller, key: PollKey, interest: Interest) {
        if mem::replace(&mut self.interest, interest) != interest {
            let _ = poller.watch(key, self.id, interest);
        }
    }
}

/// Those who wait on one direction of one descriptor.
#[derive(Default)]
pub(super) struct Line {
    pub waiters: ShortQueue<Waiter>,
    pub last_call: LastCall,
    /// A future does not queue with the tasks: it may never be polled again, and must then hold nobody up.
    pub watcher: Option<Watcher>,
}

pub(super) struct Waiter {
    pub token: Token,
    pub state: WaiterState,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum WaiterState {
    Parked,
    /// It stays in line until its task runs, so that nobody overtakes it.
    Woken(WokenBy),
    /// It is first in line, and the kernel makes its call. This holds the call's result once there is one.
    OnRing(Option<i32>),
}

/// The waker of a future that waits on a line. See `watch.rs`.
pub(super) struct Watcher {
    pub waker: Waker,
    pub _hold: Option<ClockHold>,
}

impl Line {
    /// Wakes the first waiter whose wait is still open, unless that has been done.
    #[inline]
    pub fn wake_first(&mut self, by: WokenBy) {
        while let Some(waiter) = self.waiters.first()
            && waiter.state == WaiterState::Parked
        {
            if claim(waiter.token) {
                waiter.state = WaiterState::Woken(by);
                return;
            }
            self.waiters.serve();
        }
    }

    /// Those behind a call on the ring are left to that, which wakes the next as it ends.
    pub fn wake_all(&mut self) {
        while !self.has_ring_call()
            && let Some(waiter) = self.waiters.serve()
        {
            if claim(waiter.token) {
                waiter.state = WaiterState::Woken(WokenBy::Broadcast);
            }
        }
    }

    #[inline]
    pub fn has_ring_call(&mut self) -> bool {
        self.waiters.first().is_some_and(|first| matches!(first.state, WaiterState::OnRing(_)))
    }

    #[inline]
    pub fn needs_poller(&mut self) -> bool {
        let has_first = !self.waiters.is_empty() && !self.has_ring_call();
        has_first || self.waiters.has_others() || self.watcher.is_some()
    }
}
