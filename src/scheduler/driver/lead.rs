//! Waiting for the poller as the leader of a line.

use super::descriptors::LineKey;
use super::line::Leader;
use crate::scheduler::time::alarm::Alarm;
use crate::scheduler::wait::{self, Event, GaveUp, Reason, Token};
use crate::scheduler::{Scheduler, current};

/// Parks the task until the poller reports the line, which must be vacant and prepared, and tried unless its
/// vacancy allows otherwise. Returns whether others have joined it meanwhile.
/// The task must then see to it that the first of them is woken.
#[cfg_attr(not(debug_assertions), inline(always))]
#[track_caller]
pub(crate) fn lead(
    line: LineKey,
    label: &'static str,
    alarm: &mut Option<Alarm>,
) -> Result<bool, GaveUp> {
    wait::go_on_waiting(&mut Leading { line, label }, alarm.as_mut())
}

/// Call this if the call that follows [`lead`] may have left data behind.
pub(crate) fn note_undrained(line: LineKey) {
    current::with_scheduler(|it| it.descriptors.note_undrained(line));
}

struct Leading {
    line: LineKey,
    label: &'static str,
}

impl Event for Leading {
    type Output = bool;

    #[inline(always)]
    fn label(&self) -> &'static str {
        self.label
    }

    #[inline(always)]
    fn is_transfer(&self) -> bool {
        true
    }

    #[inline(always)]
    fn attempt(&mut self) -> Option<bool> {
        None
    }

    #[inline(always)]
    fn enlist(&mut self, token: Token) {
        current::with_scheduler(
            #[inline(always)]
            |it| it.descriptors.lead(self.line, Leader::Parked(token.slot())),
        );
    }

    #[inline(always)]
    fn delist(&mut self, reason: Reason) -> Option<bool> {
        let others_wait = current::with_scheduler(
            #[inline(always)]
            |it: &Scheduler| it.descriptors.stop_leading(self.line),
        );
        others_wait.filter(|_| reason == Reason::EVENT)
    }
}
