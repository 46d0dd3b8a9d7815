//! Futures that wait for a time.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use crate::scheduler::{PollBudget, TimerState, WakerTimer, later, needs_task, now};

/// A future that is ready once `duration` has passed, counted from this call. Even a zero duration lets other tasks
/// run.
///
/// It goes by [`time::now`](crate::time::now), so it works on virtual time.
///
/// ```
/// use std::time::Duration;
/// use turnwise::{Builder, block_on, future, time};
///
/// const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// Builder::new().virtual_time().run(|| {
///     let start = time::now();
///     block_on(future::sleep(DAY)).unwrap();
///     assert_eq!(time::now() - start, DAY);
/// })?;
/// # Ok::<(), turnwise::RunError>(())
/// ```
#[inline]
pub fn sleep(duration: Duration) -> Sleep {
    Sleep(State::New(later(now(), duration)))
}

/// A future that is ready from `deadline` on. See [`sleep`].
#[inline]
pub fn sleep_until(deadline: Instant) -> Sleep {
    Sleep(State::until(deadline))
}

/// The future from [`sleep`] or [`sleep_until`]. It is `Send` and `Unpin`, and uses the timers of whichever
/// scheduler polls it.
///
/// # Panics
///
/// If it has to wait outside [`run`](crate::run).
#[must_use = "a future does nothing until it is awaited"]
pub struct Sleep(State);

enum State {
    /// Its first poll sets a timer, without reading the clock.
    New(Instant),
    MayBeDue(Instant, PollBudget),
    Set(WakerTimer),
}

impl State {
    #[inline]
    fn until(deadline: Instant) -> State {
        State::MayBeDue(deadline, PollBudget::default())
    }
}

impl Sleep {
    /// The time from which it is ready.
    #[inline]
    pub fn deadline(&self) -> Instant {
        match &self.0 {
            State::New(deadline) | State::MayBeDue(deadline, _) => *deadline,
            State::Set(timer) => timer.deadline(),
        }
    }

    /// Whether its latest poll's waker is still waiting. It may say no in doubt. Unlike a poll, it does not touch the timer.
    #[inline]
    pub(crate) fn is_set_for_later(&self) -> bool {
        matches!(&self.0, State::Set(timer) if timer.is_later_than_any_fired())
    }

    /// Gives it another deadline, even if it has been ready. Whoever was waiting for it still is.
    pub fn reset(&mut self, deadline: Instant) {
        let moved = match &self.0 {
            State::Set(timer) => timer.move_to(deadline),
            _ => None,
        };
        self.0 = moved.map_or(State::until(deadline), State::Set);
    }
}

impl Future for Sleep {
    type Output = ();

    #[inline]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let deadline = self.deadline();
        let has_waited_enough = match &mut self.0 {
            State::MayBeDue(_, budget) if deadline <= now() => return budget.take(context, 1),
            State::New(_) | State::MayBeDue(..) => false,
            State::Set(timer) => match timer.state(context.waker()) {
                TimerState::Fired => true,
                TimerState::WillWake => return Poll::Pending,
                TimerState::Elsewhere => deadline <= now(),
            },
        };
        if has_waited_enough {
            self.0 = State::until(deadline);
            return Poll::Ready(());
        }
        let timer = WakerTimer::set(deadline, context.waker().clone());
        self.0 = State::Set(timer.unwrap_or_else(|| needs_task("`future::sleep`")));
        Poll::Pending
    }
}

impl fmt::Debug for Sleep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sleep").field("deadline", &self.deadline()).finish()
    }
}
