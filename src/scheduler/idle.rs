//! Between rounds: looking at the outside world, and resting until it has something to say.
//!
//! Descriptors and the inbox always come before timers, so what arrived in time beats its deadline.

use std::time::{Duration, Instant};

use super::reactor::Reactor;
use super::report::report;
use super::timers::Action;
use super::token::Token;
use super::{Idle, Scheduler};

impl Scheduler {
    /// Wakes the tasks whose event has come, without waiting.
    pub(super) fn look(&self) {
        let now = self.now_if_timers();
        self.serve_descriptors(|reactor, claim| reactor.look(claim));
        self.serve_inbox_and_timers(now);
        self.do_chores();
    }

    /// Every task is blocked: waits until one might not be.
    pub(super) fn rest(&self) {
        let timer = self.timers.borrow_mut().next();
        if timer.is_none() && !self.reactor.borrow().has_waiters() && self.remote_waits.get() == 0 {
            return self.break_deadlock();
        }
        match timer {
            _ if self.idle == Idle::Spin => self.look(),
            Some(timer) if self.clock.is_virtual() => self.skip_to(timer),
            _ => {
                let batch = self.timers.borrow_mut().next_batch();
                self.sleep_until(batch);
            }
        }
    }

    /// Makes one `polling` wait. `until` is in real time.
    fn sleep_until(&self, until: Option<Instant>) {
        let until = until.into_iter().chain(self.plan_chores()).min();
        let limit = until.map(|until| until.saturating_duration_since(Instant::now()));
        report!(Trace, "all {} tasks are blocked; waiting up to {limit:?}", self.tasks.alive());
        // A `log` back end may have woken a task.
        if limit == Some(Duration::ZERO) || self.run_list.len() > 0 || !self.inbox.fall_asleep() {
            return self.look();
        }
        self.serve_descriptors(|reactor, claim| reactor.wait(limit, claim));
        self.inbox.wake_up();
        self.serve_inbox_and_timers(self.now_if_timers());
        self.do_chores();
    }

    /// Moves the virtual clock to `timer`, unless something real comes first or holds it.
    fn skip_to(&self, timer: Instant) {
        self.look();
        self.report_cycles_if_suspected();
        if self.run_list.len() > 0 {
            return;
        }
        match self.clock.held_until() {
            Some(until) => self.sleep_until(Some(until)),
            None => {
                self.clock.skip_to(timer);
                self.serve_inbox_and_timers(Some(timer));
            }
        }
    }

    fn serve_descriptors(&self, serve: impl FnOnce(&mut Reactor, &dyn Fn(Token) -> bool)) {
        let before = self.run_list.len();
        serve(&mut self.reactor.borrow_mut(), &|token| self.claim(token));
        if self.run_list.len() > before {
            self.pacer.owe(self.run_list.len());
        }
    }

    fn now_if_timers(&self) -> Option<Instant> {
        (self.timers.borrow().len() > 0).then(|| self.clock.now())
    }

    fn serve_inbox_and_timers(&self, now: Option<Instant>) {
        self.inbox.drain(|token| self.claim(token));
        if let Some(now) = now {
            self.fire_timers(now);
        }
    }

    pub(super) fn fire_timers(&self, now: Instant) {
        while let Some(action) = { self.timers.borrow_mut().pop_due(now) } {
            match action {
                Action::Wake(token) => drop(self.claim(token)),
                Action::Cancel(node) => {
                    node.timer.set(None);
                    self.apply(node.cancel());
                }
            }
        }
    }
}
