//! What a task can wait for.

use std::time::Instant;

use crate::scheduler::task::{Reason, Token, needs_task};

/// Something that a task can wait for. User code could begin another wait, so it must not run in
/// `enlist`, nor in the `delist` of an arm of a select.
///
/// It is `pub` for the sake of `select!`, but users have no path to it.
pub trait Event {
    type Output;

    /// Completes "waits for ..." in a dump.
    fn label(&self) -> &'static str;

    /// The share of the budget that an attempt takes.
    #[inline]
    fn cost(&self) -> u8 {
        1
    }

    /// Whether an attempt runs user code, which may make other events happen.
    fn runs_user_code(&self) -> bool {
        false
    }

    /// Whether it is a call on a descriptor, so that a wait which times out may leave an exchange half done.
    fn is_transfer(&self) -> bool {
        false
    }

    /// Does the operation if that needs no waiting.
    fn attempt(&mut self) -> Option<Self::Output>;

    /// Arranges for `token` to be claimed. It may claim it at once.
    fn enlist(&mut self, token: Token);

    /// Undoes `enlist`, and returns the result if the claim handed one over.
    fn delist(&mut self, reason: Reason) -> Option<Self::Output>;

    /// Outside a task: blocks the thread until another attempt is worthwhile, or `until` in real time.
    #[track_caller]
    fn block_thread(&mut self, _until: Option<Instant>) -> Option<Self::Output> {
        needs_task(&format!("waiting for {}", self.label()))
    }
}

/// The end of some work that cannot be abandoned, only asked to stop.
pub trait Stoppable: Event {
    /// The event must still happen afterwards, to confirm that the work has stopped.
    fn ask_to_stop(&mut self);
}
