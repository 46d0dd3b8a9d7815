//! The tasks that wait on descriptors, and how the poller's events wake them.
//!
//! Each direction of a descriptor has a [`Line`] of waiters. A wait goes through this file in three steps:
//!
//! 1. A task whose call would block leaves its token in the line, by [`WaitingLine::enlist`], and parks.
//! 2. The dispatcher calls [`Descriptors::wait_for_events`], through the `Driver`: whenever every task is parked, and now and
//!    then while some are busy. That waits in the poller, which is epoll, kqueue or their like. For each line that is ready,
//!    it claims the token of the first waiter. `claim` puts that task back on the run list.
//! 3. At its next turn the task leaves the line, by [`WaitingLine::delist`], and tries its call again.
//!
//! If that call succeeds, the task wakes the next waiter, and so on until a call would block. So one event costs a few turns
//! however many tasks wait, and the end of a stream still reaches them all. The poller reports a descriptor for as long as
//! it is ready, so nothing is lost if that chain breaks.
//!
//! The poller watches a direction from the first time that a call would block, until an event finds nobody in line. A
//! connection that reads in a loop therefore registers once.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, mem};

use super::retries::Retries;
use super::watchers::Watchers;
use crate::scheduler::base::current::{self, Current};
use crate::scheduler::base::{ShortQueue, Ticket};
use crate::scheduler::task::{Token, claim, in_task};
use crate::sys::Direction;
use crate::sys::poller::{DescriptorId, Events, Interest, LineKey, Poller, Registrations};

/// How often to try a descriptor whose events the poller may miss, as it does for some on macOS.
pub(super) const BLIND_RETRY: Duration = Duration::from_millis(20);

thread_local! {
    static DESCRIPTORS: Current<RefCell<Descriptors>> = const { Current::none() };
}

pub(super) fn set_current(descriptors: Option<&'static RefCell<Descriptors>>) {
    current::set(&DESCRIPTORS, descriptors);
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
        let arrive = move |descriptors: &mut Descriptors| {
            let line = descriptors.find_line(self)?;
            Some(if line.waiters.is_empty() {
                if line.is_watched { Arrival::FirstAndWatched } else { Arrival::First }
            } else if line.last_call == LastCall::Peeked && !line.has_ring_call() {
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
        let enlist = move |descriptors: &mut Descriptors| {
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
        let delist = move |descriptors: &mut Descriptors| {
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
        with_descriptors(|descriptors| descriptors.find_line(self).map(work));
    }
}

/// Every descriptor that a task of this scheduler has waited on.
pub(super) struct Descriptors {
    pub poller: Arc<Poller>,
    /// By key.
    pub entries: Vec<Entry>,
    /// Kept between waits for its capacity.
    pub events: Option<Events>,
    /// How many tasks wait for the poller.
    pub waiters: usize,
    /// The futures that wait for it.
    pub watchers: Watchers,
    /// When to wake the lines that the poller cannot be trusted with. See `back_off.rs`.
    pub retries: Retries<LineKey>,
    /// Whether the retries have been brought forward since a virtual clock last skipped.
    pub has_retried_early: bool,
    /// Under `Idle::Spin` the poller watches nothing, and `spinning` lists the lines that may have waiters.
    pub spins: bool,
    pub spinning: Vec<LineKey>,
    /// `Some` if the poller must also watch the lines that have calls on the ring. It lists those that may not be watched yet. See
    /// `for_hosts.rs`.
    pub new_ring_calls: Option<Vec<LineKey>>,
}

impl Descriptors {
    pub fn new(poller: Arc<Poller>, spins: bool) -> Descriptors {
        Descriptors {
            poller,
            entries: Vec::new(),
            events: None,
            waiters: 0,
            watchers: Watchers::default(),
            retries: Retries::default(),
            has_retried_early: false,
            spins,
            spinning: Vec::new(),
            new_ring_calls: None,
        }
    }

    /// Waits in the poller for at most `limit`, and wakes the first in each line that is ready. Returns whether there
    /// was any event.
    pub fn wait_for_events(&mut self, limit: Option<Duration>) -> bool {
        self.spare_needless_looks();
        let mut events = self.events.take().unwrap_or_default();
        self.poller.wait(&mut events, limit).expect("the poller's own descriptors work");
        let mut has_events = false;
        for (descriptor, ready) in events.found() {
            has_events = true;
            for direction in Direction::BOTH {
                if ready.has(direction) {
                    self.serve_event(LineKey { descriptor, direction });
                }
            }
        }
        self.events = Some(events);
        has_events
    }

    #[inline]
    fn serve_event(&mut self, key: LineKey) {
        let Some(line) = self.existing_line(key) else { return };
        match line.waiters.first().map(|first| first.state) {
            Some(WaiterState::Parked) => line.wake_first(WokenBy::Poller),
            Some(WaiterState::Woken(WokenBy::Poller)) => self.unwatch_if_alone(key),
            None if self.watchers.get(key).is_some() => {}
            _ => self.unwatch_unless_awaited(key),
        }
        self.watchers.make_due(key);
    }

    /// On Windows some descriptors have no events, and each wait must look at them. That is spared if nobody waits.
    #[inline]
    pub fn spare_needless_looks(&mut self) {
        for descriptor in self.poller.watched_by_looking() {
            for direction in Direction::BOTH {
                self.unwatch_unless_awaited(LineKey { descriptor, direction });
            }
        }
    }

    /// For a line whose first waiter has been woken already. A background task may wait long for its turn, and each poll meanwhile
    /// would find the line again.
    #[cold]
    fn unwatch_if_alone(&mut self, key: LineKey) {
        if !self.line(key).waiters.has_others() && self.watchers.get(key).is_none() {
            self.unwatch(key);
        }
    }

    fn unwatch_unless_awaited(&mut self, key: LineKey) {
        if !self.is_awaited(key) {
            self.unwatch(key);
        }
    }

    #[inline]
    pub fn is_any_awaited(&self) -> bool {
        self.waiters + self.watchers.len() > 0
    }

    /// Whether a task, a future or a host with a call on the ring waits for the poller to report the line. The key may be old.
    #[inline]
    pub fn is_awaited(&mut self, key: LineKey) -> bool {
        let Some(line) = self.existing_line(key) else { return false };
        let has_pending_call = line.has_pending_call();
        line.needs_poller()
            || self.watchers.get(key).is_some()
            || has_pending_call && self.new_ring_calls.is_some()
    }

    /// Makes sure that something will wake the line: the poller, a spin or a retry.
    #[inline]
    pub fn listen(&mut self, waiting: WaitingLine<'_>) -> io::Result<LineKey> {
        let key = self.find_or_add(waiting);
        let is_listening = match self.spins {
            true => self.line(key).is_spinning,
            false => self.line(key).is_watched && !waiting.descriptor.is_blind_spot(),
        };
        if !is_listening {
            self.begin_listening(key, waiting.descriptor)?;
        }
        Ok(key)
    }

    fn begin_listening(&mut self, key: LineKey, descriptor: &Registrations) -> io::Result<()> {
        if self.spins {
            self.line(key).is_spinning = true;
            self.spinning.push(key);
            return Ok(());
        }
        if !self.line(key).is_watched {
            let is_backing_off = !self.line(key).waiters.is_empty() && self.retries.has(key);
            if !is_backing_off {
                self.watch(key)?;
            }
        }
        if descriptor.is_blind_spot() && !self.retries.has(key) {
            self.retries.set(key, Instant::now() + BLIND_RETRY);
        }
        Ok(())
    }

    /// Has the poller report the line from now on.
    pub fn watch(&mut self, key: LineKey) -> io::Result<()> {
        let entry = &self.entries[key.descriptor.index()];
        self.poller.watch(key.descriptor, entry.id, entry.interest().with(key.direction, true))?;
        self.line(key).is_watched = true;
        Ok(())
    }

    pub fn unwatch(&mut self, key: LineKey) {
        if self.existing_line(key).is_some_and(|line| mem::take(&mut line.is_watched)) {
            let entry = &self.entries[key.descriptor.index()];
            // A failure could only cause needless wake-ups.
            let _ = self.poller.watch(key.descriptor, entry.id, entry.interest());
        }
    }

    /// `None` if no task of this scheduler has ever waited on the descriptor.
    #[inline]
    fn find(&self, WaitingLine { descriptor, direction }: WaitingLine<'_>) -> Option<LineKey> {
        let likely = descriptor.likely_key();
        let descriptor = match self.entries.get(likely.index()) {
            Some(entry) if entry.id == descriptor.id() => likely,
            _ => descriptor.key_in(&self.poller)?,
        };
        Some(LineKey { descriptor, direction })
    }

    #[inline]
    pub fn find_line(&mut self, waiting: WaitingLine<'_>) -> Option<&mut Line> {
        self.existing_line(self.find(waiting)?)
    }

    #[inline]
    pub fn find_or_add(&mut self, waiting: WaitingLine<'_>) -> LineKey {
        self.find(waiting).unwrap_or_else(|| self.add(waiting))
    }

    #[cold]
    fn add(&mut self, WaitingLine { descriptor, direction }: WaitingLine<'_>) -> LineKey {
        let key = descriptor.add(&self.poller);
        if self.entries.len() <= key.index() {
            self.entries.resize_with(key.index() + 1, Entry::default);
        }
        let entry = &mut self.entries[key.index()];
        entry.id = descriptor.id();
        entry.lines().for_each(|line| line.is_watched = false);
        LineKey { descriptor: key, direction }
    }

    /// `None` if nobody has ever waited in the line, or the key is not a descriptor's.
    #[inline]
    pub fn existing_line(&mut self, key: LineKey) -> Option<&mut Line> {
        let entry = self.entries.get_mut(key.descriptor.index())?;
        match key.direction {
            Direction::Read => Some(&mut entry.read),
            Direction::Write => entry.write.as_deref_mut(),
        }
    }

    #[inline]
    pub fn line(&mut self, key: LineKey) -> &mut Line {
        let entry = &mut self.entries[key.descriptor.index()];
        match key.direction {
            Direction::Read => &mut entry.read,
            Direction::Write => entry.write.get_or_insert_default(),
        }
    }
}

/// What is known of one descriptor. Waiters borrow their descriptor, so none is left when it closes and its key is reused.
///
/// It fills one cache line, which is for the benchmark row `serve-1500`. Few writes ever wait, so their line is kept apart.
#[derive(Default)]
#[repr(align(64))]
pub(super) struct Entry {
    pub id: DescriptorId,
    read: Line,
    write: Option<Box<Line>>,
}

const _: () = assert!(size_of::<Entry>() == 64);

impl Entry {
    pub fn lines(&mut self) -> impl Iterator<Item = &mut Line> {
        [Some(&mut self.read), self.write.as_deref_mut()].into_iter().flatten()
    }

    fn interest(&self) -> Interest {
        let is_write_watched = self.write.as_ref().is_some_and(|line| line.is_watched);
        Interest::default()
            .with(Direction::Read, self.read.is_watched)
            .with(Direction::Write, is_write_watched)
    }
}

/// The tasks that wait on one direction of one descriptor, in order of arrival.
#[derive(Default)]
pub(super) struct Line {
    pub waiters: ShortQueue<Waiter>,
    pub last_call: LastCall,
    /// Whether the poller reports it.
    pub is_watched: bool,
    /// Whether it is in [`Descriptors::spinning`].
    pub is_spinning: bool,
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

impl Line {
    /// Wakes the first waiter whose wait is still open, unless that has been done.
    #[inline]
    pub fn wake_first(&mut self, by: WokenBy) {
        while let Some(waiter) = self.waiters.first()
            && matches!(waiter.state, WaiterState::Parked)
        {
            if claim(waiter.token) {
                waiter.state = WaiterState::Woken(by);
                return;
            }
            // A timeout or a cancellation has woken that task already, so the event goes to the next.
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

    /// Whether it has a call on the ring that the kernel has yet to complete.
    pub fn has_pending_call(&mut self) -> bool {
        self.waiters.first().is_some_and(|first| first.state == WaiterState::OnRing(None))
    }

    /// Every waiter does, but for a call on the ring.
    #[inline]
    fn needs_poller(&mut self) -> bool {
        if self.has_ring_call() { self.waiters.has_others() } else { !self.waiters.is_empty() }
    }
}
