//! Async code as a guest. The contract and stream suites try futures and `Io` too.

mod arms;
mod io;
mod sleep;
mod tasks;
#[cfg(feature = "tokio")]
mod tokio;
mod wakers;

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};

use turnwise::inspect::{self, State};

/// The waker of whoever awaits this.
async fn own_waker() -> Waker {
    poll_fn(|context| Poll::Ready(context.waker().clone())).await
}

/// What each parked task waits for, in the order of their spawning.
fn waits() -> Vec<&'static str> {
    let what = |state| if let State::Waiting { what, .. } = state { Some(what) } else { None };
    inspect::dump().tasks.iter().filter_map(|task| what(task.state)).collect()
}

/// Stands in for another executor, and counts its wake-ups.
#[derive(Default)]
struct Stranger(AtomicUsize);

impl Wake for Stranger {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

impl Stranger {
    fn poll<F: Future + Unpin>(self: &Arc<Self>, future: &mut F) -> Poll<F::Output> {
        std::pin::Pin::new(future).poll(&mut Context::from_waker(&self.clone().into()))
    }

    fn wake_ups(&self) -> usize {
        self.0.load(SeqCst)
    }
}
