//! Telling a host that a step has work: through the poller's descriptor, or through a waker.
//!
//! Between steps the scheduler is idle in its poller, as that of a plain run would be, but it is someone else who waits. So all
//! that can bring work must show there. Descriptors do so by themselves. Mail and the host's own calls notify the
//! poller, and so does the next time that matters.

use std::cell::Cell;
use std::io;
use std::sync::Arc;
use std::task::Waker;
use std::time::Instant;

use super::parts::Scheduler;
use super::step::has_work;
use super::task::IdleIn;
use super::waker_thread::WakerThread;
use crate::panics::ignore_panic;
use crate::sys::explain;
use crate::sys::poller::{LONGEST_WAIT, Poller};

pub(super) struct Listeners {
    pub poller: Arc<Poller>,
    /// Whether the host has asked for the poller's descriptor.
    pub has_descriptor: Cell<bool>,
    thread: Option<WakerThread>,
    /// When the poller is set to notify itself.
    alarm: Cell<Option<Instant>>,
}

impl Listeners {
    pub fn new(poller: Arc<Poller>) -> io::Result<Listeners> {
        poller.notify_after(None).map_err(|error| explain("no timer can be had", error))?;
        Ok(Listeners {
            poller,
            has_descriptor: Cell::new(false),
            thread: None,
            alarm: Cell::new(None),
        })
    }

    pub fn is_any(&self) -> bool {
        self.has_descriptor.get() || self.thread.is_some()
    }

    /// False if it is the waker that was set already.
    pub fn set_waker(&mut self, scheduler: &Scheduler, waker: &Waker) -> io::Result<bool> {
        if let Some(thread) = &mut self.thread {
            return Ok(thread.set_waker(waker));
        }
        self.thread = Some(WakerThread::start(&self.poller, &scheduler.tasks.inbox, waker)?);
        Ok(true)
    }

    /// Call this before the dispatcher uses the poller.
    pub fn end_idle(&self, scheduler: &Scheduler) {
        if let Some(thread) = &self.thread {
            thread.make_way(&self.poller);
            if let Some(waker) = scheduler.tasks.host.waker.take() {
                ignore_panic(|| drop(waker));
            }
        }
        scheduler.tasks.inbox.end_idle();
    }

    /// Tells the listeners at once if there is work, and else when there is. The dispatcher itself has some by `until`, in real time.
    pub fn begin_idle(&self, scheduler: &Scheduler, until: Option<Instant>) {
        let Scheduler { tasks, time, driver, intake, .. } = scheduler;
        tasks.keep_host_told();
        if has_work(scheduler)
            || !intake.begin_idle(tasks)
            || !tasks.inbox.begin_idle(IdleIn::Poller)
        {
            return self.tell_now();
        }
        let now = Instant::now();
        let timer = time.timers.next_wake_up(now).filter(|_| !time.clock.is_virtual());
        let until = [until, timer, driver.next_retry()].into_iter().flatten().min();
        self.set_alarm(until, now);
        if let Some(thread) = &self.thread {
            driver.spare_needless_looks();
            thread.wait_until(until);
            tasks.host.waker.set((!self.has_descriptor.get()).then(|| thread.waker()));
        }
    }

    pub fn tell_now(&self) {
        if self.has_descriptor.get() {
            self.poller.notify();
        }
        if let Some(thread) = &self.thread {
            thread.wake_now();
        }
    }

    /// It makes no system call if the alarm is set for that time already, and has not rung.
    fn set_alarm(&self, at: Option<Instant>, now: Instant) {
        let is_far = |at: Instant| at - now > LONGEST_WAIT / 2;
        let is_set = match (self.alarm.get(), at) {
            (Some(set), Some(at)) => set > now && (set == at || is_far(set) && set < at),
            (set, at) => set == at,
        };
        if !is_set {
            let at = at.map(|at| at.min(now + LONGEST_WAIT));
            self.alarm.set(at);
            self.poller.notify_after(at.map(|at| at - now)).expect("the poller's own timer works");
        }
    }

    /// When this returns, no other thread waits in the poller.
    pub fn stop(self) {
        if let Some(thread) = self.thread {
            thread.stop(&self.poller);
        }
    }
}
