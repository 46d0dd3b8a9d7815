//! Finding out, from another thread, which task a scheduler is running.
//!
//! It reads the pointer that the dispatcher keeps anyway. So being watched costs a turn nothing.

#![allow(unsafe_code)]

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Acquire;

use crate::scheduler::task::{Site, Task, place_of_task};

/// A task's number and spawn site. `None` while the dispatcher does work of its own.
pub(super) type Running = Option<(u64, Site)>;

pub(super) struct RunningReader(*const AtomicPtr<Task>);

// SAFETY: it reaches nothing but atomics.
unsafe impl Send for RunningReader {}

impl RunningReader {
    pub fn of_this_thread() -> RunningReader {
        RunningReader(place_of_task())
    }

    /// # Safety
    ///
    /// Until this returns, that thread lives, and frees no task's record.
    pub unsafe fn read(&self) -> Running {
        // SAFETY: the caller's promise. A record is whole before it first runs, by the fence in the table. The reference
        // covers only its `origin`, which is made of atomics.
        unsafe {
            let task = (*self.0).load(Acquire);
            let origin = (!task.is_null()).then(|| &(*task).origin)?;
            Some((origin.id(), origin.site()))
        }
    }
}
