//! Waiting for something that has no event, by trying again at growing intervals.

use std::io;
use std::time::{Duration, Instant};

use crate::back_off::BackOff;
use crate::scheduler::{Alarm, Event, Reason, Token, later, now_for_waits, wait};

/// Repeats `attempt` until it gives a value, or fails with `TimedOut` after `limit`. `label` says in a dump what the
/// task waits for.
#[track_caller]
pub(crate) fn retry_until<T>(
    label: &'static str,
    limit: Option<Duration>,
    mut attempt: impl FnMut() -> io::Result<Option<T>>,
) -> io::Result<T> {
    let deadline = limit.map(|limit| later(now_for_waits(), limit));
    let mut back_off = BackOff::default();
    loop {
        if let Some(value) = attempt()? {
            return Ok(value);
        }
        let left =
            deadline.map_or(Duration::MAX, |at| at.saturating_duration_since(now_for_waits()));
        if left.is_zero() {
            return Err(io::ErrorKind::TimedOut.into());
        }
        wait(&mut Labelled(label, Alarm::after(back_off.next_pause().min(left))))?;
    }
}

/// An alarm with another label.
struct Labelled(&'static str, Alarm);

impl Event for Labelled {
    type Output = ();

    fn label(&self) -> &'static str {
        self.0
    }

    fn attempt(&mut self) -> Option<()> {
        self.1.attempt()
    }

    fn enlist(&mut self, token: Token) {
        self.1.enlist(token);
    }

    fn delist(&mut self, reason: Reason) -> Option<()> {
        self.1.delist(reason)
    }

    fn block_thread(&mut self, until: Option<Instant>) -> Option<()> {
        self.1.block_thread(until)
    }
}
