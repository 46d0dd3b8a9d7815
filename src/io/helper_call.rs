//! A blocking call that a helper task makes on behalf of a future.
//!
//! The standard streams are polled in this way, because their locks keep a line of tasks and threads.

use std::io;
use std::mem;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use crate::sys::lock;
use crate::task;

/// Holds at most one call at a time. Dropping this lets the call run on, and drops its result.
pub(super) struct HelperCall<T>(Option<Arc<Mutex<State<T>>>>);

enum State<T> {
    Running(Option<Waker>),
    Done(io::Result<T>),
}

impl<T> Default for HelperCall<T> {
    fn default() -> Self {
        HelperCall(None)
    }
}

impl<T: 'static> HelperCall<T> {
    pub fn start(
        &mut self,
        helper: task::Builder,
        call: impl FnOnce() -> io::Result<T> + 'static,
    ) -> io::Result<()> {
        let state = Arc::new(Mutex::new(State::Running(None)));
        let shared = Arc::downgrade(&state);
        helper.spawn(move || {
            let done = State::Done(call());
            let before = shared.upgrade().map(|state| mem::replace(&mut *lock(&state), done));
            if let Some(State::Running(Some(waker))) = before {
                waker.wake();
            }
        })?;
        self.0 = Some(state);
        Ok(())
    }

    /// Takes the result. `None` if no call has been started.
    pub fn poll(&mut self, context: &Context<'_>) -> Poll<io::Result<Option<T>>> {
        let Some(state) = &self.0 else { return Poll::Ready(Ok(None)) };
        let waiting = State::Running(Some(context.waker().clone()));
        let before = mem::replace(&mut *lock(state), waiting);
        let State::Done(result) = before else { return Poll::Pending };
        self.0 = None;
        Poll::Ready(result.map(Some))
    }
}
