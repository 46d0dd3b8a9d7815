//! The driver: events that come from outside the thread, by a descriptor, the ring or mail.

pub(super) mod descriptors;
mod flight;
pub(super) mod inbox;
mod lead;
mod line;
mod retries;
pub(super) mod ring_calls;
mod watch;

use std::io;
use std::time::Duration;

use super::wait::token::Token;
use super::{Scheduler, current};
use crate::sys::descriptor::Direction;
use crate::sys::poller::Registrations;
use descriptors::LineKey;
pub(crate) use descriptors::{Arrival, Departure, Vacancy, WaiterKey};
pub(crate) use flight::{Landing, fly, has_batch};
pub(crate) use lead::{lead, note_undrained};
pub(crate) use line::{LastCall, WokenBy};
pub(crate) use watch::{Watch, WatchState};

/// The tasks of the current scheduler that wait on one direction of one descriptor.
#[derive(Clone, Copy)]
pub(crate) struct WaitingLine<'a> {
    pub descriptor: &'a Registrations,
    pub direction: Direction,
}

impl WaitingLine<'_> {
    /// What a newcomer finds. Outside a task there is no line.
    #[inline(always)]
    pub fn arrive(self) -> Arrival {
        current::with_task(
            #[inline(always)]
            |scheduler, _| scheduler.descriptors.arrive(self.descriptor, self.direction),
        )
        .unwrap_or(Arrival::First)
    }

    /// Whether the caller could lead the line, and whether it would do so on the ring. Both hold until the task
    /// pauses.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn vacancy(self) -> (Vacancy, bool) {
        current::with_task(
            #[inline(always)]
            |it, _| {
                let is_on_ring = it.ring.is_on(&it.tasks);
                (it.descriptors.vacancy(self.descriptor, self.direction, is_on_ring), is_on_ring)
            },
        )
        .unwrap_or((Vacancy::Taken, false))
    }

    /// The key by which to [`lead()`] or [`fly`]. `None` if the line cannot be led after all.
    #[inline(always)]
    pub fn prepare(self, vacancy: Vacancy, is_on_ring: bool, is_read: bool) -> Option<LineKey> {
        match vacancy {
            Vacancy::Taken => None,
            Vacancy::Unprepared => current::with_scheduler(|it| {
                it.descriptors.prepare(self.descriptor, self.direction, is_on_ring, is_read)
            })?,
            Vacancy::Untried(key) | Vacancy::Prepared(key) => Some(key),
        }
    }

    /// Joins the line. It fails if the poller refuses the descriptor.
    #[inline]
    pub fn enlist(self, token: Token, at_front: bool) -> io::Result<WaiterKey> {
        current::with_scheduler(|scheduler| {
            scheduler.descriptors.enlist(self.descriptor, self.direction, token, at_front)
        })
        .expect("only a task has a token")
    }

    #[inline]
    pub fn delist(self, place: WaiterKey) -> Departure {
        current::with_scheduler(|it| it.descriptors.delist(place)).expect("only a task has a place")
    }

    /// Ignores the poller for `pause`, and then wakes the first in line.
    pub fn rest(self, place: WaiterKey, pause: Duration) {
        current::with_scheduler(|it| it.descriptors.rest(place, pause));
    }

    /// Asks the next in line to try its call, after one that has done `last_call`.
    pub fn wake_next(self, last_call: LastCall) {
        self.if_known(|it, key| it.descriptors.wake_next(key, last_call, &it.tasks));
    }

    pub fn wake_all(self) {
        self.if_known(|it, key| it.descriptors.wake_all(key, &it.tasks));
    }

    fn if_known(self, work: impl FnOnce(&Scheduler, LineKey)) {
        current::with_scheduler(|it| {
            it.descriptors.line_of(self.descriptor, self.direction).map(|key| work(it, key))
        });
    }
}
