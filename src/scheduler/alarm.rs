//! The event of a time having come.

use std::thread;
use std::time::{Duration, Instant};

use super::timers::{Action, TimerKey};
use super::token::{Reason, Token};
use super::wait::Event;
use super::{clock, current};

/// An alarm that has not parked yet is never ready, even at zero: the dispatcher fires it, after it has
/// looked at everything else. So a call that succeeds at once does not read the clock.
pub(crate) struct Alarm {
    when: When,
    /// Whether the wait has parked or blocked before.
    started: bool,
    key: Option<TimerKey>,
}

enum When {
    After(Duration),
    At(Instant),
}

impl Alarm {
    #[inline(always)]
    pub fn after(duration: Duration) -> Alarm {
        Alarm { when: When::After(duration), started: false, key: None }
    }

    pub fn at(deadline: Instant) -> Alarm {
        Alarm { when: When::At(deadline), started: false, key: None }
    }

    /// Starts the alarm if need be.
    #[inline]
    pub(super) fn deadline(&mut self) -> Instant {
        let deadline = match self.when {
            When::After(duration) => clock::later(clock::now(), duration),
            When::At(deadline) => deadline,
        };
        (self.when, self.started) = (When::At(deadline), true);
        deadline
    }
}

impl Event for Alarm {
    type Output = ();

    fn label(&self) -> &'static str {
        "a timer"
    }

    #[inline]
    fn attempt(&mut self) -> Option<()> {
        (self.started && clock::now() >= self.deadline()).then_some(())
    }

    #[inline]
    fn enlist(&mut self, token: Token) {
        let deadline = self.deadline();
        self.key = current::with_scheduler(|scheduler| {
            scheduler.timers.borrow_mut().set(deadline, Action::Wake(token))
        });
    }

    #[inline]
    fn delist(&mut self, reason: Reason) -> Option<()> {
        let key = self.key.take()?;
        current::with_scheduler(|scheduler| scheduler.timers.borrow_mut().remove(key));
        (reason == Reason::EVENT).then_some(())
    }

    fn block_thread(&mut self, _: Option<Instant>) -> Option<()> {
        thread::sleep(self.deadline().saturating_duration_since(clock::now()));
        Some(())
    }
}
