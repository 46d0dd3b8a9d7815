//! Waiting for a `Future`.

use std::io;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Instant;

use crate::scheduler::inbox::{Expecting, Sleeper};
use crate::scheduler::token::{Reason, Token};
use crate::scheduler::wait::{Event, checkpoint, wait};
use crate::sys::lock;

/// Parks the task until `future` is ready. Any thread may wake it.
///
/// A future that needs a particular runtime, as tokio's sockets and timers do, still needs that
/// runtime to be running somewhere.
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
    let mut future = pin!(future.into_future());
    let bell = Arc::new(Bell::default());
    let waker = Waker::from(bell.clone());
    checkpoint(1)?;
    loop {
        // Polled outside the wait, since a `poll` may itself park.
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Ok(output);
        }
        wait(&mut Ringing::new(&bell, 2, "a future"))?;
    }
}

/// A flag that any thread can set, and that stays set until its one waiter has seen it.
#[derive(Default)]
pub(crate) struct Bell(Mutex<BellState>);

#[derive(Default)]
struct BellState {
    rung: bool,
    sleeper: Option<Sleeper>,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let before =
            std::mem::replace(&mut *lock(&self.0), BellState { rung: true, sleeper: None });
        before.sleeper.iter().for_each(Sleeper::wake);
    }
}

/// The event of a [`Bell`] having rung.
pub(crate) struct Ringing<'a> {
    bell: &'a Arc<Bell>,
    /// How many references to the bell the waiter itself holds. With no others it can never ring.
    own_references: usize,
    label: &'static str,
    expecting: Option<Expecting>,
}

impl<'a> Ringing<'a> {
    pub fn new(bell: &'a Arc<Bell>, own_references: usize, label: &'static str) -> Self {
        Ringing { bell, own_references, label, expecting: None }
    }
}

impl Event for Ringing<'_> {
    type Output = ();

    fn label(&self) -> &'static str {
        self.label
    }

    fn attempt(&mut self) -> Option<()> {
        std::mem::take(&mut lock(&self.bell.0).rung).then_some(())
    }

    fn enlist(&mut self, token: Token) {
        let mut state = lock(&self.bell.0);
        if state.rung {
            token.claim();
        } else if Arc::strong_count(self.bell) > self.own_references {
            state.sleeper = Some(Sleeper::task(token));
            self.expecting = Some(Expecting::new());
        }
    }

    fn delist(&mut self, _: Reason) -> Option<()> {
        lock(&self.bell.0).sleeper = None;
        self.expecting = None;
        None
    }

    fn block_thread(&mut self, until: Option<Instant>) -> Option<()> {
        let mut state = lock(&self.bell.0);
        if !state.rung {
            state.sleeper = Some(Sleeper::this_thread());
            drop(state);
            Sleeper::block_thread(until);
        }
        None
    }
}
