//! The driver: events that come from outside the thread, by a descriptor, the ring or mail.

pub(super) mod descriptors;
mod flight;
pub(super) mod inbox;
mod line;
mod retries;
pub(super) mod ring_calls;

use std::io;
use std::time::Duration;

use super::current;
use super::wait::token::Token;
use crate::sys::descriptor::Direction;
use crate::sys::poller::Registrations;
pub(crate) use descriptors::{Arrival, Departure, WaiterKey};
pub(crate) use flight::{Flight, Landing, has_batch, has_ring};
pub(crate) use line::{LastCall, WokenBy};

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

    /// Unlike [`WaitingLine::arrive`], this changes nothing.
    #[inline]
    pub fn is_empty(self) -> bool {
        current::with_scheduler(|it| it.descriptors.is_empty(self.descriptor, self.direction))
            != Some(false)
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
        current::with_scheduler(|it| {
            it.descriptors.wake_next(self.descriptor, self.direction, last_call, &it.tasks)
        });
    }

    pub fn wake_all(self) {
        current::with_scheduler(|it| {
            it.descriptors.wake_all(self.descriptor, self.direction, &it.tasks)
        });
    }
}
