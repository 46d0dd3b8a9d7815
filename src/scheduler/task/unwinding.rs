//! Whether the running task is unwinding from a panic.
//!
//! `thread::panicking()` speaks of the whole thread. If a task switched while it unwound, other tasks
//! would seem to panic too, and would poison the std locks that they release. So a task that unwinds
//! does not switch, except at the end of a scope, where it must. While such a task is parked, the
//! thread's panic is *foreign* to whoever runs.

use std::cell::Cell;
use std::thread;

pub struct Unwinding {
    is_foreign: Cell<bool>,
}

impl Unwinding {
    /// A run that begins during a panic treats that one as foreign.
    pub fn new() -> Unwinding {
        Unwinding { is_foreign: Cell::new(thread::panicking()) }
    }

    #[inline]
    pub fn is_running_task(&self) -> bool {
        thread::panicking() && !self.is_foreign.get()
    }

    pub fn is_foreign(&self) -> bool {
        self.is_foreign.get()
    }

    /// Notes that any panic is foreign from here on: the running task parks whether it is unwinding or not, or a step begins.
    pub fn note_switch(&self) {
        self.is_foreign.set(thread::panicking());
    }

    /// Call this between turns, to notice that the foreign panic has been caught.
    #[inline]
    pub fn refresh(&self) {
        if self.is_foreign.get() {
            self.is_foreign.set(thread::panicking());
        }
    }
}
