//! The event of a future's waker being used, and what a dump says of that wait.

use std::borrow::Borrow;
use std::cell::Cell;
use std::pin::Pin;
use std::task::Poll;
use std::time::Instant;

use super::event::Event;
use super::sleeper::Sleeper;
use super::waker::OwnWaker;
use crate::scheduler::task::{Reason, Slot, Token, claim, with_task};

/// What a poll was seen to wait for. Only this crate's own futures say.
#[derive(Clone, Copy)]
struct Awaited {
    /// The label of the first future that was pending.
    label: &'static str,
    /// A task whose end was the only thing seen.
    joins: Option<Slot>,
}

thread_local! {
    /// What the latest poll has said. It names the task, because a poll may park and let others be made.
    static LATEST_POLL: Cell<Option<(Slot, Awaited)>> = const { Cell::new(None) };
}

#[inline]
fn take_latest_poll(task: Slot) -> Option<Awaited> {
    LATEST_POLL.take().filter(|(by, _)| *by == task).map(|(_, awaited)| awaited)
}

/// Notes that a future which the running task polls is pending. `joins` is the task that it waits for, if any.
#[inline]
pub fn note_pending(label: &'static str, joins: Option<Slot>) {
    note_pending_in_task(label, joins);
}

/// `None` outside a task.
#[inline]
pub(super) fn note_pending_in_task(label: &'static str, joins: Option<Slot>) -> Option<()> {
    with_task(|_, task| {
        let awaited = match take_latest_poll(task.slot()) {
            Some(first) => Awaited { joins: joins.filter(|_| joins == first.joins), ..first },
            None => Awaited { label, joins },
        };
        LATEST_POLL.set(Some((task.slot(), awaited)));
    })
}

/// Polls `future`, and has dumps say that it waits for `label` unless one of this crate's futures says more.
pub async fn labelled<F: Future>(label: &'static str, future: F) -> F::Output {
    let mut future = std::pin::pin!(future);
    std::future::poll_fn(|context| {
        let polled = future.as_mut().poll(context);
        if polled.is_pending() {
            note_pending(label, None);
        }
        polled
    })
    .await
}

const UNKNOWN: Awaited = Awaited { label: "a future", joins: None };

/// `W` is an [`OwnWaker`], or a reference to one.
pub struct Woken<W = OwnWaker> {
    waker: W,
    awaited: Awaited,
}

impl<W: Borrow<OwnWaker>> Woken<W> {
    #[inline]
    pub fn new(waker: W) -> Woken<W> {
        Woken { waker, awaited: UNKNOWN }
    }

    #[inline]
    fn waker(&self) -> &OwnWaker {
        self.waker.borrow()
    }

    /// See [`OwnWaker::is_callers`]. Only then may the caller wait for this.
    #[inline]
    pub fn is_callers(&self) -> bool {
        self.waker().is_callers()
    }

    /// Whether the next attempt will succeed.
    #[inline]
    pub fn has_happened(&self) -> bool {
        self.waker().flag().is_set()
    }

    /// Polls `future`, which is user code. If it is pending, wait for this event before the next poll.
    #[inline]
    pub fn poll<F: Future>(&mut self, future: Pin<&mut F>) -> Option<F::Output> {
        let polled = self.waker().poll(future);
        let said = with_task(|_, task| take_latest_poll(task.slot()));
        self.awaited = said.flatten().unwrap_or(UNKNOWN);
        if let Poll::Ready(output) = polled { Some(output) } else { None }
    }
}

impl<W: Borrow<OwnWaker>> Event for Woken<W> {
    type Output = ();

    #[inline]
    fn label(&self) -> &'static str {
        self.awaited.label
    }

    #[inline]
    fn attempt(&mut self) -> Option<()> {
        self.waker().flag().take().then_some(())
    }

    #[inline]
    fn enlist(&mut self, token: Token) {
        let has_clones = self.waker().has_clones();
        if !self.waker().flag().begin_wait(token.number()) {
            claim(token.because(Reason::OTHER_EVENT));
        } else if has_clones {
            self.waker().count_wait(true);
        } else if self.awaited.joins.is_some() && token.is_outside_select() {
            with_task(|tasks, task| {
                task.wait.set_joins(self.awaited.joins);
                tasks.note_blocked();
            });
        }
    }

    #[inline]
    fn delist(&mut self, _: Reason) -> Option<()> {
        self.waker().flag().end_wait();
        self.waker().count_wait(false);
        with_task(|_, task| task.wait.set_joins(None));
        None
    }

    fn block_thread(&mut self, until: Option<Instant>) -> Option<()> {
        // A thread's waits have no numbers, so any will do.
        if self.waker().flag().begin_wait(1) {
            Sleeper::block_thread(until);
            self.waker().flag().end_wait();
        }
        None
    }
}
