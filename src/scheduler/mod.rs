//! The scheduler. There is one for each thread that is inside `run`, and that call's frame owns it.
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
//! | `admit` | A spawn, or a job from the backlog. The task gets a stack on its first turn, or a future for each of its turns. |
//! | `next_ready` | The dispatcher gives a turn to the task at the front of the run list. A job's first turn comes at once, by `newest_ready`. |
//! | `requeue` | The task yields, or has spent its budget. |
//! | `open_wait` | A call cannot go on. The task leaves a token with what it waits for, and pauses. A future that is pending gives up its stack instead. |
//! | `claim` | The first use of that token: by another task, a descriptor, a timer, the inbox or a cancellation. Later claims are refused. `wake` does the same without a token, for the leader of a descriptor's line. |
//! | `retire` | The task's code has returned. |
//!
//! Being cancelled is not a state. It is a flag that makes the task's waits fail.
//!
//! # Who may touch what
//!
//! [`Scheduler`] and a task's record cannot be named outside this module. The layers above call the
//! narrow operations in `task`, `wait`, `cancel`, `time`, `driver`, `backlog` and `debug`, and none of those calls
//! back into its caller, or drops a value of its caller's, while it looks at the scheduler. So no user
//! code runs while a part of the scheduler is borrowed. User code includes destructors, wakers,
//! `log` back ends and `tracing` subscribers.
//!
//! Each field of [`Scheduler`] is a type that keeps its own state private and does not know of the
//! scheduler. The operations join them together.

pub(crate) mod backlog;
pub(crate) mod cancel;
mod current;
pub(crate) mod debug;
mod dispatch;
pub(crate) mod driver;
mod idle;
mod pacer;
mod random;
mod reclaim;
pub(crate) mod run;
mod run_mark;
pub(crate) mod settings;
pub(crate) mod shutdown;
pub(crate) mod task;
pub(crate) mod time;
mod upkeep;
pub(crate) mod wait;
mod warm_up;

use std::cell::Cell;
use std::io;
use std::sync::Arc;

use crate::spans::Floor;
use crate::sys::blocks::SpareBlocks;
use crate::sys::explain;
use crate::sys::poller::Poller;
use backlog::intake::Intake;
use cancel::spare::SpareNodes;
pub(crate) use current::{in_run, in_task, needs_task};
use debug::stops::Stops;
use debug::watchdog::Watch;
use driver::descriptors::Descriptors;
use driver::inbox::Inbox;
use driver::ring_calls::RingCalls;
use pacer::Pacer;
use random::Random;
pub(crate) use run_mark::RunMark;
use settings::Settings;
use task::stacks::Stacks;
use task::tasks::Tasks;
use time::action::Action;
use time::clock::Clock;
use time::peers::Peers;
use time::timers::Timers;
use wait::unwinding::Unwinding;
use wait::woken::LatestPoll;
use warm_up::WarmUp;

struct Scheduler {
    settings: Settings,
    tasks: Tasks,
    stacks: Stacks,
    spare_blocks: SpareBlocks,
    spare_nodes: SpareNodes,
    clock: Clock,
    peers: Peers,
    timers: Timers<Action>,
    descriptors: Descriptors,
    ring: RingCalls,
    inbox: Arc<Inbox>,
    intake: Intake,
    pacer: Pacer,
    warm_up: WarmUp,
    /// Orders the arms of `select!`. With a seed, it also orders the run list and sets each turn's budget.
    random: Random,
    latest_poll: LatestPoll,
    unwinding: Unwinding,
    phase: Cell<Phase>,
    stops: Stops,
    watch: Watch,
    /// False once there is a seed or a `tracing` subscriber.
    has_plain_rounds: Cell<bool>,
    span_floor: Floor,
}

/// How far a run is on its way out.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Running,
    /// Every task is cancelled, but shields still hold.
    ShuttingDown,
    /// Tasks have deadlocked even so, and shields no longer hold.
    OverridingShields,
}

impl Scheduler {
    fn new(settings: Settings) -> io::Result<Scheduler> {
        let poller = Poller::new().map_err(|error| explain("no poller can be had", error))?;
        Ok(Scheduler {
            tasks: Tasks::default(),
            stacks: Stacks::new(settings.stack_size),
            spare_blocks: SpareBlocks::default(),
            spare_nodes: SpareNodes::default(),
            clock: Clock::new(settings.virtual_time, settings.hold_limit),
            peers: Peers::new(settings.virtual_time, settings.hold_limit),
            timers: Timers::default(),
            inbox: Inbox::new(Arc::downgrade(&poller)),
            ring: RingCalls::default(),
            descriptors: Descriptors::new(poller, settings.spins()),
            intake: Intake::default(),
            pacer: Pacer::new(settings.is_repeatable() || settings.spins()),
            warm_up: WarmUp::default(),
            random: Random::new(settings.seed.unwrap_or(0)),
            latest_poll: LatestPoll::default(),
            unwinding: Unwinding::new(),
            phase: Cell::new(Phase::Running),
            stops: Stops::default(),
            watch: Watch::default(),
            has_plain_rounds: Cell::new(settings.seed.is_none()),
            span_floor: Floor::here(),
            settings,
        })
    }
}

/// What the current scheduler was started with.
pub(crate) fn current_settings() -> Option<Settings> {
    current::with_scheduler(|scheduler| scheduler.settings.clone())
}

/// The span below which no task or coroutine has any. Outside a run there is none.
pub(crate) fn span_floor() -> Floor {
    current::with_scheduler(|scheduler| scheduler.span_floor.clone()).unwrap_or_default()
}
