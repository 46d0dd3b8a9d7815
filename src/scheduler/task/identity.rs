//! The ways to name a task.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

/// A line of the user's code.
pub type Site = &'static Location<'static>;

/// Which task this is. It prints as `task 3 "name" (spawned at src/main.rs:7:5)`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Identity {
    /// Counts from 1 in each run, in order of spawning.
    pub id: u64,
    /// The name from [`Builder::name`](crate::task::Builder::name).
    pub name: Option<Arc<str>>,
    /// The call that spawned the task.
    pub spawned_at: &'static Location<'static>,
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "task {}", self.id)?;
        if let Some(name) = &self.name {
            write!(f, " {name:?}")?;
        }
        write!(f, " (spawned at {})", self.spawned_at)
    }
}

/// A record's place in the table. It names a task only while that task is alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot(u32);

impl Slot {
    #[inline]
    pub(in crate::scheduler) fn new(index: usize) -> Slot {
        Slot(index as u32)
    }

    #[inline]
    pub(in crate::scheduler) fn index(self) -> usize {
        self.0 as usize
    }
}

/// Which run list a task belongs on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Foreground,
    Background,
}
