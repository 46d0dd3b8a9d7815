//! When to wake the lines that the poller cannot be trusted to wake.
//!
//! These times are real even under a virtual clock, which would race ahead if they were its timers.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

/// At most one time for each line.
pub(super) struct Retries<Line> {
    by_line: BTreeMap<Line, Instant>,
    by_time: BTreeSet<(Instant, Line)>,
}

impl<Line> Default for Retries<Line> {
    fn default() -> Self {
        Retries { by_line: BTreeMap::new(), by_time: BTreeSet::new() }
    }
}

impl<Line: Copy + Ord> Retries<Line> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.by_line.is_empty()
    }

    #[inline]
    pub fn has(&self, line: Line) -> bool {
        !self.is_empty() && self.by_line.contains_key(&line)
    }

    pub fn set(&mut self, line: Line, at: Instant) {
        if let Some(before) = self.by_line.insert(line, at) {
            self.by_time.remove(&(before, line));
        }
        self.by_time.insert((at, line));
    }

    pub fn next(&self) -> Option<Instant> {
        self.by_time.first().map(|&(at, _)| at)
    }

    /// Takes the earliest, if it is due by `now`. With `None`, every one is due.
    pub fn pop_due(&mut self, now: Option<Instant>) -> Option<Line> {
        self.next().filter(|&at| now.is_none_or(|now| at <= now))?;
        let (_, line) = self.by_time.pop_first()?;
        self.by_line.remove(&line);
        Some(line)
    }
}

#[cfg(test)]
mod tests;
