//! Which tasks wait on which descriptors. Each direction of a descriptor has a [`Line`].
//!
//! The poller watches a direction from the first time that a call would block, until an event finds
//! nobody in line. A connection that reads in a loop therefore registers once. Under
//! [`Idle::Spin`](crate::Idle::Spin) it watches nothing, and every poll counts as an event.
//!
//! A line can also *rest*: the poller stops watching it, and a time in [`Retries`] wakes it instead.

mod leaders;
mod watchers;

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, iter, mem};

use super::line::{LastCall, Leader, Line, Waiter, WokenBy};
use super::retries::Retries;
use crate::scheduler::task::tasks::Tasks;
use crate::scheduler::wait::queue::Key;
use crate::scheduler::wait::token::Token;
use crate::steps::{self, Progress};
use crate::sys::descriptor::Direction;
use crate::sys::poller::{
    DescriptorId, Events, Interest, PollKey, Poller, Readiness, Registrations,
};
use leaders::Edge;
pub(crate) use leaders::Vacancy;
pub(in crate::scheduler) use watchers::Watcher;
use watchers::Watchers;

const DIRECTIONS: [Direction; 2] = [Direction::Read, Direction::Write];

/// How often to try a descriptor whose events the poller may miss.
const BLIND_RETRY: Duration = Duration::from_millis(20);

/// What a task that has not waited yet finds at a descriptor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Arrival {
    /// Others were there first.
    BehindOthers,
    /// Nobody is ahead, and the poller watches already.
    FirstAndWatched,
    First,
}

/// Names one line. It is good for as long as its descriptor is borrowed, in the same run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LineKey {
    descriptor: PollKey,
    direction: Direction,
}

/// Names one waiter in a line.
#[derive(Clone, Copy)]
pub(crate) struct WaiterKey {
    line: LineKey,
    key: Key,
}

/// What a waiter learns as it leaves its line.
#[derive(Clone, Copy)]
pub(crate) struct Departure {
    /// `None` if something else ended the wait.
    pub woken_by: Option<WokenBy>,
    pub others_wait: bool,
    /// Whether the line was resting or behind the ring, or the chain of wake-ups was on its way down it.
    pub may_have_missed_data: bool,
}

/// What is known of one descriptor. Waiters borrow their descriptor, so none is left when it closes and
/// its key is reused.
#[derive(Default)]
#[repr(align(64))]
struct Entry {
    id: DescriptorId,
    interest: Interest,
    is_blind_spot: bool,
    /// Whether the key is in `State::spinning`.
    is_listed: bool,
    edge: Edge,
    /// By direction.
    lines: [Line; 2],
}

#[derive(Default)]
struct State {
    /// By key.
    entries: Vec<Entry>,
    /// Under `Idle::Spin`, the descriptors that may have waiters.
    spinning: Vec<PollKey>,
    watchers: Watchers,
    events: Events,
    retries: Retries<LineKey>,
    /// Whether the retries have been brought forward since the virtual clock last skipped.
    has_retried_early: bool,
    /// How many places in lines are taken.
    waiters: usize,
    poller_waits: u64,
}

impl State {
    #[inline(always)]
    fn line(&mut self, key: LineKey) -> &mut Line {
        &mut self.entries[key.descriptor.index()].lines[key.direction as usize]
    }
}

pub(in crate::scheduler) struct Descriptors {
    poller: Arc<Poller>,
    spins: bool,
    state: RefCell<State>,
}

impl Descriptors {
    pub fn new(poller: Arc<Poller>, spins: bool) -> Descriptors {
        Descriptors { poller, spins, state: RefCell::default() }
    }

    pub fn poller(&self) -> &Poller {
        &self.poller
    }

    pub fn close(self) {
        self.poller.close();
    }

    /// Watchers count too.
    #[inline]
    pub fn waiters(&self) -> usize {
        let state = self.state.borrow();
        state.waiters + state.watchers.len()
    }

    pub fn poller_waits(&self) -> u64 {
        self.state.borrow().poller_waits
    }

    /// The descriptor's key here, if a task of this scheduler has ever waited on it.
    #[inline]
    fn key_of(&self, state: &State, descriptor: &Registrations) -> Option<PollKey> {
        let likely = descriptor.likely_key();
        match state.entries.get(likely.index()) {
            Some(entry) if entry.id == descriptor.id() => Some(likely),
            _ => descriptor.key_in(&self.poller),
        }
    }

    #[inline]
    pub fn arrive(&self, descriptor: &Registrations, direction: Direction) -> Arrival {
        let state = &mut *self.state.borrow_mut();
        let Some(key) = self.key_of(state, descriptor) else { return Arrival::First };
        let entry = &mut state.entries[key.index()];
        let line = &mut entry.lines[direction as usize];
        match line.has_queue() {
            _ if !matches!(line.leader, Leader::Nobody | Leader::GaveUp) => Arrival::BehindOthers,
            false if entry.interest.has(direction) => Arrival::FirstAndWatched,
            false => Arrival::First,
            true if line.lets_one_pass() => Arrival::First,
            true => Arrival::BehindOthers,
        }
    }

    /// Joins a line at the back or, for a waiter that was woken in vain, `at_front`.
    #[inline]
    pub fn enlist(
        &self,
        descriptor: &Registrations,
        direction: Direction,
        token: Token,
        at_front: bool,
    ) -> io::Result<WaiterKey> {
        let state = &mut *self.state.borrow_mut();
        let key = self.listen(state, descriptor, direction)?;
        state.waiters += 1;
        let (line, waiter) = (state.line(key), Waiter { token, woken_by: None });
        let place = if at_front || !line.has_queue() {
            line.last_call = LastCall::Nothing;
            line.queue().push_front(waiter)
        } else {
            line.queue().push(waiter)
        };
        Ok(WaiterKey { line: key, key: place })
    }

    /// Makes sure that something will wake the line: the poller, a spin or a retry.
    #[inline(always)]
    fn listen(
        &self,
        state: &mut State,
        descriptor: &Registrations,
        direction: Direction,
    ) -> io::Result<LineKey> {
        let key = self.key_of(state, descriptor).unwrap_or_else(|| self.add(state, descriptor));
        let (entry, line_key) =
            (&mut state.entries[key.index()], LineKey { descriptor: key, direction });
        // A queue or a watcher counts on being told again of whatever is left, so it needs level mode.
        if !entry.interest.has(direction) || entry.interest.is_edge() {
            if !self.spins {
                let is_resting =
                    entry.lines[direction as usize].has_queue() && state.retries.has(line_key);
                if !is_resting {
                    self.watch(entry, key, entry.interest.with(direction, true))?;
                }
            } else if !mem::replace(&mut entry.is_listed, true) {
                state.spinning.push(key);
            }
        }
        if descriptor.is_blind_spot() && !self.spins && !state.retries.has(line_key) {
            state.retries.set(line_key, Instant::now() + BLIND_RETRY);
        }
        Ok(line_key)
    }

    fn watch(&self, entry: &mut Entry, key: PollKey, interest: Interest) -> io::Result<()> {
        self.poller.watch(key, entry.id, interest).map(|()| entry.interest = interest)
    }

    /// Narrowing needs no memory, and a failure could only cause needless wake-ups.
    fn narrow(&self, entry: &mut Entry, key: PollKey, interest: Interest) {
        let _ = self.watch(entry, key, interest);
        entry.interest = interest;
    }

    #[cold]
    fn add(&self, state: &mut State, descriptor: &Registrations) -> PollKey {
        let key = descriptor.add(&self.poller);
        if state.entries.len() <= key.index() {
            state.entries.resize_with(key.index() + 1, Entry::default);
        }
        let entry = &mut state.entries[key.index()];
        (entry.id, entry.interest) = (descriptor.id(), Interest::default());
        entry.is_blind_spot = descriptor.is_blind_spot();
        key
    }

    #[inline]
    pub fn delist(&self, place: WaiterKey) -> Departure {
        let state = &mut *self.state.borrow_mut();
        state.waiters -= 1;
        let has_retries = !state.retries.is_empty();
        let line = state.line(place.line);
        let woken_by = line.queue().remove(place.key).woken_by;
        let was_being_served = line.last_call != LastCall::Nothing;
        if was_being_served {
            line.last_call = LastCall::Took;
        }
        let (others_wait, is_behind_ring) = (line.has_queue(), line.leader == Leader::OnRing);
        let was_resting = has_retries && state.retries.has(place.line);
        let may_have_missed_data = was_being_served || was_resting || is_behind_ring;
        Departure { woken_by, others_wait, may_have_missed_data }
    }

    #[cold]
    pub fn rest(&self, place: WaiterKey, pause: Duration) {
        self.rest_until(&mut self.state.borrow_mut(), place.line, Instant::now() + pause);
    }

    #[cold]
    fn rest_until(&self, state: &mut State, key: LineKey, time: Instant) {
        state.retries.set(key, time);
        let LineKey { descriptor, direction } = key;
        let entry = &mut state.entries[descriptor.index()];
        self.narrow(entry, descriptor, entry.interest.with(direction, false));
    }

    /// Wakes the first in each line whose retry is due by `now`. The line is watched again, and a blind spot
    /// gets its next retry, since that waiter may leave and others stay.
    #[cold]
    fn retry(&self, now: Option<Instant>, tasks: &Tasks) {
        let State { entries, retries, watchers, .. } = &mut *self.state.borrow_mut();
        for key in Vec::from_iter(iter::from_fn(|| retries.pop_due(now))) {
            let LineKey { descriptor, direction } = key;
            let had_watcher = watchers.make_due(key);
            let has_waiters =
                |it: &&mut Entry| had_watcher || it.lines[direction as usize].awaits_events();
            let Some(entry) = entries.get_mut(descriptor.index()).filter(has_waiters) else {
                continue;
            };
            if entry.is_blind_spot {
                retries.set(key, Instant::now() + BLIND_RETRY);
            }
            let watched = self.watch(entry, descriptor, entry.interest.with(direction, true));
            let line = &mut entry.lines[direction as usize];
            match watched {
                Ok(()) => line.wake_first(WokenBy::Poller, tasks),
                // Each waiter then meets the refusal itself.
                Err(_) => line.wake_all(tasks),
            }
        }
    }

    /// Call this before a virtual clock skips. Every other time, it wakes the lines that await a retry.
    pub fn retry_early(&self, tasks: &Tasks) {
        let has_retried = mem::take(&mut self.state.borrow_mut().has_retried_early);
        if !has_retried && tasks.ready() == 0 {
            self.retry(None, tasks);
            let state = &mut *self.state.borrow_mut();
            state.has_retried_early = tasks.ready() > 0 || state.watchers.has_due();
        }
    }

    /// `None` if no task of this scheduler has ever waited on the descriptor.
    pub fn line_of(&self, descriptor: &Registrations, direction: Direction) -> Option<LineKey> {
        Some(LineKey { descriptor: self.key_of(&self.state.borrow(), descriptor)?, direction })
    }

    /// The descriptor's key here, which it gets now if it has none.
    pub fn key_for(&self, descriptor: &Registrations) -> PollKey {
        let state = &mut *self.state.borrow_mut();
        self.key_of(state, descriptor).unwrap_or_else(|| self.add(state, descriptor))
    }

    /// False once the key has gone to another descriptor.
    pub fn knows(&self, key: PollKey, id: DescriptorId) -> bool {
        self.state.borrow().entries.get(key.index()).is_some_and(|entry| entry.id == id)
    }

    /// Whether a task or a future waits on that descriptor.
    pub fn has_waiter(&self, key: PollKey, id: DescriptorId, direction: Direction) -> bool {
        let line = LineKey { descriptor: key, direction };
        self.knows(key, id) && {
            let state = &mut *self.state.borrow_mut();
            !state.line(line).is_vacant() || state.watchers.get(line).is_some()
        }
    }

    /// Wakes the first in line, on behalf of a task whose call has done `last_call`.
    pub fn wake_next(&self, key: LineKey, last_call: LastCall, tasks: &Tasks) {
        let state = &mut *self.state.borrow_mut();
        state.line(key).last_call = last_call;
        state.line(key).wake_first(WokenBy::OtherTask, tasks);
    }

    pub fn wake_all(&self, key: LineKey, tasks: &Tasks) {
        self.state.borrow_mut().line(key).wake_all(tasks);
    }

    /// Wakes those who should try again, without waiting.
    #[inline]
    pub fn poll(&self, tasks: &Tasks) {
        if self.waiters() == 0 {
            return;
        }
        if self.spins {
            return self.wake_every_line(tasks);
        }
        self.wait_for_events(Some(Duration::ZERO), tasks);
        let has_found_any = self.poller.found(&self.state.borrow().events).next().is_some();
        self.state.borrow_mut().poller_waits += u64::from(has_found_any);
        self.retry_those_due(tasks);
    }

    #[inline(always)]
    fn retry_those_due(&self, tasks: &Tasks) {
        if !self.state.borrow().retries.is_empty() {
            self.retry(Some(Instant::now()), tasks);
        }
    }

    fn wake_every_line(&self, tasks: &Tasks) {
        let State { entries, spinning, watchers, .. } = &mut *self.state.borrow_mut();
        spinning.retain(|&key| {
            let Some(entry) = entries.get_mut(key.index()) else { return false };
            entry.is_listed = false;
            for (line, &direction) in entry.lines.iter_mut().zip(&DIRECTIONS) {
                // A select that is woken leaves the lines of its other arms, and would miss what they are
                // offered. So it is woken only for a descriptor that is really ready.
                let first = line.has_queue().then(|| line.queue().first()).flatten();
                let only_waits_here = first.map(|first| first.token.is_outside_select());
                if only_waits_here.is_some_and(|only| only || self.poller.is_ready(key, direction))
                {
                    line.wake_first(WokenBy::Spin, tasks);
                }
                // So is a future, which may be one of its arms.
                let line_key = LineKey { descriptor: key, direction };
                if watchers.get(line_key).is_some() && self.poller.is_ready(key, direction) {
                    watchers.make_due(line_key);
                }
                entry.is_listed |= line.has_queue() || watchers.get(line_key).is_some();
            }
            entry.is_listed
        });
    }

    /// Waits in the poller for at most `limit`, and wakes those who should try again.
    pub fn wait(&self, limit: Option<Duration>, tasks: &Tasks) {
        self.state.borrow_mut().poller_waits += 1;
        self.wait_for_events(self.until_next_retry(limit), tasks);
        self.retry_those_due(tasks);
    }

    /// As [`Descriptors::wait`], but the thread rests in `sleep`, which says whether the poller has events.
    #[inline]
    pub fn wait_in(
        &self,
        limit: Option<Duration>,
        tasks: &Tasks,
        sleep: impl FnOnce(Option<Duration>) -> bool,
    ) {
        self.state.borrow_mut().poller_waits += 1;
        if sleep(self.until_next_retry(limit)) {
            self.wait_for_events(Some(Duration::ZERO), tasks);
        }
        self.retry_those_due(tasks);
    }

    #[inline]
    fn until_next_retry(&self, limit: Option<Duration>) -> Option<Duration> {
        let retry = self.state.borrow().retries.next();
        limit.into_iter().chain(retry.map(|at| at.saturating_duration_since(Instant::now()))).min()
    }

    fn wait_for_events(&self, limit: Option<Duration>, tasks: &Tasks) {
        let State { entries, events, watchers, .. } = &mut *self.state.borrow_mut();
        for key in self.poller.watched_by_looking() {
            let Some(entry) = entries.get_mut(key.index()) else { continue };
            let is_watched =
                |direction| watchers.get(LineKey { descriptor: key, direction }).is_some();
            if !entry.lines.iter().any(Line::awaits_events)
                && !DIRECTIONS.into_iter().any(is_watched)
            {
                self.narrow(entry, key, Interest::default());
            }
        }
        self.poller.wait(events, limit).expect("the poller's own descriptors work");
        for Readiness { key, is_ready, is_only_data } in self.poller.found(events) {
            let Some(entry) = entries.get_mut(key.index()) else { continue };
            let mut wanted = entry.interest;
            for (line, &direction) in entry.lines.iter_mut().zip(&DIRECTIONS) {
                if !is_ready[direction as usize] {
                    continue;
                }
                let had_watcher = watchers.make_due(LineKey { descriptor: key, direction });
                if line.awaits_events() {
                    line.wake_first(WokenBy::Poller, tasks);
                } else if !had_watcher && wanted.has(direction) {
                    wanted = wanted.with(direction, false);
                }
            }
            entry.note_event(is_only_data);
            if wanted != entry.interest {
                self.narrow(entry, key, wanted);
            }
        }
    }

    /// Frees some of the capacity that has been unused since a peak.
    pub fn shrink_some(&self) -> Progress {
        const ENTRIES_PER_STEP: usize = 1024;
        let state = &mut *self.state.borrow_mut();
        let keys = self.poller.shrink();
        if state.entries.len() > keys {
            state.entries.truncate(keys.max(state.entries.len().saturating_sub(ENTRIES_PER_STEP)));
            state.spinning.retain(|key| key.index() < state.entries.len());
            state.events = Events::default();
            return Progress::More;
        }
        steps::shrink(&mut state.entries).then(|| state.watchers.shrink_some(keys))
    }
}
