//! Which tasks wait on which descriptors.
//!
//! Each direction of a descriptor has a line of waiters. An event wakes only the first. If its call then
//! succeeds, it wakes the next, and so on until a call would block. So one connection costs a few turns
//! however many tasks wait for it, and the end of a stream still reaches them all. If that chain breaks,
//! the poller reports the descriptor again, to whoever is first by then.
//!
//! The poller watches a direction from the first time that a call would block, until an event finds
//! nobody in line. A connection that reads in a loop therefore registers once. Under
//! [`Idle::Spin`](crate::Idle::Spin) it watches nothing, and every poll counts as an event.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;
use std::{io, mem};

use crate::scheduler::task::tasks::Tasks;
use crate::scheduler::wait::queue::{Key, Queue};
use crate::scheduler::wait::token::Token;
use crate::steps::{self, Progress};
use crate::sys::descriptor::Direction;
use crate::sys::poller::{DescriptorId, Events, Interest, PollKey, Poller, Registrations};

const DIRECTIONS: [Direction; 2] = [Direction::Read, Direction::Write];

/// Who has woken a waiter to try its call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WokenBy {
    Poller,
    /// A task that thinks that the descriptor may be ready.
    OtherTask,
    /// A task that has woken the whole line.
    Broadcast,
}

/// What a task that has not waited yet finds at a descriptor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Arrival {
    /// Others were there first.
    BehindOthers,
    /// Nobody is ahead, and a wait would need no system call to begin.
    FirstAndWatched,
    First,
}

/// What the call of the last waiter to be woken has done.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum LastCall {
    /// It would have blocked, or it is yet to be made.
    #[default]
    Nothing,
    Took,
    /// It only peeked. The next call to arrive, most likely from the same task, may skip the line.
    Peeked,
}

/// Names one line. It is good for as long as its descriptor is borrowed, in the same run.
#[derive(Clone, Copy)]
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
    /// Whether the chain of wake-ups was on its way down the line.
    pub was_being_served: bool,
}

struct Waiter {
    token: Token,
    /// A waiter that has been woken stays in line until it runs, so that nobody overtakes it.
    woken_by: Option<WokenBy>,
}

#[derive(Default)]
struct Line {
    waiters: Queue<Waiter>,
    last_call: LastCall,
}

impl Line {
    /// Wakes the first waiter whose wait is still open, unless that has been done.
    #[inline(always)]
    fn wake_first(&mut self, by: WokenBy, tasks: &Tasks) {
        while let Some(waiter) = self.waiters.first().filter(|waiter| waiter.woken_by.is_none()) {
            if tasks.claim(waiter.token) {
                waiter.woken_by = Some(by);
                return;
            }
            self.waiters.serve();
        }
    }

    /// Whether the caller may skip the line, which only one caller may do after a peek.
    fn lets_one_pass(&mut self) -> bool {
        let lets_pass = self.last_call == LastCall::Peeked;
        if lets_pass {
            self.last_call = LastCall::Took;
        }
        lets_pass
    }
}

/// What is known of one descriptor. Waiters borrow their descriptor, so none is left when it closes and
/// its key is reused.
#[derive(Default)]
struct Entry {
    id: DescriptorId,
    interest: Interest,
    /// Whether the key is in `State::spinning`.
    is_listed: bool,
    /// By direction.
    lines: [Line; 2],
}

#[derive(Default)]
struct State {
    /// By key.
    entries: Vec<Entry>,
    /// Under `Idle::Spin`, the descriptors that may have waiters.
    spinning: Vec<PollKey>,
    events: Events,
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

    pub fn close(self) {
        self.poller.close();
    }

    #[inline]
    pub fn waiters(&self) -> usize {
        self.state.borrow().waiters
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
        match line.waiters.is_empty() {
            true if entry.interest.has(direction) => Arrival::FirstAndWatched,
            true => Arrival::First,
            false if line.lets_one_pass() => Arrival::First,
            false => Arrival::BehindOthers,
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
        let key = self.key_of(state, descriptor).unwrap_or_else(|| self.add(state, descriptor));
        let entry = &mut state.entries[key.index()];
        if !entry.interest.has(direction) {
            if !self.spins {
                let wider = entry.interest.with(direction, true);
                self.poller.watch(key, entry.id, wider)?;
                entry.interest = wider;
            } else if !mem::replace(&mut entry.is_listed, true) {
                state.spinning.push(key);
            }
        }
        state.waiters += 1;
        let (line, waiter) =
            (&mut entry.lines[direction as usize], Waiter { token, woken_by: None });
        let place = if at_front || line.waiters.is_empty() {
            line.last_call = LastCall::Nothing;
            line.waiters.push_front(waiter)
        } else {
            line.waiters.push(waiter)
        };
        Ok(WaiterKey { line: LineKey { descriptor: key, direction }, key: place })
    }

    #[cold]
    fn add(&self, state: &mut State, descriptor: &Registrations) -> PollKey {
        let key = descriptor.add(&self.poller);
        if state.entries.len() <= key.index() {
            state.entries.resize_with(key.index() + 1, Entry::default);
        }
        let entry = &mut state.entries[key.index()];
        (entry.id, entry.interest) = (descriptor.id(), Interest::default());
        key
    }

    #[inline]
    pub fn delist(&self, place: WaiterKey) -> Departure {
        let state = &mut *self.state.borrow_mut();
        state.waiters -= 1;
        let line = state.line(place.line);
        let woken_by = line.waiters.remove(place.key).woken_by;
        let was_being_served = line.last_call != LastCall::Nothing;
        if was_being_served {
            line.last_call = LastCall::Took;
        }
        Departure { woken_by, others_wait: !line.waiters.is_empty(), was_being_served }
    }

    /// Wakes the first in line, on behalf of a task whose call has done `last_call`.
    pub fn wake_next(
        &self,
        descriptor: &Registrations,
        direction: Direction,
        last_call: LastCall,
        tasks: &Tasks,
    ) {
        self.with_line(descriptor, direction, |line| {
            line.last_call = last_call;
            line.wake_first(WokenBy::OtherTask, tasks);
        });
    }

    pub fn wake_all(&self, descriptor: &Registrations, direction: Direction, tasks: &Tasks) {
        self.with_line(descriptor, direction, |line| {
            while let Some(waiter) = line.waiters.serve() {
                if tasks.claim(waiter.token) {
                    waiter.woken_by = Some(WokenBy::Broadcast);
                }
            }
        });
    }

    fn with_line(
        &self,
        descriptor: &Registrations,
        direction: Direction,
        change: impl FnOnce(&mut Line),
    ) {
        let state = &mut *self.state.borrow_mut();
        if let Some(descriptor) = self.key_of(state, descriptor) {
            change(state.line(LineKey { descriptor, direction }));
        }
    }

    /// Wakes those who should try again, without waiting.
    #[inline]
    pub fn poll(&self, tasks: &Tasks) {
        if self.waiters() == 0 {
            return;
        }
        if self.spins {
            self.wake_every_line(tasks);
        } else if self.poller.may_have_events() {
            self.wait(Some(Duration::ZERO), tasks);
        }
    }

    fn wake_every_line(&self, tasks: &Tasks) {
        let State { entries, spinning, .. } = &mut *self.state.borrow_mut();
        spinning.retain(|&key| {
            let Some(entry) = entries.get_mut(key.index()) else { return false };
            for (line, direction) in entry.lines.iter_mut().zip(DIRECTIONS) {
                // A select that is woken leaves the lines of its other arms, and would miss what they are
                // offered. So it is woken only for a descriptor that is really ready.
                let only_waits_here =
                    line.waiters.first().map(|first| first.token.is_outside_select());
                if only_waits_here.is_some_and(|only| only || self.poller.is_ready(key, direction))
                {
                    line.wake_first(WokenBy::Poller, tasks);
                }
            }
            entry.is_listed = entry.lines.iter().any(|line| !line.waiters.is_empty());
            entry.is_listed
        });
    }

    /// Waits in the poller for at most `limit`, and wakes those who should try again.
    pub fn wait(&self, limit: Option<Duration>, tasks: &Tasks) {
        let State { entries, events, poller_waits, .. } = &mut *self.state.borrow_mut();
        *poller_waits += 1;
        self.poller.wait(events, limit).expect("the poller's own descriptors work");
        for (key, ready) in events.iter() {
            let Some(entry) = entries.get_mut(key.index()) else { continue };
            let mut wanted = entry.interest;
            for (line, direction) in entry.lines.iter_mut().zip(DIRECTIONS) {
                match ready.has(direction) {
                    true if line.waiters.is_empty() => wanted = wanted.with(direction, false),
                    true => line.wake_first(WokenBy::Poller, tasks),
                    false => {}
                }
            }
            if wanted != entry.interest {
                // Narrowing needs no memory, and a failure could only cause needless wake-ups.
                let _ = self.poller.watch(key, entry.id, wanted);
                entry.interest = wanted;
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
        steps::shrink(&mut state.entries)
    }
}
