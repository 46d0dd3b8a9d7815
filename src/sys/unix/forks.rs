//! Counting forks, and holding them off.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::{mem, ptr, thread};

static FORKS: AtomicU32 = AtomicU32::new(0);

/// As `FORKS`, but it counts a fork inside a run too.
static ALL_FORKS: AtomicU32 = AtomicU32::new(0);

/// Set during a fork, and during [`without_forks`].
static IS_BUSY: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_IN_RUN: Cell<bool> = const { Cell::new(false) };
    /// The thread's own signal mask, while it forks.
    static MASK_BEFORE_FORK: Cell<Option<libc::sigset_t>> = const { Cell::new(None) };
}

pub(crate) fn set_in_run(is_in_run: bool) {
    IS_IN_RUN.set(is_in_run);
}

fn become_busy() {
    while IS_BUSY.swap(true, Acquire) {
        thread::yield_now();
    }
}

/// Signals are held back, or one that is sent to the child at once would count as the parent's.
extern "C" fn before_fork() {
    if MASK_BEFORE_FORK.get().is_none() {
        // SAFETY: zeros are a valid set, and each pointer is to a local.
        unsafe {
            let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut before);
            MASK_BEFORE_FORK.set(Some(before));
        }
        become_busy();
    }
}

extern "C" fn after_fork() {
    if let Some(mask) = MASK_BEFORE_FORK.take() {
        IS_BUSY.store(false, Release);
        // SAFETY: the pointer is to a local.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &mask, ptr::null_mut()) };
    }
}

extern "C" fn after_fork_in_child() {
    ALL_FORKS.fetch_add(1, Relaxed);
    if MASK_BEFORE_FORK.get().is_some() && !IS_IN_RUN.get() {
        FORKS.fetch_add(1, Relaxed);
    }
    after_fork();
}

/// A `Once` would not do: a child that was forked while it ran would wait for it for ever. So threads that
/// race may each register the handlers, and a handler does nothing the second time.
#[inline]
pub(crate) fn watch_for_forks() {
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHING.load(Acquire) {
        // SAFETY: the handlers use only atomics, plain thread-locals and calls that are safe around a fork.
        unsafe {
            libc::pthread_atfork(Some(before_fork), Some(after_fork), Some(after_fork_in_child))
        };
        IS_WATCHING.store(true, Release);
    }
}

/// Makes other threads wait with their forks until `work` is done. It must be short, and must not fork or
/// call this again.
pub(crate) fn without_forks<T>(work: impl FnOnce() -> T) -> T {
    struct End;
    impl Drop for End {
        fn drop(&mut self) {
            IS_BUSY.store(false, Release);
        }
    }
    watch_for_forks();
    become_busy();
    let _end = End;
    work()
}

/// A number that differs in every forked child, even in one that goes on in its parent's place.
#[inline]
pub(crate) fn count() -> u32 {
    watch_for_forks();
    ALL_FORKS.load(Relaxed)
}

/// As [`count`], but a child that goes on in its parent's place has the parent's. A signal handler may ask.
#[inline]
pub(crate) fn generation() -> u32 {
    FORKS.load(Relaxed)
}

/// Whether the system has ended the other threads, wherever they stood. Unix leaves them until the process has gone.
pub(crate) fn is_process_ending() -> bool {
    false
}
