//! The guard of a stack, which moves down as the stack grows.
//!
//! ```text
//!  low                                                                high
//!  |     reserved     | kept for a handler | guard pages | in use |
//! ```
//!
//! A touch of a guard page makes Windows commit the next. It learns from the thread's information block where the
//! stack ends, and corosensei writes that at each switch. At the end, Windows opens the pages that were kept for
//! a handler and raises an exception. The reserved range below stops a handler that goes too deep.

use std::io;
use std::ops::Range;

use corosensei::stack::StackTebFields;
use windows_sys::Win32::System::Memory::{PAGE_GUARD, PAGE_READWRITE};

use super::memory::{GRAIN, PAGE, commit, usable_part};
use crate::sys::explain;

/// The range below a stack. The guard pages end there, so that all of the stack can be used.
pub(crate) const SIZE: usize = GRAIN;

/// As much as std keeps on each thread.
const FOR_HANDLER: usize = 20 << 10;

const GUARD_PAGES: usize = 2 * PAGE + FOR_HANDLER;

/// How much is committed at first. It holds the header and the first frames, which are written before Windows knows of
/// the stack.
const AT_FIRST: usize = 2 * PAGE;

pub(crate) struct Guard;

impl Guard {
    /// Commits the top of `stack`, and the guard pages below that.
    ///
    /// # Safety
    ///
    /// The stack and the [`SIZE`] bytes below it lie in a mapping of the caller's, and hold no live value.
    pub unsafe fn install(stack: Range<usize>) -> io::Result<Guard> {
        let limit = stack.end - AT_FIRST;
        // SAFETY: the caller's promise.
        let committed = unsafe {
            commit(limit..stack.end, PAGE_READWRITE)
                .and_then(|()| commit(limit - GUARD_PAGES..limit, PAGE_READWRITE | PAGE_GUARD))
        };
        committed.map(|()| Guard).map_err(|error| explain("its first pages are refused", error))
    }

    pub fn is_marker(&self) -> bool {
        false
    }
}

/// What Windows must be told of a stack that has a guard.
pub(crate) fn describe(stack: Range<usize>) -> StackTebFields {
    let end = stack.start - GUARD_PAGES - PAGE;
    StackTebFields {
        StackBase: stack.end,
        StackLimit: usable_part(end..stack.end).start,
        DeallocationStack: end,
        GuaranteedStackBytes: FOR_HANDLER,
    }
}

#[cfg(test)]
mod tests;
