//! How every blocking call on a descriptor is retried: try the call, and if it would block, wait in the descriptor's line and
//! try again. Futures have their own way, in `polled.rs`.
//!
//! An [`Operation`] is an [`Event`], so the loop in `scheduler/wait/park.rs` drives it. That calls `attempt`. If that fails, it
//! calls `enlist`, parks the task until it is woken, calls `delist`, and starts over. The line is in
//! `scheduler/driver/descriptors.rs`, which also does the waking.
//!
//! The way to the system call is inlined, because a return is mispredicted after one. That is for the benchmark row `serve-1500`.

use std::io::{self, ErrorKind};
use std::thread;
use std::time::{Duration, Instant};

use super::source::Source;
use super::spurious::SpuriousWakeUps;
use crate::scheduler::{
    self, Act, Arrival, ClockHold, Departure, Event, LastCall, Reason, SYSTEM_CALL, Token,
    WaiterKey, WaitingLine, WokenBy, checkpoint, wait_within,
};
use crate::sys::descriptor::{self, Direction};
use crate::sys::explain;
use crate::sys::pollable::KeepsDescriptor;

/// What a call does, as far as the other tasks in line are concerned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    /// It uses up data or room, so it queues behind those who came before.
    Takes,
    /// As `Takes`, but it would most likely block. So if the poller watches the descriptor already, it waits for an event
    /// before its first try.
    TakesAfterEvent,
    /// It takes nothing, but its task will probably go on to take what it saw.
    Peeks,
    /// It is the user's own, or it moves no byte. It may succeed or block whatever the descriptor's state,
    /// so it is always tried once.
    Unknown,
}

impl<T: KeepsDescriptor> Source<T> {
    /// Makes `call`, which fails with `WouldBlock` rather than wait, behave as it would on a blocking descriptor.
    #[inline(always)]
    #[track_caller]
    pub fn perform<R>(
        &self,
        direction: Direction,
        effect: Effect,
        mut call: impl FnMut(&T) -> io::Result<R>,
    ) -> io::Result<R> {
        if self.is_nonblocking() {
            checkpoint(SYSTEM_CALL)?;
            self.note(Act::Used);
            return call(self.get());
        }
        wait_within(&mut self.operation(direction, effect, call), self.timeout(direction))?
    }

    /// The event of `call` giving anything but `WouldBlock`.
    #[inline]
    pub fn operation<R, F>(
        &self,
        direction: Direction,
        effect: Effect,
        call: F,
    ) -> Operation<'_, T, F>
    where
        F: FnMut(&T) -> io::Result<R>,
    {
        self.note(Act::Used);
        Operation {
            source: self,
            direction,
            effect,
            call,
            label: self.kind().labels[direction as usize],
            state: State::Arriving,
            clock_hold: None,
            spurious: SpuriousWakeUps::default(),
        }
    }
}

/// Makes `call`, and again if a signal has interrupted it. `None` if it would block.
#[inline(always)]
pub(super) fn try_call<R>(mut call: impl FnMut() -> io::Result<R>) -> Option<io::Result<R>> {
    loop {
        match call() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return None,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            result => return Some(result),
        }
    }
}

pub(crate) struct Operation<'a, T, F> {
    source: &'a Source<T>,
    direction: Direction,
    effect: Effect,
    call: F,
    /// What a dump says that the task waits for.
    label: &'static str,
    state: State,
    /// Keeps a virtual clock still during the wait, for the kinds of descriptor that ask for that.
    clock_hold: Option<ClockHold>,
    /// Counts the wake-ups that have brought nothing, so that the wait can back off and never spins.
    spurious: SpuriousWakeUps,
}

enum State {
    /// It has no place in line.
    Arriving,
    InLine(WaiterKey),
    /// It has been woken to try its call.
    Woken(Departure),
    /// Outside a task, it has blocked the thread at least once.
    BlockingThread,
    /// The poller would not take the descriptor.
    Refused(io::Error),
}

impl<T: KeepsDescriptor, R, F: FnMut(&T) -> io::Result<R>> Event for Operation<'_, T, F> {
    type Output = io::Result<R>;

    #[inline]
    fn label(&self) -> &'static str {
        self.label
    }

    #[inline]
    fn cost(&self) -> u8 {
        SYSTEM_CALL
    }

    #[inline]
    fn is_transfer(&self) -> bool {
        true
    }

    #[inline(always)]
    fn attempt(&mut self) -> Option<io::Result<R>> {
        if matches!(self.state, State::Arriving) && self.should_queue() {
            return None;
        }
        let result = self.try_once();
        if let State::Woken(Departure { woken_by, others_wait: true, .. }) = self.state {
            self.wake_those_behind(woken_by, result.is_some());
        }
        result
    }

    #[inline]
    fn enlist(&mut self, token: Token) {
        if self.source.kind().holds_clock {
            self.clock_hold = ClockHold::new();
        }
        let woken_by = if let State::Woken(it) = self.state { it.woken_by } else { None };
        // One that was woken in vain gets its place at the front back. Those who were woken all at once keep their order by
        // joining at the back, one after another.
        let was_first = woken_by.is_some_and(|by| by != WokenBy::Broadcast);
        self.state = match self.line().enlist(token, was_first) {
            Ok(place) => {
                if woken_by == Some(WokenBy::Poller)
                    && let Some(pause) = self.pause_after_failed_try()
                {
                    place.back_off(pause);
                }
                State::InLine(place)
            }
            Err(error) => {
                scheduler::claim(token);
                State::Refused(error)
            }
        };
    }

    #[inline]
    fn delist(&mut self, reason: Reason) -> Option<io::Result<R>> {
        self.clock_hold = None;
        match std::mem::replace(&mut self.state, State::Arriving) {
            State::InLine(place) => {
                let departure = self.line().delist(place);
                if departure.woken_by.is_some() {
                    self.spurious.before_try(self.source.get(), self.direction);
                    self.state = State::Woken(departure);
                } else if departure.may_have_missed_data && reason != Reason::OTHER_EVENT {
                    // The wait has timed out or been cancelled. Data that came in time must still beat the deadline.
                    return self.try_once();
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
        let limit = until.map(|until| until.saturating_duration_since(Instant::now()));
        let has_waited = matches!(self.state, State::BlockingThread);
        self.state = State::BlockingThread;
        let error = match has_waited.then(|| self.pause_after_failed_try()).flatten() {
            Some(pause) => {
                thread::sleep(limit.map_or(pause, |limit| limit.min(pause)));
                None
            }
            None => descriptor::poll(self.source.as_fd(), self.direction, limit).err(),
        };
        self.spurious.before_try(self.source.get(), self.direction);
        error.map(Err)
    }
}

impl<'a, T: KeepsDescriptor, R, F: FnMut(&T) -> io::Result<R>> Operation<'a, T, F> {
    /// Has dumps say that the task waits for `label`.
    pub fn labelled(self, label: &'static str) -> Self {
        Operation { label, ..self }
    }

    /// For a call that was first in line on the ring: it keeps that place, and wakes the next when it is done.
    pub(super) fn stay_first(&mut self) {
        let woken_by = Some(WokenBy::OtherTask);
        self.state =
            State::Woken(Departure { woken_by, others_wait: true, may_have_missed_data: false });
    }

    /// The line of waiters for this descriptor and direction.
    #[inline]
    fn line(&self) -> WaitingLine<'a> {
        self.source.line(self.direction)
    }

    #[inline(always)]
    fn try_once(&mut self) -> Option<io::Result<R>> {
        try_call(
            #[inline(always)]
            || (self.call)(self.source.get()),
        )
    }

    /// Whether a new call should join the line without a try. The poller will report whatever is there already.
    #[inline]
    fn should_queue(&self) -> bool {
        let should_queue = match self.effect {
            Effect::Unknown => false,
            Effect::TakesAfterEvent => self.line().arrive() != Arrival::First,
            Effect::Takes | Effect::Peeks => self.line().arrive() == Arrival::BehindOthers,
        };
        should_queue && scheduler::can_park()
    }

    /// After a woken task has tried its call, decides who else is woken.
    #[cold]
    fn wake_those_behind(&self, woken_by: Option<WokenBy>, has_succeeded: bool) {
        // The others' calls may succeed where this one did not: the descriptor may be ready in a way that
        // this call cannot use, or the user's call may have read something on their behalf.
        let others_may_succeed = || {
            let is_ready =
                || descriptor::require_ready(self.source.as_fd(), self.direction).is_ok();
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

    fn pause_after_failed_try(&mut self) -> Option<Duration> {
        let is_users_call = self.effect == Effect::Unknown;
        self.spurious.after_failed_try(self.source.as_fd(), self.direction, is_users_call)
    }
}
