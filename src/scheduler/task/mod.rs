//! Tasks: their records, how they start and end, and how others wait for that.

pub(super) mod body;
mod current_task;
pub(super) mod group;
pub(super) mod identity;
mod join;
pub(super) mod lifecycle;
pub(super) mod origin;
pub(super) mod record;
mod resting;
mod scope;
mod scope_state;
pub(super) mod stacks;
pub(super) mod table;
pub(super) mod tasks;

pub(crate) use current_task::{add_local, identity, local, take_newest_local};
pub(crate) use group::Group;
pub use identity::Identity;
pub(crate) use identity::{Site, Slot};
pub(crate) use join::{TaskEnd, poll_end, stop_awaiting, wake_joiners};
pub(crate) use lifecycle::{Options, free_job, prepare_spawn, spawn, spawn_future, spawn_job};
pub(crate) use resting::poll_or_rest;
pub(crate) use scope::{Scope, report_panic_to_scope};
pub(crate) use scope_state::{CaughtPanic, ScopeState};
