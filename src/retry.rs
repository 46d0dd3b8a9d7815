//! Waiting for what no event tells of, by trying again at growing intervals.

use std::io;
use std::time::{Duration, Instant};

use crate::scheduler::time::alarm::Alarm;
use crate::scheduler::wait::{Event, Reason, Token, wait};

/// The pause between tries doubles from the first to the last.
const FIRST_PAUSE: Duration = Duration::from_micros(200);
const LAST_PAUSE: Duration = Duration::from_millis(50);

/// Repeats `attempt` until it gives a value. `label` says what for, in a dump.
#[track_caller]
pub(crate) fn retry_until<T>(
    label: &'static str,
    mut attempt: impl FnMut() -> io::Result<Option<T>>,
) -> io::Result<T> {
    let mut pause = FIRST_PAUSE;
    loop {
        if let Some(value) = attempt()? {
            return Ok(value);
        }
        wait(&mut Labelled(label, Alarm::after(pause)))?;
        pause = (2 * pause).min(LAST_PAUSE);
    }
}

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
