//! Tasks that any thread can send to a run, or to all the schedulers of a runtime.
//!
//! A task that has been sent has no stack and belongs to no scheduler, so it waits in a *backlog* that they share. A scheduler
//! takes one only to give it its first turn at once. So none waits behind a long turn while another scheduler is idle.

mod intake;
mod queue;
mod remote;
mod sender;
mod shared;

pub use intake::Intake;
pub use sender::{BacklogSender, Nesting, dump, stats};
