//! The message about a stack that has overflowed.

use std::fmt::{self, Write};
use std::io;

use super::slab::{Bounds, Owner};

/// If `address` lies in the guard of a stack that is in use, says whose that is and aborts. With `has_told`, the system
/// has reported an overflow, so any address in the stack will do. This neither allocates nor locks, and `write` must
/// reach standard error without std's lock, which the faulting code may hold.
///
/// # Safety
///
/// The caller is the handler of a fault on this thread.
pub(crate) unsafe fn abort_if_overflowed(
    address: usize,
    has_told: bool,
    write: fn(&str) -> io::Result<()>,
) {
    if let Some(bounds) = Bounds::find(address).filter(|bounds| has_told || address < bounds.bottom)
        // SAFETY: the only thread that could change the stack is stopped in the handler.
        && let Some(owner) = unsafe { bounds.owner() }
    {
        let _ = describe(owner, bounds.size, &mut Unbuffered(write));
        std::process::abort();
    }
}

fn describe(Owner { kind, name, site }: &Owner, size: usize, out: &mut Unbuffered) -> fmt::Result {
    write!(out, "\nturnwise: {kind} ")?;
    if let Some(name) = name {
        write!(out, "{name:?} ")?;
    }
    writeln!(out, "(spawned at {site}) overflowed its stack of {} KiB", size >> 10)?;
    writeln!(
        out,
        "Raise it with task::Builder::stack_size, Builder::stack_size (every task) or \
         Coroutine::with_stack_size."
    )
}

struct Unbuffered(fn(&str) -> io::Result<()>);

impl Write for Unbuffered {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0(text).map_err(|_| fmt::Error)
    }
}
