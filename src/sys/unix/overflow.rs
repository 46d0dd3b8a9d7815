//! Turns a fault in a stack's guard into a message and an abort.
//!
//! Any other fault goes to the handler that was there before. The handler neither allocates nor
//! locks. Among a thread's thread-local destructors the signal stack may be gone; an overflow there
//! ends the process with a bare SIGSEGV.

use std::ffi::{c_int, c_void};
use std::sync::{Once, OnceLock};
use std::{io, mem, ptr};

use super::check;
use super::standard::write_error;
use crate::sys::fork::without_forks;
use crate::sys::memory::{GRAIN, Mapping};
use crate::sys::stack::overflow::abort_if_overflowed;

/// A guard raises SIGSEGV on Linux and may raise SIGBUS on macOS.
const SIGNALS: [c_int; 2] = [libc::SIGSEGV, libc::SIGBUS];

static PREVIOUS: [OnceLock<libc::sigaction>; 2] = [const { OnceLock::new() }; 2];

/// Where the handler runs, as the stack that faulted is full. std's is 8 KiB or absent.
pub(crate) struct HandlerStack(Mapping);

/// Installs the handler, once for the process, and gives this thread a stack for it.
pub(crate) fn watch_this_thread() -> io::Result<HandlerStack> {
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
    // SAFETY: the mapping is new, and `HandlerStack` withdraws it before it is unmapped.
    unsafe {
        check(libc::mprotect(mapping.start() as *mut _, GRAIN, libc::PROT_NONE))?;
        check(libc::sigaltstack(&stack, ptr::null_mut()))?;
    }
    Ok(HandlerStack(mapping))
}

impl Drop for HandlerStack {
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
    // SAFETY: this thread is stopped in a handler.
    unsafe { abort_if_overflowed(address, false, write_error) };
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
