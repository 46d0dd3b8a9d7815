//! A thread that names a task while it holds its scheduler's thread for too long.
//!
//! One thread serves the whole process, for as long as any scheduler is watched. It looks at each a few times per
//! threshold, and reports a turn that it keeps finding. It *forgets* a scheduler that it finds idle, and that scheduler
//! wakes it when there is work again. So an idle process has no wake-ups.
//!
//! It looks only under a lock. A scheduler takes that lock to leave, and to free a task's record.

mod heartbeat;
mod running;
mod signs;
mod watched;

pub use heartbeat::Heartbeat;
