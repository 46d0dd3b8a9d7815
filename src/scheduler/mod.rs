//! The scheduler: one for each thread that is inside `run`, owned by that call's frame.
//!
//! The data structures here only hand out tokens. [`wait`] parks tasks on them and `dispatch`
//! resumes tasks from them. No borrow of any of them is held while user code runs, and user code
//! includes destructors, wakers and `log` back ends.

pub(crate) mod alarm;
pub(crate) mod any;
pub(crate) mod cancel;
mod chores;
pub(crate) mod clock;
pub(crate) mod current;
pub(crate) mod cycles;
mod dispatch;
pub(crate) mod dump;
mod idle;
pub(crate) mod inbox;
pub(crate) mod lifecycle;
mod pacer;
pub(crate) mod queue;
mod random;
pub(crate) mod reactor;
pub(crate) mod report;
mod run_list;
pub(crate) mod tasks;
mod timers;
pub(crate) mod token;
pub(crate) mod tree;
pub(crate) mod wait;
mod watchdog;

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use crate::sys::explain;
use crate::sys::poller::Poller;
use crate::sys::pool::{self, Pool};

/// What the dispatcher does when no task can run.
///
/// A program gives the same results under both. Choose one with
/// [`Builder::idle`](crate::Builder::idle).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Idle {
    /// Sleep in the kernel until an event or the next timer, and resume only the tasks concerned.
    #[default]
    Poll,
    /// Never sleep: each round, every task that is blocked on a descriptor tries its call again.
    /// This burns a core, and wakes a few tasks sooner.
    Spin,
}

/// What `Builder` collects.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub idle: Idle,
    pub stack_size: usize,
    pub virtual_time: bool,
    pub hold_limit: Duration,
    pub seed: Option<u64>,
    pub watchdog: Option<Duration>,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            idle: Idle::Poll,
            stack_size: pool::DEFAULT_SIZE,
            virtual_time: false,
            hold_limit: Duration::from_secs(1),
            seed: None,
            watchdog: None,
        }
    }
}

pub(crate) struct Scheduler {
    run_list: run_list::RunList,
    pub tasks: tasks::Tasks,
    pub timers: RefCell<timers::Timers>,
    pub clock: clock::Clock,
    pub reactor: RefCell<reactor::Reactor>,
    pub inbox: Arc<inbox::Inbox>,
    pub stacks: Rc<Pool>,
    pub stack_size: usize,
    /// Orders the arms of `select!`, and the run list if there is a seed.
    pub random: random::Random,
    pub resumes: Cell<u64>,
    idle: Idle,
    pacer: pacer::Pacer,
    chores: chores::Chores,
    shuffled: bool,
    watchdog: Option<watchdog::Watchdog>,
    /// The number of the latest wait.
    last_wait: Cell<u64>,
    /// How many waits another thread could end.
    remote_waits: Cell<usize>,
    spare_nodes: RefCell<Vec<Rc<tree::Node>>>,
    phase: Cell<lifecycle::Phase>,
    deadlock: RefCell<Option<dump::Dump>>,
    /// Whether `thread::panicking()` may speak of someone other than the running task.
    foreign_panic: Cell<bool>,
}

impl Scheduler {
    pub fn new(settings: &Settings) -> io::Result<Scheduler> {
        // Spinning tasks never all wait, so the virtual clock would never move.
        let idle = if settings.virtual_time { Idle::Poll } else { settings.idle };
        let repeatable = settings.virtual_time || settings.seed.is_some();
        let poller = Poller::new().map_err(|error| explain("no poller can be had", error))?;
        Ok(Scheduler {
            run_list: Default::default(),
            tasks: Default::default(),
            timers: Default::default(),
            clock: clock::Clock::new(settings.virtual_time, settings.hold_limit),
            inbox: inbox::Inbox::new(&poller),
            reactor: RefCell::new(reactor::Reactor::new(poller, idle)),
            stacks: Pool::current(),
            stack_size: settings.stack_size,
            random: random::Random::new(settings.seed.unwrap_or(0)),
            resumes: Cell::new(0),
            idle,
            pacer: pacer::Pacer::new(repeatable || idle == Idle::Spin),
            chores: Default::default(),
            shuffled: settings.seed.is_some(),
            watchdog: settings.watchdog.map(watchdog::Watchdog::start).transpose()?,
            last_wait: Cell::new(0),
            remote_waits: Cell::new(0),
            spare_nodes: Default::default(),
            phase: Default::default(),
            deadlock: Default::default(),
            foreign_panic: Cell::new(std::thread::panicking()),
        })
    }
}
