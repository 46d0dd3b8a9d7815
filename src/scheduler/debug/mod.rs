//! One scheduler's account of itself: dumps, counters, cycles and stalls.

mod cycles;
mod dump;
mod snapshot;
mod stats;
mod watchdog;

pub use cycles::Search;
pub use dump::dump_table;
pub use snapshot::{Dump, SchedulerDump, ScopeDump, State, TaskDump};
pub use stats::{Stats, own_stats};
pub use watchdog::Heartbeat;
