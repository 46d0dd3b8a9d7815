//! How a call becomes the [`Leader`] of a line, and stops being it.
//!
//! # Edge mode
//!
//! In edge mode an event comes only once, so a reader may park without a try only if the socket is known to be
//! drained. That is so if the last event told of data alone, woke the leader, and the leader's read was short.
//! Only a leader's read ever waits in that mode. Any other wait puts the descriptor in level mode, and the kernel
//! then reports whatever is there.

use std::mem;

use super::{Descriptors, Entry, LineKey, State};
use crate::scheduler::driver::line::Leader;
use crate::sys::descriptor::Direction;
use crate::sys::poller::{Interest, PollKey, Registrations};

/// What is known of a descriptor in edge mode.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Edge {
    /// Data may be left from the last event.
    #[default]
    Undrained,
    /// Any data is newer than the last event. This is set as the leader is woken, and taken back if its read
    /// is not short.
    Drained,
    /// An event has told of more than data, so even a try may miss some. The next wait needs level mode.
    Unreliable,
}

impl Entry {
    /// Call this once the event has woken whom it could.
    #[inline(always)]
    pub(super) fn note_event(&mut self, is_only_data: bool) {
        self.edge = match self.lines[Direction::Read as usize].leader {
            _ if !is_only_data || self.edge == Edge::Unreliable => Edge::Unreliable,
            Leader::Woken => Edge::Drained,
            _ => Edge::Undrained,
        };
    }
}

/// What a call that would like to lead a line finds.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum Vacancy {
    /// It cannot lead: the line has waiters, or the caller is no task, or the scheduler spins and has no ring.
    Taken,
    /// Leading would first take a key, or a system call.
    Unprepared,
    /// The poller may not report what is there already, so the call must be tried before it waits.
    Untried(LineKey),
    Prepared(LineKey),
}

impl Descriptors {
    #[inline(always)]
    pub fn vacancy(
        &self,
        descriptor: &Registrations,
        direction: Direction,
        is_on_ring: bool,
    ) -> Vacancy {
        let (state, likely) = (&mut *self.state.borrow_mut(), descriptor.likely_key());
        match state.entries.get(likely.index()) {
            Some(entry) if entry.id == descriptor.id() => {
                self.vacancy_at(entry, descriptor, likely, direction, is_on_ring)
            }
            _ => self.vacancy_by_search(state, descriptor, direction, is_on_ring),
        }
    }

    #[inline(never)]
    fn vacancy_by_search(
        &self,
        state: &State,
        descriptor: &Registrations,
        direction: Direction,
        is_on_ring: bool,
    ) -> Vacancy {
        match descriptor.key_in(&self.poller) {
            Some(key) => {
                self.vacancy_at(&state.entries[key.index()], descriptor, key, direction, is_on_ring)
            }
            None if self.spins && !is_on_ring => Vacancy::Taken,
            None => Vacancy::Unprepared,
        }
    }

    #[inline(always)]
    fn vacancy_at(
        &self,
        entry: &Entry,
        descriptor: &Registrations,
        key: PollKey,
        direction: Direction,
        is_on_ring: bool,
    ) -> Vacancy {
        let line = LineKey { descriptor: key, direction };
        let is_watched = entry.interest.has(direction);
        match entry.lines[direction as usize].is_vacant() {
            true if is_on_ring || is_watched && !entry.interest.is_edge() => {
                Vacancy::Prepared(line)
            }
            true if is_watched && descriptor.allows_edges() => match entry.edge {
                Edge::Drained => Vacancy::Prepared(line),
                Edge::Undrained => Vacancy::Untried(line),
                Edge::Unreliable => Vacancy::Unprepared,
            },
            true if !self.spins => Vacancy::Unprepared,
            _ => Vacancy::Taken,
        }
    }

    /// Makes a vacant line fit to be led. `None` if the poller refuses the descriptor.
    #[inline(never)]
    pub fn prepare(
        &self,
        descriptor: &Registrations,
        direction: Direction,
        is_on_ring: bool,
        is_read: bool,
    ) -> Option<LineKey> {
        let state = &mut *self.state.borrow_mut();
        let key = self.key_of(state, descriptor).unwrap_or_else(|| self.add(state, descriptor));
        let entry = &mut state.entries[key.index()];
        if !is_on_ring {
            let is_first_read = is_read && entry.interest == Interest::default();
            let interest = match is_first_read && descriptor.allows_edges() {
                true => Interest::EDGES,
                false => entry.interest.with(direction, true),
            };
            entry.edge = Edge::Undrained;
            self.watch(entry, key, interest).ok()?;
        }
        Some(LineKey { descriptor: key, direction })
    }

    /// The line must be vacant.
    #[inline(always)]
    pub(in crate::scheduler::driver) fn lead(&self, key: LineKey, leader: Leader) {
        let state = &mut *self.state.borrow_mut();
        state.waiters += usize::from(leader != Leader::OnRing);
        state.line(key).leader = leader;
    }

    /// Notes that a leader which was woken has not drained the socket after all.
    pub fn note_undrained(&self, key: LineKey) {
        let edge = &mut self.state.borrow_mut().entries[key.descriptor.index()].edge;
        if *edge == Edge::Drained {
            *edge = Edge::Undrained;
        }
    }

    /// Undoes [`Descriptors::lead`]. Returns whether others wait.
    #[inline(always)]
    pub fn stop_leading(&self, key: LineKey) -> bool {
        let state = &mut *self.state.borrow_mut();
        let line = state.line(key);
        let (leader, others_wait) = (mem::take(&mut line.leader), line.has_queue());
        state.waiters -= usize::from(leader != Leader::OnRing);
        others_wait
    }
}
