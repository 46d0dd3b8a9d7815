//! Waiting for a child to exit.
//!
//! The cheap way is a descriptor in the poller. std's wait needs no descriptor, though, so ours must not use
//! up the last of them. When they are scarce, or the system has no such thing, a small thread waits instead.

use std::os::fd::OwnedFd;
use std::process::{Child, ExitStatus};
use std::sync::Arc;
use std::{io, thread};

use crate::io::operation::Kind;
use crate::io::source::Source;
use crate::scheduler::time::ClockHold;
use crate::scheduler::wait::{FlagSet, WakeFlag, wait};
use crate::sys::child::{are_descriptors_scarce, block_until_exit, exit_descriptor};
use crate::sys::descriptor::Direction;
use crate::sys::explain;

const LABEL: &str = "a child to exit";

static KIND: Kind = Kind { labels: [LABEL; 2], is_socket: false, holds_clock: true };

pub(super) enum ExitWatch {
    Descriptor(Source<OwnedFd>),
    Thread(Arc<WakeFlag>),
}

impl ExitWatch {
    /// `child` must not have been reaped yet.
    pub fn new(child: &Child) -> io::Result<ExitWatch> {
        let by_descriptor = |fd| ExitWatch::Descriptor(Source::new(fd, &KIND));
        match exit_descriptor(child) {
            Some(fd) if !are_descriptors_scarce(&fd) => Ok(by_descriptor(fd)),
            fd => {
                ExitWatch::by_thread(child.id()).or_else(|error| fd.map(by_descriptor).ok_or(error))
            }
        }
    }

    fn by_thread(pid: u32) -> io::Result<ExitWatch> {
        let flag = Arc::new(WakeFlag::default());
        let exited = flag.clone();
        let thread = thread::Builder::new().name("turnwise-child".into()).stack_size(128 << 10);
        let started = thread.spawn(move || {
            block_until_exit(pid);
            exited.set();
        });
        started.map_err(|error| explain("no thread to wait for a child", error))?;
        Ok(ExitWatch::Thread(flag))
    }

    #[track_caller]
    pub fn wait(&self, child: &mut Child) -> io::Result<ExitStatus> {
        match self {
            ExitWatch::Descriptor(source) => source.perform(Direction::Read, |_| {
                child.try_wait()?.ok_or(io::ErrorKind::WouldBlock.into())
            }),
            ExitWatch::Thread(flag) => {
                let _hold = ClockHold::new();
                wait(&mut FlagSet::new(flag, LABEL))?;
                child.wait()
            }
        }
    }
}
