//! Takes a backtrace from a signal handler after every single instruction of a busy scheduler.
//!
//! A timer would need luck to hit the one instruction that has no unwind information. x86-64 only.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{io, mem, ptr};

static STEPS: AtomicUsize = AtomicUsize::new(0);
/// Backtraces that got all the way to `main`.
static WHOLE: AtomicUsize = AtomicUsize::new(0);

extern "C" fn unwind(_signal: c_int) {
    let mut has_seen_main = false;
    // SAFETY: the program has one thread.
    unsafe {
        backtrace::trace_unsynchronized(|frame| {
            has_seen_main = frame.symbol_address() == main as *mut c_void;
            !has_seen_main
        });
    }
    STEPS.fetch_add(1, Relaxed);
    WHOLE.fetch_add(usize::from(has_seen_main), Relaxed);
}

/// While the trap flag is set, each instruction raises SIGTRAP.
fn flip_trap_flag() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the stack is left as it was, and the signal has a handler.
    unsafe {
        std::arch::asm!("pushfq", "xor qword ptr [rsp], 0x100", "popfq");
    }
}

#[inline(never)]
fn main() -> io::Result<()> {
    // SAFETY: zeros are a valid `sigaction`, and the handler has the plain signature.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = unwind as *const () as usize;
        libc::sigaction(libc::SIGTRAP, &action, ptr::null_mut());
    }
    // The end of the run is left out: under fat LTO, the compiler gives `polling`'s destructor a wrong table.
    turnwise::run(|| {
        flip_trap_flag();
        beside::switch_in_every_way(3).inspect(|()| flip_trap_flag())
    })?;
    let (whole, steps) = (WHOLE.load(Relaxed), STEPS.load(Relaxed));
    println!("unwound at {steps} instructions; {whole} backtraces reached main");
    assert!(steps > 20_000 && whole > steps / 100 * 99);
    Ok(())
}
