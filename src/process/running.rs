//! A process that has been started: whom its signals go to, and when it is reaped.
//!
//! An id may be given to another process once its owner has been reaped. So a child that leads no group is never
//! signalled after that, and the leader of a group is not reaped before the drop.

use std::process::{Child, Command, ExitStatus};
use std::{fmt, io};

use super::reaper;
use crate::sys::child::{Group, Placement};
use crate::sys::fork::Generation;

/// Whether a kill reaches the child's group, and whether a drop kills.
#[derive(Clone, Copy, Default)]
pub(super) struct Killing {
    pub reaches_group: bool,
    /// With `None`, a drop kills only if `reaches_group` is set.
    pub on_drop: Option<bool>,
}

pub(super) struct Running {
    /// `Some` until the drop.
    inner: Option<Child>,
    id: u32,
    group: Option<Group>,
    kills_on_drop: bool,
    started_in: Generation,
}

impl Running {
    pub fn start(
        command: &mut Command,
        killing: Killing,
        placement: Placement,
    ) -> io::Result<Running> {
        let (inner, group) = match killing.reaches_group {
            true => {
                Group::start(command, placement).map(|(leader, group)| (leader, Some(group)))?
            }
            false => (command.spawn()?, None),
        };
        let (id, kills_on_drop) = (inner.id(), killing.on_drop.unwrap_or(killing.reaches_group));
        Ok(Running {
            id,
            inner: Some(inner),
            group,
            kills_on_drop,
            started_in: Generation::current(),
        })
    }

    pub fn id(&self) -> u32 {
        self.id
    }

    /// The group that the child leads.
    pub fn group(&self) -> Option<Group> {
        self.group.clone()
    }

    pub fn child(&mut self) -> &mut Child {
        self.inner.as_mut().expect("only the drop takes the child")
    }

    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        match self.group() {
            Some(group) => group.leader_status(self.child()),
            None => self.child().try_wait(),
        }
    }

    pub fn kill(&mut self) -> io::Result<()> {
        match self.group() {
            Some(group) => group.kill(self.child()),
            None => self.child().kill(),
        }
    }

    #[cfg(unix)]
    pub fn signal(&mut self, signal: std::ffi::c_int) -> io::Result<()> {
        use crate::sys::child::{send_signal, signal_group};

        if self.group.is_some() {
            return signal_group(self.child(), signal);
        }
        match self.try_wait()? {
            Some(_) => Ok(()),
            None => send_signal(self.child(), signal),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.started_in.is_current() {
            if self.kills_on_drop {
                let _ = self.kill();
            }
            if let Some(child) = self.inner.take() {
                reaper::reap(child);
            }
        }
    }
}

impl fmt::Debug for Running {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id.fmt(f)
    }
}
