//! Waiting for a future from blocking code: by itself, or as an arm of a select.

use std::io;
use std::pin::{Pin, pin};

use crate::scheduler::{
    Event, OwnWaker, Reason, Token, Woken, checkpoint, wait, yield_at_next_call,
};

/// Parks the task until `future` is ready. Any thread may wake it.
///
/// The future may borrow, and the task keeps its stack meanwhile. One that needs tokio's reactor also needs
/// `Builder::tokio`.
///
/// ```
/// assert_eq!(turnwise::run(|| turnwise::block_on(async { 1 + 2 }))?, 3);
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// # Errors
///
/// Only [cancellation](crate#cancellation), which drops the future. Pass `&mut future` to keep it.
#[track_caller]
pub fn block_on<F: IntoFuture>(future: F) -> io::Result<F::Output> {
    let future = pin!(future.into_future());
    checkpoint(1)?;
    let mut completion = Completion::new(future);
    loop {
        if let Some(output) = completion.poll() {
            return Ok(output);
        }
        if completion.woken.has_happened() {
            // Waking itself is how a future yields.
            yield_at_next_call();
        }
        wait(&mut completion.woken)?;
    }
}

/// The event of a future being ready. An attempt polls it, if it is new or has been woken.
pub(crate) struct Completion<'a, F> {
    future: Pin<&'a mut F>,
    woken: Woken,
    is_new: bool,
}

impl<'a, F: Future> Completion<'a, F> {
    pub fn new(future: Pin<&'a mut F>) -> Self {
        Completion { future, woken: Woken::new(OwnWaker::for_caller()), is_new: true }
    }

    fn poll(&mut self) -> Option<F::Output> {
        loop {
            let output = self.woken.poll(self.future.as_mut());
            if output.is_some() || self.woken.is_callers() {
                return output;
            }
            // The poll has suspended a coroutine, and someone else has resumed it.
            self.woken = Woken::new(OwnWaker::for_caller());
        }
    }
}

impl<F: Future> Event for Completion<'_, F> {
    type Output = F::Output;

    fn label(&self) -> &'static str {
        self.woken.label()
    }

    fn runs_user_code(&self) -> bool {
        true
    }

    fn attempt(&mut self) -> Option<F::Output> {
        let is_due = std::mem::take(&mut self.is_new) || self.woken.attempt().is_some();
        is_due.then(|| self.poll())?
    }

    fn enlist(&mut self, token: Token) {
        if self.woken.is_callers() {
            return self.woken.enlist(token);
        }
        // Another arm's poll has suspended a coroutine, and someone else has resumed it.
        (self.woken, self.is_new) = (Woken::new(OwnWaker::for_caller()), true);
        crate::scheduler::claim(token);
    }

    fn delist(&mut self, reason: Reason) -> Option<F::Output> {
        self.woken.delist(reason);
        None
    }
}
