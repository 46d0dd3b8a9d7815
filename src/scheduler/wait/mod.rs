//! Waiting: the one way to block, in `park.rs`, and the events that other parts build on.

mod alarm;
mod any_of;
mod blockers;
mod call_site;
mod compose;
mod event;
mod flag;
mod host_futures;
mod join;
mod park;
mod pending;
mod poll_budget;
mod scope;
mod select;
mod sleeper;
mod waiters;
mod waker;
mod waker_timer;
mod woken;
mod yielding;

pub use alarm::Alarm;
pub use any_of::AnyOf;
pub use blockers::{join_group, note_blocked_by, note_unblocked};
pub use call_site::{at_site, on_behalf_of_caller};
pub use compose::{InSteps, InTurn, Map};
pub use event::{Event, Stoppable};
pub use flag::{FlagSet, FlagWatch, WakeFlag};
pub use host_futures::{note_new_wait, refuse_endless_block};
pub use join::{TaskEnd, poll_end, stop_awaiting, wake_joiners};
pub use park::{go_on_waiting, wait, wait_to_end, wait_unless_done, wait_within};
pub use pending::poll_or_wait;
pub use poll_budget::{PollBudget, keep_budget_for_poll};
pub use scope::{Scope, report_panic_to_scope};
pub use select::{Arm, Select, shuffle};
pub use sleeper::Sleeper;
pub use waiters::{Waiters, is_open};
pub use waker::{OwnWaker, is_waker_of_thread, prefetch_waker, slot_of_waker};
pub use waker_timer::{TimerState, WakerTimer};
pub use woken::{Woken, labelled, note_pending};
pub use yielding::{
    can_park, checkpoint, checkpoint_in_computation, is_panic_foreign, spend_budget,
    spend_budget_of, yield_at_next_call, yield_now,
};
