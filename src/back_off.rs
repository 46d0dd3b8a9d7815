//! The one rule for how long to pause between tries, where no event tells when to try again.

use std::time::Duration;

const SHORTEST: Duration = Duration::from_micros(200);

/// A change is noticed at most this late.
const LONGEST: Duration = Duration::from_millis(50);

/// The next pause, after trying for `waited`. The pauses grow by half each time.
pub(crate) fn pause_after(waited: Duration) -> Duration {
    (waited / 2).clamp(SHORTEST, LONGEST)
}

/// The pauses of one wait, for a caller who does not read the clock.
#[derive(Default)]
pub(crate) struct BackOff {
    waited: Duration,
}

impl BackOff {
    pub fn next_pause(&mut self) -> Duration {
        let pause = pause_after(self.waited);
        self.waited += pause;
        pause
    }
}

#[cfg(test)]
mod tests;
