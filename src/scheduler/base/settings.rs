//! What a scheduler can be told before it starts.

use std::sync::Arc;
use std::time::Duration;

use crate::sys::stack::DEFAULT_STACK_SIZE;

/// What the dispatcher does when no task can run.
///
/// A program gives the same results under both. Choose one with
/// [`Builder::idle`](crate::Builder::idle).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Idle {
    /// Sleep in the kernel until an event or the next timer, and resume only the tasks concerned.
    #[default]
    Poll,
    /// Never sleep: each round, the first task that is blocked on each descriptor tries its call
    /// again. This burns a core, and wakes a few tasks sooner. Calls that are on
    /// io_uring are not tried again: the dispatcher asks the ring for their results.
    Spin,
}

/// Whether the watchdog watches a scheduler.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Watching {
    /// In a debug build, and once the scheduler works for a server or a runtime.
    ByDefault,
    Never,
    /// It reports a turn that has lasted so long.
    After(Duration),
    /// Under `explore`. It adds this hint to its report, and ends the process if the thread stays blocked.
    Test(Arc<str>),
}

/// What `Builder` collects. Its methods of the same names explain the fields.
#[derive(Clone, Debug)]
pub struct Settings {
    pub idle: Idle,
    pub prefers_ring: bool,
    pub stack_size: usize,
    pub virtual_time: bool,
    pub hold_limit: Duration,
    pub seed: Option<u64>,
    pub watchdog: Watching,
    #[cfg(feature = "tokio")]
    pub tokio: Option<tokio::runtime::Handle>,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            idle: Idle::Poll,
            // The checks build with this flag, to run every test on the ring.
            prefers_ring: cfg!(turnwise_on_ring),
            stack_size: DEFAULT_STACK_SIZE,
            virtual_time: false,
            hold_limit: Duration::from_secs(1),
            seed: None,
            watchdog: Watching::ByDefault,
            #[cfg(feature = "tokio")]
            tokio: None,
        }
    }
}

impl Settings {
    /// Virtual time rules spinning out: tasks that spin never all wait, so its clock would never move.
    pub fn spins(&self) -> bool {
        self.idle == Idle::Spin && !self.virtual_time
    }

    /// Whether the order of turns must not depend on real time.
    pub fn is_repeatable(&self) -> bool {
        self.virtual_time || self.seed.is_some()
    }
}
