//! The event of a time having come.

use std::thread;
use std::time::{Duration, Instant};

use super::event::Event;
use crate::scheduler::base::{TimerKey, later};
use crate::scheduler::task::{Reason, Token};
use crate::scheduler::time::{Action, from_real_time, now, to_real_time, with_time};

/// An alarm parks its task once, even if its time has come, unless it is [`Alarm::ready_if_due`]. So a
/// sleep always lets other tasks run, and a call with a limit that succeeds at once never reads the clock.
pub struct Alarm {
    when: When,
    /// Whether an attempt compares the deadline with the clock.
    checks_clock: bool,
    key: Option<TimerKey>,
}

enum When {
    /// The duration is counted from the moment that the task first parks.
    After(Duration),
    At(Instant),
}

impl Alarm {
    #[inline]
    pub fn after(duration: Duration) -> Alarm {
        Alarm { when: When::After(duration), checks_clock: false, key: None }
    }

    #[inline]
    pub fn at(deadline: Instant) -> Alarm {
        Alarm { when: When::At(deadline), checks_clock: false, key: None }
    }

    /// Makes the first attempt succeed if the time has come. An arm of a select needs this, because beside
    /// an arm that is always ready the task never parks.
    #[inline]
    pub fn ready_if_due(self) -> Alarm {
        let may_be_due = !matches!(self.when, When::After(duration) if !duration.is_zero());
        Alarm { checks_clock: may_be_due, ..self }
    }

    /// Fixes the deadline, if that has not happened yet.
    #[inline]
    pub(in crate::scheduler) fn deadline(&mut self) -> Instant {
        let deadline = match self.when {
            When::After(duration) => later(now(), duration),
            When::At(deadline) => deadline,
        };
        self.when = When::At(deadline);
        self.checks_clock = true;
        deadline
    }

    /// Gives the deadline in real time, which a blocked thread goes by. A host's virtual clock stands still meanwhile.
    #[inline]
    pub(super) fn begin_blocking(&mut self) -> Instant {
        let deadline = to_real_time(self.deadline());
        self.when = When::At(deadline);
        deadline
    }

    /// Takes the time that is left back to the scheduler's clock.
    #[inline]
    pub(super) fn end_blocking(&mut self) {
        self.when = When::At(from_real_time(self.deadline()));
    }
}

impl Event for Alarm {
    type Output = ();

    fn label(&self) -> &'static str {
        "a timer"
    }

    #[inline]
    fn attempt(&mut self) -> Option<()> {
        (self.checks_clock && self.deadline() <= now()).then_some(())
    }

    #[inline]
    fn enlist(&mut self, token: Token) {
        let deadline = self.deadline();
        self.key = with_time(|time| time.timers.set(deadline, Action::Wake(token)));
    }

    #[inline]
    fn delist(&mut self, reason: Reason) -> Option<()> {
        let key = self.key.take()?;
        with_time(|time| time.timers.remove(key));
        (reason == Reason::EVENT).then_some(())
    }

    fn block_thread(&mut self, _: Option<Instant>) -> Option<()> {
        thread::sleep(self.deadline().saturating_duration_since(now()));
        Some(())
    }
}
