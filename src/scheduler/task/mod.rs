//! Tasks: what is kept for each, the run list, and the tokens that wake them.
//!
//! # A task's states
//!
//! ```text
//!             admit               next_ready                retire
//!   (none) ----------> Ready ------------------> Running ----------> (none)
//!                      ^   ^                      |   |
//!                      |   '------- requeue ------'   |
//!                      |                              | open_wait
//!                      '------ claim ---- Parked <----'
//! ```
//!
//! Each arrow is the method of that name on [`Tasks`], and nothing else changes a task's state.
//!
//! | Arrow | What causes it |
//! |---|---|
//! | `admit` | A spawn. The task gets a stack on its first turn. A future gets one for each of its turns. |
//! | `next_ready` | The dispatcher gives a turn to the task at the front of the run list. |
//! | `requeue` | The task yields, or has spent its budget. |
//! | `open_wait` | A call cannot go on. The task leaves a token with what it waits for, and pauses. |
//! | `claim` | The first use of that token: by another task, a descriptor, a timer, the inbox or a cancellation. |
//! | `retire` | The task's code has returned. |
//!
//! A background task goes through the same states, on a run list of its own. Being cancelled is not a state. It is a flag that makes the task's waits fail.

mod background;
mod body;
mod budget;
mod cancel_tree;
mod current;
mod gate;
mod group;
mod host;
mod identity;
mod inbox;
mod locals;
mod origin;
mod record;
mod run_mark;
mod scope_state;
mod sent;
mod stacks;
mod table;
mod tasks;
mod token;
mod unwinding;
mod waker_state;

pub use budget::{FULL_BUDGET, SYSTEM_CALL};
pub use cancel_tree::{Changes, Link, Node, NodeKind};
pub use current::{
    claim, claim_from_anywhere, enter_task, in_host, in_run, in_task, needs_task, outside_task,
    place_of_task, with_owner_of, with_task, with_tasks,
};
pub use group::{Group, Member};
pub use identity::{Class, Identity, Site, Slot};
pub use inbox::{Address, IdleIn, Inbox, Mail};
pub use locals::{add_local, take_newest_local, task_identity, task_local};
pub use record::{Blocker, Task};
pub use run_mark::RunMark;
pub use scope_state::{CaughtPanic, ScopeState};
pub use sent::{SentTask, Work};
pub use table::Table;
pub use tasks::{Phase, Tasks};
#[cfg(all(test, turnwise_loom))]
pub use token::WaitState;
pub use token::{Reason, Token};
pub use waker_state::{KeptWaker, WakerFlag, WakerOwner, WakerState};
