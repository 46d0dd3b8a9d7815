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
mod tests {
    use std::hint::black_box;
    use std::panic::{self, Location};
    use std::ptr::NonNull;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::*;
    use crate::sys::stack::root::{self, Job, Pause, Root, Stop};
    use crate::sys::stack::{Owner, StackPool};

    static DEEPEST: AtomicUsize = AtomicUsize::new(0);

    /// Fills 400 KiB of stack with ones, and unwinds from there.
    fn go_deep() {
        fn level(left: usize) {
            let mut frame = [1_u8; 2 * PAGE];
            DEEPEST.store(black_box(&mut frame).as_ptr().expose_provenance(), Relaxed);
            if left == 0 {
                panic::resume_unwind(Box::new(()))
            } else {
                level(left - 1)
            }
            black_box(&frame);
        }
        assert!(panic::catch_unwind(|| level(50)).is_err());
    }

    fn deep_twice(_: NonNull<()>) {
        go_deep();
        root::pause(Pause::Parked);
        go_deep();
    }

    #[test]
    fn a_stack_grows_gives_its_pages_back_while_paused_and_is_used_again() {
        let pool = StackPool::current();
        let mut stack = pool.take(pool.reserve(1 << 20).unwrap());
        let teb = corosensei::stack::Stack::teb_fields;
        assert_eq!(teb(&stack).StackBase - teb(&stack).StackLimit, AT_FIRST);
        for _ in 0..2 {
            let mut root = Root::new(stack);
            let owner = || Owner { kind: &"", name: None, site: Location::caller() };
            // SAFETY: the function ignores its argument.
            let job = unsafe { Job::new(deep_twice, NonNull::dangling()) };
            assert!(root.start(job, owner) == Stop::Parked);
            // SAFETY: the address lies in the part of the stack that is committed, and nothing runs there.
            let deepest_byte =
                || unsafe { (DEEPEST.load(Relaxed) as *const u8).add(PAGE).read_volatile() };
            assert_eq!(deepest_byte(), 1);
            root.discard_dead_pages(&pool, None);
            assert_eq!(deepest_byte(), 0);
            assert!(root.resume() == Stop::Ended);
            stack = root.into_stack();
            assert!(teb(&stack).StackLimit < DEEPEST.load(Relaxed));
        }
    }
}
