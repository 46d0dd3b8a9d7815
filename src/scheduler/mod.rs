//! The scheduler. There is one for each thread that is inside `run`, or has a `Dispatcher`.
//!
//! Its parts stand in layers, in the order below, and each imports only those before it. The files beside this one are the
//! dispatcher, which joins them; `dispatch.rs` has its loop. `.ci/layers.py` checks the order.
//!
//! | Part | Holds |
//! |---|---|
//! | `base` | Queues, the heap of timers, the settings |
//! | `task` | What is kept for each task, the run list, tokens, and mail from other threads |
//! | `time` | The clock, and what its timers do |
//! | `cancel` | Cancellation and timeouts |
//! | `wait` | The one way to block, and the events that others are built on |
//! | `driver` | Waiting for the kernel: descriptors and the ring |
//! | `debug` | Dumps, counters, the search for cycles, the watchdog |
//! | `backlog` | Tasks that other threads send |
//!
//! The list below is all that the rest of the crate may use. None of it calls back into its caller, or drops a value of its
//! caller's, while a part of the scheduler is borrowed. So no user code runs meanwhile. User code includes destructors,
//! wakers, `log` back ends and `tracing` subscribers.

mod base;

mod task;

mod time;

mod cancel;

mod wait;

mod driver;

mod debug;

mod backlog;

mod background;
mod dispatch;
mod idle;
mod lifecycle;
mod listeners;
mod parts;
mod reclaim;
mod run;
mod shutdown;
mod step;
mod stepped;
mod stops;
mod turn;
mod upkeep;
mod waker_thread;
mod warm_up;

// Public types, and those that `select!` needs.
pub use {
    base::Idle,
    debug::{Dump, SchedulerDump, ScopeDump, State, Stats, TaskDump},
    step::Next,
    task::{Identity, Reason, Token},
    wait::Event,
};

// Starting and ending a run, and sending tasks to one.
pub(crate) use {
    backlog::{BacklogSender, Nesting},
    base::{Settings, Watching},
    parts::{current_settings, span_floor},
    run::{obstacle_to_run, run},
    shutdown::shut_down,
    stepped::Stepped,
    task::{RunMark, SentTask, Work, in_host, in_run},
};

// Spawning and joining, and what a task knows of itself.
pub(crate) use {
    lifecycle::{SpawnOptions, free_job, prepare_spawn, spawn, spawn_future, spawn_sent},
    task::{CaughtPanic, ScopeState, Site, Slot, in_task, needs_task},
    task::{add_local, take_newest_local, task_identity, task_local},
    wait::{Scope, TaskEnd, poll_end, report_panic_to_scope, stop_awaiting, wake_joiners},
};

// Time.
pub(crate) use {
    base::later,
    time::{ClockHold, is_time_virtual, now, now_for_waits},
    wait::{Alarm, TimerState, WakerTimer},
};

// Cancellation.
pub(crate) use cancel::{
    AskedToStop, Cause, GaveUp, Region, RemoteTask, cancel_at, cancel_task, cause_if_cancelled,
    cut_short, fail_call, is_caller_cancelled, take_back_failure, time_until_timeout,
};

// Waiting and yielding.
pub(crate) use {
    task::SYSTEM_CALL,
    wait::{Stoppable, go_on_waiting, wait, wait_to_end, wait_unless_done, wait_within},
    wait::{can_park, checkpoint, checkpoint_in_computation, is_panic_foreign},
    wait::{spend_budget, spend_budget_of, yield_at_next_call, yield_now},
};

// What events are built of.
pub(crate) use {
    base::{Key, Queue, Ticket},
    task::claim,
    wait::{AnyOf, Arm, InSteps, InTurn, Map, Select, shuffle},
    wait::{FlagSet, FlagWatch, Sleeper, Waiters, WakeFlag, is_open},
};

// Futures.
pub(crate) use {
    task::KeptWaker,
    wait::{
        OwnWaker, PollBudget, Woken, keep_budget_for_poll, labelled, note_pending, poll_or_wait,
        refuse_endless_block,
    },
};

// Descriptors.
pub(crate) use driver::{
    Act, Arrival, Conversation, Departure, LastCall, READ_AHEAD, WaiterKey, WaitingLine, Watch,
    WatchState, WokenBy, has_ring, has_ring_batch, is_virtual_time_in_use, send_after_turn,
};

// Dumps and reports.
pub(crate) use {
    backlog::{dump, stats},
    parts::start_watchdog_by_default,
    stops::{STOP_PATIENCE, ServerLife, note_signal},
    task::Group,
    wait::{at_site, join_group, note_blocked_by, note_unblocked, on_behalf_of_caller},
};
