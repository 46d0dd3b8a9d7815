//! Waiting for a child to exit.
//!
//! The cheap way is a descriptor in the poller. std's wait needs no descriptor, though, so ours must not use
//! up the last of them. When they are scarce, or the system has no such thing, a small thread waits instead.

use std::process::{Child, ExitStatus};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use super::running::Running;
use crate::io::operation::Effect;
use crate::io::source::Kind;
use crate::io::source::Source;
use crate::retry::retry_until;
use crate::scheduler::{
    ClockHold, Event, FlagSet, Reason, SYSTEM_CALL, Token, WakeFlag, wait_within,
};
use crate::sys::child::{
    ExitDescriptor, Group, are_descriptors_scarce, exit_descriptor, exit_waiter,
};
use crate::sys::descriptor::Direction;
use crate::sys::explain;

const LABEL: &str = "a child to exit";

static KIND: Kind = Kind { labels: [LABEL; 2], is_socket: false, holds_clock: true };

pub(super) enum ExitWatch {
    Descriptor(Source<ExitDescriptor>),
    Thread(Arc<WakeFlag>),
}

impl ExitWatch {
    /// `child` must not have been reaped yet.
    fn new(child: &Child) -> io::Result<ExitWatch> {
        let by_descriptor = |fd| ExitWatch::Descriptor(Source::new(fd, &KIND));
        match exit_descriptor(child) {
            Some(fd) if !are_descriptors_scarce(&fd) => Ok(by_descriptor(fd)),
            fd => ExitWatch::by_thread(child).or_else(|error| fd.map(by_descriptor).ok_or(error)),
        }
    }

    fn by_thread(child: &Child) -> io::Result<ExitWatch> {
        let block = exit_waiter(child)?;
        flag_after(move |_| block()).map(ExitWatch::Thread)
    }
}

/// A flag that a small thread sets once `block` has returned. `block` is given a function that tells whether anyone
/// still waits for the flag.
fn flag_after(block: impl FnOnce(&dyn Fn() -> bool) + Send + 'static) -> io::Result<Arc<WakeFlag>> {
    let flag = Arc::new(WakeFlag::default());
    let theirs = flag.clone();
    let thread = thread::Builder::new().name("turnwise-child".into()).stack_size(128 << 10);
    let started = thread.spawn(move || {
        block(&|| Arc::strong_count(&theirs) > 1);
        theirs.set();
    });
    started.map(|_| flag).map_err(|error| explain("no thread to wait for a child", error))
}

/// Waits until no process of a group is left running. No event tells of that, so a thread keeps looking.
#[track_caller]
pub(super) fn wait_for_group(group: Group, limit: Duration) -> io::Result<()> {
    let has_ended = flag_after(move |is_wanted| {
        let look = || Ok((!is_wanted() || !group.is_running()).then_some(()));
        let _ = retry_until(LABEL, None, look);
    })?;
    let _hold = ClockHold::new();
    Ok(wait_within(&mut FlagSet::new(&has_ended, "a child's group to end"), Some(limit))?)
}

/// The event of `process` having exited. The first call that needs an `ExitWatch` makes one, and leaves it in `watch`
/// for later calls.
pub(super) fn exit_of<'a>(
    process: &'a mut Running,
    watch: &'a mut Option<ExitWatch>,
) -> impl Event<Output = io::Result<ExitStatus>> {
    let watch = match (process.try_wait().transpose(), watch) {
        (Some(known), _) => return Exit::Known(Some(known)),
        (None, Some(watch)) => watch,
        (None, none) => match ExitWatch::new(process.child()) {
            Ok(watch) => none.insert(watch),
            Err(error) => return Exit::Known(Some(Err(error))),
        },
    };
    match watch {
        ExitWatch::Descriptor(source) => {
            let status = |_: &_| process.try_wait()?.ok_or(io::ErrorKind::WouldBlock.into());
            Exit::Descriptor(source.operation(Direction::Read, Effect::Takes, status))
        }
        ExitWatch::Thread(flag) => Exit::Thread(FlagSet::new(flag, LABEL), process, None),
    }
}

enum Exit<'a, D> {
    Known(Option<io::Result<ExitStatus>>),
    Descriptor(D),
    Thread(FlagSet<'a>, &'a mut Running, Option<ClockHold>),
}

impl<D: Event<Output = io::Result<ExitStatus>>> Event for Exit<'_, D> {
    type Output = io::Result<ExitStatus>;

    fn label(&self) -> &'static str {
        LABEL
    }

    fn cost(&self) -> u8 {
        SYSTEM_CALL
    }

    fn attempt(&mut self) -> Option<Self::Output> {
        match self {
            Exit::Known(result) => result.take(),
            Exit::Descriptor(event) => event.attempt(),
            Exit::Thread(flag, process, _) => flag.attempt().map(|()| {
                let is_lost = || io::Error::other("the system refuses to wait for this child");
                process.try_wait()?.ok_or_else(is_lost)
            }),
        }
    }

    fn enlist(&mut self, token: Token) {
        match self {
            Exit::Known(_) => unreachable!("its first attempt succeeds"),
            Exit::Descriptor(event) => event.enlist(token),
            Exit::Thread(flag, _, hold) => {
                *hold = ClockHold::new();
                flag.enlist(token);
            }
        }
    }

    fn delist(&mut self, reason: Reason) -> Option<Self::Output> {
        match self {
            Exit::Known(_) => None,
            Exit::Descriptor(event) => event.delist(reason),
            Exit::Thread(flag, _, hold) => {
                *hold = None;
                flag.delist(reason).and(None)
            }
        }
    }

    fn block_thread(&mut self, until: Option<Instant>) -> Option<Self::Output> {
        match self {
            Exit::Known(_) => None,
            Exit::Descriptor(event) => event.block_thread(until),
            Exit::Thread(flag, ..) => flag.block_thread(until).and(None),
        }
    }
}
