//! Lets a second Ctrl-C end a process that catches the first.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use super::fork::ProcessFlag;
use super::signal::{Catcher, SIGINT, SIGTERM, end_as_interrupted};

/// One key press can come as two signals, as when a wrapper passes on what the terminal has sent to both.
const LEAST_GAP: Duration = Duration::from_millis(500);

/// While it lives, a Ctrl-C ends the process if a Ctrl-C or a SIGTERM has come long enough before.
pub(crate) struct SecondInterrupt {
    _catchers: [Catcher; 2],
}

struct FirstSignal {
    has_come: ProcessFlag,
    /// In milliseconds since `start`. It is written before the flag is set.
    came_at: AtomicU64,
    start: Instant,
}

impl FirstSignal {
    /// Notes a signal, and returns how long after the first one it has come.
    fn note(&self) -> Duration {
        let now = self.start.elapsed().as_millis() as u64;
        if !self.has_come.get() {
            self.came_at.store(now, SeqCst);
            self.has_come.replace(true);
        }
        Duration::from_millis(now.saturating_sub(self.came_at.load(SeqCst)))
    }
}

impl SecondInterrupt {
    pub fn new() -> io::Result<SecondInterrupt> {
        let (has_come, came_at) = Default::default();
        let first = Arc::new(FirstSignal { has_come, came_at, start: Instant::now() });
        let catch = |signal| {
            let first = first.clone();
            let action = move || {
                if first.note() >= LEAST_GAP && signal == SIGINT {
                    end_as_interrupted();
                }
            };
            // SAFETY: the action uses atomics, reads the clock and ends the process, all safe in a signal handler. It
            // neither allocates nor panics.
            unsafe { Catcher::new(signal, action) }
        };
        Ok(SecondInterrupt { _catchers: [catch(SIGINT)?, catch(SIGTERM)?] })
    }
}
