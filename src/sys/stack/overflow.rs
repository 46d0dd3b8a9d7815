//! Turns a fault in a stack's guard into a message and an abort.
//!
//! Any other fault goes to the handler that was there before. The handler neither allocates nor
//! locks. Among a thread's thread-local destructors the signal stack may be gone; an overflow there
//! ends the process with a bare SIGSEGV.

use std::ffi::{c_int, c_void};
use std::fmt::{self, Write};
use std::sync::{Once, OnceLock};
use std::{io, mem, ptr};

use super::slab::{Bounds, Owner};
use crate::sys::check;
use crate::sys::fork::without_forks;
use crate::sys::memory::{GRAIN, Mapping};

/// A guard raises SIGSEGV on Linux and may raise SIGBUS on macOS.
const SIGNALS: [c_int; 2] = [libc::SIGSEGV, libc::SIGBUS];

static PREVIOUS: [OnceLock<libc::sigaction>; 2] = [const { OnceLock::new() }; 2];

/// Where the handler runs, as the stack that faulted is full. std's is 8 KiB or absent.
pub(super) struct SignalStack(Mapping);

/// Installs the handler, once for the process, and gives this thread a stack for it.
pub(super) fn watch_this_thread() -> io::Result<SignalStack> {
    static INSTALL: Once = Once::new();
    let install = || {
        for (signal, previous) in SIGNALS.into_iter().zip(&PREVIOUS) {
            // SAFETY: zeros are a valid `sigaction`, and `handle` has the SA_SIGINFO signature.
            unsafe {
                let mut action: libc::sigaction = mem::zeroed();
                libc::sigaction(signal, ptr::null(), &mut action);
                previous.get_or_init(|| action);
                action.sa_sigaction = handle as *const () as usize;
                action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
                libc::sigaction(signal, &action, ptr::null_mut());
            }
        }
    };
    if !INSTALL.is_completed() {
        without_forks(|| INSTALL.call_once(install));
    }
    let mapping = Mapping::new(3 * GRAIN)?;
    let stack =
        libc::stack_t { ss_sp: (mapping.start() + GRAIN) as _, ss_flags: 0, ss_size: 2 * GRAIN };
    // SAFETY: the mapping is new, and `SignalStack` withdraws it before it is unmapped.
    unsafe {
        check(libc::mprotect(mapping.start() as *mut _, GRAIN, libc::PROT_NONE))?;
        check(libc::sigaltstack(&stack, ptr::null_mut()))?;
    }
    Ok(SignalStack(mapping))
}

impl Drop for SignalStack {
    fn drop(&mut self) {
        // SAFETY: zeros are a valid `stack_t`, and disabling hands the kernel no memory.
        unsafe {
            let mut current: libc::stack_t = mem::zeroed();
            libc::sigaltstack(ptr::null(), &mut current);
            if self.0.contains(current.ss_sp as usize) {
                current.ss_flags = libc::SS_DISABLE;
                libc::sigaltstack(&current, ptr::null_mut());
            }
        }
    }
}

extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a valid `siginfo_t` to an SA_SIGINFO handler.
    let address = unsafe { (*info).si_addr() } as usize;
    // The address decides: `si_code` differs between the two kinds of guard.
    if let Some(bounds) = Bounds::find(address).filter(|bounds| address < bounds.bottom)
        // SAFETY: the only thread that could change the stack is stopped in this handler.
        && let Some(owner) = unsafe { bounds.owner() }
    {
        let _ = describe(owner, bounds.size);
        std::process::abort();
    }
    let Some(previous) = PREVIOUS[usize::from(signal != SIGNALS[0])].get() else { return };
    // SAFETY: a handler is called with the signature that its flags declare.
    unsafe {
        match previous.sa_sigaction {
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::sigaction(signal, previous, ptr::null_mut());
                libc::raise(signal);
            }
            handler if previous.sa_flags & libc::SA_SIGINFO != 0 => {
                type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
                mem::transmute::<usize, Handler>(handler)(signal, info, context);
            }
            handler => mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal),
        }
    }
}

fn describe(Owner { kind, name, site }: &Owner, size: usize) -> fmt::Result {
    write!(RawStderr, "\nturnwise: {kind} ")?;
    if let Some(name) = name {
        write!(RawStderr, "{name:?} ")?;
    }
    writeln!(RawStderr, "(spawned at {site}) overflowed its stack of {} KiB", size >> 10)?;
    writeln!(
        RawStderr,
        "Raise it with task::Builder::stack_size, Builder::stack_size (every task) or \
         Coroutine::with_stack_size."
    )
}

/// Standard error without std's lock, which the faulting code may hold.
struct RawStderr;

impl Write for RawStderr {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        // SAFETY: the pointer and length come from a live `str`.
        let written = unsafe { libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len()) };
        check(written).map(drop).map_err(|_| fmt::Error)
    }
}
