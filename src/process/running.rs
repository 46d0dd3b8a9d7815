//! A process that has been started: whom its signals go to, and when it is reaped.
//!
//! An id may be given to another process once its owner has been reaped. So a lone child is never signalled after
//! that, and the leader of a group is not reaped before the drop.

use std::process::{Child, ExitStatus};
use std::{fmt, io};

use super::reaper;
use crate::signal::Signal;
use crate::sys::child::{hasten_group, peek_at_status, send_signal, signal_group};
use crate::sys::fork::Generation;

/// How far a kill reaches, and whether a drop is one.
#[derive(Clone, Copy, Default)]
pub(super) struct Killing {
    pub reaches_group: bool,
    /// Unless it is chosen, a drop kills only a group.
    pub on_drop: Option<bool>,
}

pub(super) struct Running {
    /// `Some` until the drop.
    inner: Option<Child>,
    id: u32,
    killing: Killing,
    started_in: Generation,
}

impl Running {
    pub fn new(inner: Child, killing: Killing) -> Running {
        if killing.reaches_group {
            hasten_group(&inner);
        }
        Running { id: inner.id(), inner: Some(inner), killing, started_in: Generation::current() }
    }

    pub fn id(&self) -> u32 {
        self.id
    }

    pub fn leads_group(&self) -> bool {
        self.killing.reaches_group
    }

    pub fn child(&mut self) -> &mut Child {
        self.inner.as_mut().expect("only the drop takes the child")
    }

    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        if self.leads_group() { peek_at_status(self.child()) } else { self.child().try_wait() }
    }

    pub fn kill(&mut self) -> io::Result<()> {
        match self.leads_group() {
            true => signal_group(self.child(), libc::SIGKILL),
            false => self.child().kill(),
        }
    }

    pub fn signal(&mut self, signal: Signal) -> io::Result<()> {
        if self.leads_group() {
            return signal_group(self.child(), signal.number());
        }
        match self.try_wait()? {
            Some(_) => Ok(()),
            None => send_signal(self.child(), signal.number()),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.started_in.is_current() {
            if self.killing.on_drop.unwrap_or(self.leads_group()) {
                let _ = self.kill();
            }
            self.inner.take().into_iter().for_each(reaper::reap);
        }
    }
}

impl fmt::Debug for Running {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id.fmt(f)
    }
}
