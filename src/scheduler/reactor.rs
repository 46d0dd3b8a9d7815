//! Which tasks wait on which descriptors.
//!
//! An interest is registered the first time a call would block, and stays until an event finds
//! nobody waiting for it. A connection that reads in a loop therefore registers once. Under
//! [`Idle::Spin`] nothing is registered at all.

use std::io;
use std::os::fd::RawFd;
use std::sync::Arc;
use std::time::Duration;

use super::Idle;
use super::queue::{Key, Queue};
use super::token::Token;
use crate::sys::descriptor::{self, Direction};
use crate::sys::poller::{Events, Interest, Pollable, PollableId, Poller};

const DIRECTIONS: [Direction; 2] = [Direction::Read, Direction::Write];

/// What is known of one descriptor number. Waiters borrow their descriptor, so none is left when
/// the number is reused.
#[derive(Default)]
struct Entry {
    /// The descriptor that `interest` speaks of.
    id: PollableId,
    interest: Interest,
    waiters: [Queue<Token>; 2],
}

impl Entry {
    /// Wakes all, as an end of stream concerns them all. Returns whether there were any.
    fn wake(&mut self, direction: Direction, claim: &impl Fn(Token) -> bool) -> bool {
        let waiters = &mut self.waiters[direction as usize];
        let any = !waiters.is_empty();
        while let Some(&mut token) = waiters.serve() {
            claim(token);
        }
        any
    }
}

pub(crate) struct Reactor {
    poller: Arc<Poller>,
    events: Events,
    /// By descriptor number.
    entries: Vec<Entry>,
    idle: Idle,
    /// Tokens that are enlisted.
    pub waiters: usize,
    /// Calls of `Poller::wait`.
    pub waits: u64,
}

impl Reactor {
    pub(super) fn new(poller: Arc<Poller>, idle: Idle) -> Reactor {
        Reactor {
            poller,
            events: Events::default(),
            entries: Vec::new(),
            idle,
            waiters: 0,
            waits: 0,
        }
    }

    pub(super) fn close(self) {
        self.poller.close();
    }

    pub(super) fn has_waiters(&self) -> bool {
        self.waiters > 0
    }

    /// Whether a wait on `source` would need no system call.
    #[inline]
    pub fn is_watching<T>(&self, source: &Pollable<T>, direction: Direction) -> bool {
        let (fd, id) = source.key();
        let entry = self.entries.get(fd as usize);
        entry.is_some_and(|entry| entry.id == id && entry.interest.has(direction))
    }

    pub fn enlist<T>(
        &mut self,
        source: &Pollable<T>,
        direction: Direction,
        token: Token,
    ) -> io::Result<Key> {
        let (fd, id) = source.key();
        if self.entries.len() <= fd as usize {
            self.entries.resize_with(fd as usize + 1, Entry::default);
        }
        let entry = &mut self.entries[fd as usize];
        if entry.id != id {
            (entry.id, entry.interest) = (id, Interest::default());
        }
        if self.idle == Idle::Poll && !entry.interest.has(direction) {
            let wider = entry.interest.with(direction, true);
            self.poller.watch(source, wider)?;
            entry.interest = wider;
        }
        self.waiters += 1;
        Ok(entry.waiters[direction as usize].push(token))
    }

    pub fn delist(&mut self, fd: RawFd, direction: Direction, key: Key) {
        self.waiters -= 1;
        self.entries[fd as usize].waiters[direction as usize].remove(key);
    }

    /// Wakes those who should try again, without waiting.
    pub(super) fn look(&mut self, claim: impl Fn(Token) -> bool) {
        match self.idle {
            _ if !self.has_waiters() => {}
            Idle::Poll if self.poller.may_have_events() => self.wait(Some(Duration::ZERO), claim),
            Idle::Poll => {}
            Idle::Spin => {
                for (fd, entry) in (0..).zip(&mut self.entries) {
                    for direction in DIRECTIONS {
                        // A select that is woken in vain would miss what its other arms are offered.
                        if entry.waiters[direction as usize].iter().all(|token| token.is_sole())
                            || descriptor::is_ready(fd, direction)
                        {
                            entry.wake(direction, &claim);
                        }
                    }
                }
            }
        }
    }

    pub(super) fn wait(&mut self, limit: Option<Duration>, claim: impl Fn(Token) -> bool) {
        self.waits += 1;
        self.poller.wait(&mut self.events, limit).expect("the poller's own descriptors work");
        for (fd, ready) in self.events.iter() {
            let entry = &mut self.entries[fd as usize];
            let mut wanted = entry.interest;
            for direction in DIRECTIONS {
                if ready.has(direction) && !entry.wake(direction, &claim) {
                    wanted = wanted.with(direction, false);
                }
            }
            if wanted != entry.interest {
                self.poller.narrow(fd, entry.id, wanted);
                entry.interest = wanted;
            }
        }
    }
}
