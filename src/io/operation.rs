//! The retry loop for every call on a descriptor: try the call; on `WouldBlock`, wait in line for the
//! descriptor and try again.

use std::io::{self, ErrorKind};
use std::thread;
use std::time::{Duration, Instant};

use super::false_alarms::FalseAlarms;
use crate::scheduler::driver::{Arrival, Departure, LastCall, WaiterKey, WaitingLine, WokenBy};
use crate::scheduler::time::{self, ClockHold};
use crate::scheduler::wait::{self, Event, Reason, SYSTEM_CALL, Token};
use crate::sys::descriptor::{self, AsFd, Direction};
use crate::sys::explain;
use crate::sys::pollable::Pollable;

/// What sets one kind of descriptor apart.
pub(crate) struct Kind {
    /// What a reader and a writer wait for, in a dump.
    pub labels: [&'static str; 2],
    pub is_socket: bool,
    /// Whether a virtual clock stands still during a wait.
    pub holds_clock: bool,
}

/// What a call does, as far as the other tasks in line are concerned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    /// It uses up data or room, so it queues behind those who came before.
    Takes,
    /// As `Takes`, and it would most likely block, so it is tried only once the poller reports something.
    TakesAfterEvent,
    /// It takes nothing, but its task will probably go on to take what it saw.
    Peeks,
    /// It is the user's own, or it moves no byte. It may succeed or block whatever the descriptor's state,
    /// so it is always tried once.
    Unknown,
}

/// A system call on a `T` that fails with `WouldBlock` rather than wait.
pub(crate) trait Call<T> {
    type Output;

    fn make(&mut self, inner: &T) -> io::Result<Self::Output>;

    /// `None` if the call would block.
    #[inline(always)]
    fn try_on(&mut self, inner: &T) -> Option<io::Result<Self::Output>> {
        loop {
            match self.make(inner) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return None,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                result => return Some(result),
            }
        }
    }
}

impl<T, R, F: FnMut(&T) -> io::Result<R>> Call<T> for F {
    type Output = R;

    #[inline(always)]
    fn make(&mut self, inner: &T) -> io::Result<R> {
        self(inner)
    }
}

pub(crate) struct Operation<'a, T, F> {
    pollable: &'a Pollable<T>,
    kind: &'static Kind,
    direction: Direction,
    effect: Effect,
    call: F,
    state: State,
    hold: Option<ClockHold>,
    false_alarms: FalseAlarms,
}

enum State {
    /// It has no place in line.
    Arriving,
    InLine(WaiterKey),
    /// It was woken to try its call.
    Woken(Departure),
    /// Outside a task, it has waited at least once.
    BlockingThread,
    /// The poller would not take the descriptor.
    Refused(io::Error),
}

impl<'a, T: AsFd, R, F: Call<T, Output = R>> Operation<'a, T, F> {
    #[inline(always)]
    pub fn new(
        pollable: &'a Pollable<T>,
        kind: &'static Kind,
        direction: Direction,
        effect: Effect,
        call: F,
    ) -> Self {
        let (state, false_alarms) = (State::Arriving, FalseAlarms::default());
        Operation { pollable, kind, direction, effect, call, state, hold: None, false_alarms }
    }

    /// Goes on as the first in line, for a call that has led it.
    pub(super) fn stay_first(&mut self, by: WokenBy, others_wait: bool) {
        let woken_by = Some(by);
        self.state = State::Woken(Departure { woken_by, others_wait, may_have_missed_data: false });
    }

    #[inline(always)]
    fn line(&self) -> WaitingLine<'a> {
        WaitingLine { descriptor: self.pollable.registrations(), direction: self.direction }
    }

    /// Whether the call should count as blocked without being tried. If the task then parks, the poller
    /// reports whatever is there already.
    #[inline]
    fn should_queue(&self) -> bool {
        let should_queue = match self.effect {
            Effect::Unknown => false,
            Effect::TakesAfterEvent => self.line().arrive() != Arrival::First,
            Effect::Takes | Effect::Peeks => self.line().arrive() == Arrival::BehindOthers,
        };
        should_queue && wait::can_park()
    }

    /// After a woken task has tried its call, decides who else is woken.
    #[cold]
    fn wake_those_behind(&self, woken_by: Option<WokenBy>, has_succeeded: bool) {
        // The others' calls may succeed where this one did not: the descriptor may be ready in a way that
        // this call cannot use, or the user's call may have read something on their behalf.
        let others_may_succeed = || {
            let is_ready =
                || descriptor::require_ready(self.pollable.get().as_fd(), self.direction).is_ok();
            matches!(woken_by, Some(WokenBy::Poller | WokenBy::Spin))
                && (self.effect == Effect::Unknown || is_ready())
        };
        match self.effect {
            Effect::Peeks if has_succeeded => self.line().wake_next(LastCall::Peeked),
            _ if has_succeeded => self.line().wake_next(LastCall::Took),
            _ if others_may_succeed() => self.line().wake_all(),
            _ => {}
        }
    }

    fn rest_after_failed_try(&mut self) -> Option<Duration> {
        let fd = self.pollable.get().as_fd();
        self.false_alarms.after_failed_try(fd, self.direction, self.effect == Effect::Unknown)
    }

    /// For a wait whose deadline came while its line rested, or while those ahead were being served. Its
    /// data may have come in time, and must then beat the deadline.
    #[cold]
    fn last_try(&mut self) -> Option<io::Result<R>> {
        self.call.try_on(self.pollable.get())
    }
}

impl<T: AsFd, R, F: Call<T, Output = R>> Event for Operation<'_, T, F> {
    type Output = io::Result<R>;

    #[inline(always)]
    fn label(&self) -> &'static str {
        self.kind.labels[self.direction as usize]
    }

    #[inline(always)]
    fn cost(&self) -> u8 {
        SYSTEM_CALL
    }

    #[inline(always)]
    fn is_transfer(&self) -> bool {
        true
    }

    #[inline]
    fn attempt(&mut self) -> Option<io::Result<R>> {
        if matches!(self.state, State::Arriving) && self.should_queue() {
            return None;
        }
        let result = self.call.try_on(self.pollable.get());
        if let State::Woken(Departure { woken_by, others_wait: true, .. }) = self.state {
            self.wake_those_behind(woken_by, result.is_some());
        }
        result
    }

    #[inline]
    fn enlist(&mut self, token: Token) {
        if self.kind.holds_clock {
            self.hold = ClockHold::new();
        }
        // Those who are woken all at once keep their order by joining at the back, one after another.
        let woken_by = if let State::Woken(it) = self.state { it.woken_by } else { None };
        let was_first = woken_by.is_some_and(|by| by != WokenBy::Broadcast);
        self.state = match self.line().enlist(token, was_first) {
            Ok(place) => {
                if woken_by == Some(WokenBy::Poller)
                    && let Some(rest) = self.rest_after_failed_try()
                {
                    self.line().rest(place, rest);
                }
                State::InLine(place)
            }
            Err(error) => {
                wait::claim(token);
                State::Refused(error)
            }
        };
    }

    #[inline]
    fn delist(&mut self, reason: Reason) -> Option<io::Result<R>> {
        self.hold = None;
        match std::mem::replace(&mut self.state, State::Arriving) {
            State::InLine(place) => {
                let departure = self.line().delist(place);
                if departure.woken_by.is_some() {
                    self.false_alarms.before_try(self.pollable.get(), self.direction);
                    self.state = State::Woken(departure);
                } else if departure.may_have_missed_data && reason != Reason::OTHER_EVENT {
                    return self.last_try();
                }
                None
            }
            State::Refused(error) if reason == Reason::EVENT => {
                Some(Err(explain("the poller refused the descriptor", error)))
            }
            _ => None,
        }
    }

    fn block_thread(&mut self, until: Option<Instant>) -> Option<io::Result<R>> {
        let limit = until.map(|until| until.saturating_duration_since(time::now()));
        let has_waited = matches!(self.state, State::BlockingThread);
        self.state = State::BlockingThread;
        let error = match has_waited.then(|| self.rest_after_failed_try()).flatten() {
            Some(rest) => {
                thread::sleep(limit.map_or(rest, |limit| limit.min(rest)));
                None
            }
            None => descriptor::poll(self.pollable.get().as_fd(), self.direction, limit).err(),
        };
        self.false_alarms.before_try(self.pollable.get(), self.direction);
        error.map(Err)
    }
}
