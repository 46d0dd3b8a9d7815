//! Waiting for a `Future`.

use std::io;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Instant;

use crate::scheduler::wait::{Event, Reason, Sleeper, Token, checkpoint, claim, wait};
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
    let flag = Arc::new(WakeFlag::default());
    let waker = Waker::from(flag.clone());
    checkpoint(1)?;
    loop {
        // Polled outside the wait, since a `poll` may itself park.
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Ok(output);
        }
        wait(&mut FlagSet::new(&flag, 2, "a future"))?;
    }
}

/// A flag that any thread can set, and that stays set until its one waiter has seen it.
#[derive(Default)]
pub(crate) struct WakeFlag(Mutex<WakeFlagState>);

#[derive(Default)]
struct WakeFlagState {
    is_set: bool,
    sleeper: Option<Sleeper>,
}

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let before =
            std::mem::replace(&mut *lock(&self.0), WakeFlagState { is_set: true, sleeper: None });
        before.sleeper.into_iter().for_each(Sleeper::wake);
    }
}

/// The event of a [`WakeFlag`] being set.
pub(crate) struct FlagSet<'a> {
    flag: &'a Arc<WakeFlag>,
    /// How many references to the flag the waiter itself holds. With no others it can never be set, and the
    /// wait may be part of a deadlock.
    own_references: usize,
    label: &'static str,
}

impl<'a> FlagSet<'a> {
    pub fn new(flag: &'a Arc<WakeFlag>, own_references: usize, label: &'static str) -> Self {
        FlagSet { flag, own_references, label }
    }
}

impl Event for FlagSet<'_> {
    type Output = ();

    fn label(&self) -> &'static str {
        self.label
    }

    fn attempt(&mut self) -> Option<()> {
        std::mem::take(&mut lock(&self.flag.0).is_set).then_some(())
    }

    fn enlist(&mut self, token: Token) {
        let mut state = lock(&self.flag.0);
        if state.is_set {
            claim(token);
        } else if Arc::strong_count(self.flag) > self.own_references {
            state.sleeper = Some(Sleeper::task(token));
        }
    }

    fn delist(&mut self, _: Reason) -> Option<()> {
        lock(&self.flag.0).sleeper = None;
        None
    }

    fn block_thread(&mut self, until: Option<Instant>) -> Option<()> {
        let mut state = lock(&self.flag.0);
        if !state.is_set {
            state.sleeper = Some(Sleeper::this_thread());
            drop(state);
            Sleeper::block_thread(until);
        }
        None
    }
}
