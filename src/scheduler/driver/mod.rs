//! The driver: events that come from outside the thread, by a descriptor or by mail.

pub(super) mod descriptors;
pub(super) mod inbox;

use std::io;

use super::current;
use super::wait::token::Token;
use crate::sys::descriptor::Direction;
use crate::sys::poller::Registrations;
pub(crate) use descriptors::{Departure, News, Place, Standing};

/// The tasks of the current scheduler that wait on one direction of one descriptor.
#[derive(Clone, Copy)]
pub(crate) struct WaitingLine<'a> {
    pub descriptor: &'a Registrations,
    pub direction: Direction,
}

impl WaitingLine<'_> {
    /// What a newcomer finds. Outside a task there is no line.
    #[inline(always)]
    pub fn standing(self) -> Standing {
        current::with_task(
            #[inline(always)]
            |scheduler, _| scheduler.descriptors.standing(self.descriptor, self.direction),
        )
        .unwrap_or(Standing::First)
    }

    /// Joins the line. It fails if the poller refuses the descriptor.
    #[inline]
    pub fn enlist(self, token: Token, at_front: bool) -> io::Result<Place> {
        current::with_scheduler(|scheduler| {
            scheduler.descriptors.enlist(self.descriptor, self.direction, token, at_front)
        })
        .expect("only a task has a token")
    }

    #[inline]
    pub fn delist(self, place: Place) -> Departure {
        current::with_scheduler(|it| it.descriptors.delist(place)).expect("only a task has a place")
    }

    /// Asks the next in line to try its call.
    pub fn wake_next(self) {
        self.tell(News::PassedOn, false);
    }

    /// As [`WaitingLine::wake_next`], for a caller that has had its turn and has only looked. It may
    /// still make one call ahead of the line, to take what it saw.
    pub fn wake_next_but_keep_turn(self) {
        self.tell(News::PassedOn, true);
    }

    pub fn wake_all(self) {
        self.tell(News::ForAll, false);
    }

    fn tell(self, news: News, lets_one_pass: bool) {
        current::with_scheduler(|scheduler| {
            let WaitingLine { descriptor, direction } = self;
            scheduler.descriptors.tell(
                descriptor,
                direction,
                news,
                lets_one_pass,
                &scheduler.tasks,
            );
        });
    }
}
