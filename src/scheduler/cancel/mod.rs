//! Cancellation and timeouts, on the tree in `task/cancel_tree.rs`.
//!
//! To cancel is to mark a node of that tree. That marks the tasks below it and ends their waits. Each of their calls
//! that could wait then fails, and blames the node that caused it. A timeout is a node that a timer cancels, and it
//! reports "timed out" if it finds its node blamed.

mod failure;
mod marking;
mod nodes;
mod region;
mod remote;
mod timeout;

pub use failure::{
    AskedToStop, Cause, GaveUp, cause_if_cancelled, cut_short, fail_call, is_caller_cancelled,
    take_back_failure,
};
pub use marking::{cancel_for_shutdown, cancel_member, cancel_node, cancel_task};
pub use nodes::{Cancellation, adopt, leave_tree};
pub use region::Region;
pub use remote::RemoteTask;
pub use timeout::{cancel_at, expire, expire_lazy, time_until_timeout};
