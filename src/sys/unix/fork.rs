//! Keeping a forked child's state apart from its parent's.
//!
//! The child has a copy of every value, but none of the other threads. A lock that one of them held stays
//! locked, a queue that one served is never served, and each descriptor is still the parent's too. So all
//! state of the whole process is one of these:
//!
//! - a plain atomic;
//! - a [`PerProcess`], which the child makes anew;
//! - marked with its [`Generation`], so that the child can leave it alone;
//! - set up [`without_forks`], so that the child never sees it half done.
//!
//! A fork inside a run is different. If that child goes on at all, it does so in its parent's place, with
//! tasks that wait on the old poller and the old signals. So it counts as the same process.

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};
use std::{convert::Infallible, mem, ptr, thread};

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
fn watch_for_forks() {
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

/// Tells this process from each of its forked descendants.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Generation(u32);

impl Generation {
    #[inline]
    pub fn current() -> Generation {
        watch_for_forks();
        Generation(FORKS.load(Relaxed))
    }

    /// False in a forked child. A signal handler may ask.
    #[inline]
    pub fn is_current(self) -> bool {
        self.0 == FORKS.load(Relaxed)
    }
}

/// A flag that a forked child finds clear. A signal handler may use it.
#[derive(Default)]
pub(crate) struct ProcessFlag {
    /// Zero, or one more than the generation that set it.
    mark: AtomicU32,
}

impl ProcessFlag {
    pub fn replace(&self, is_set: bool) -> bool {
        let mark = FORKS.load(Relaxed) + 1;
        self.mark.swap(if is_set { mark } else { 0 }, SeqCst) == mark
    }

    pub fn get(&self) -> bool {
        self.mark.load(SeqCst) == FORKS.load(Relaxed) + 1
    }
}

/// A value that is made on first use, and again in each forked child. The child leaks the parent's.
pub(crate) struct PerProcess<T> {
    /// Null, or from `Box::into_raw`. Only the drop frees it.
    latest: AtomicPtr<(Generation, T)>,
    /// Threads share it on the same terms as a `OnceLock`.
    owns: PhantomData<std::sync::OnceLock<T>>,
}

impl<T> PerProcess<T> {
    pub const fn new() -> PerProcess<T> {
        PerProcess { latest: AtomicPtr::new(ptr::null_mut()), owns: PhantomData }
    }

    pub fn get(&self, make: impl FnOnce() -> T) -> &T {
        let Ok(value) = self.try_get(|| Ok::<T, Infallible>(make()));
        value
    }

    /// If threads race, each may call `make`. One value stands, and the others are dropped.
    pub fn try_get<E>(&self, make: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
        let old = self.latest.load(Acquire);
        if let Some(value) = self.existing() {
            return Ok(value);
        }
        let new = Box::into_raw(Box::new((Generation::current(), make()?)));
        if self.latest.compare_exchange(old, new, SeqCst, SeqCst).is_err() {
            // SAFETY: nobody else has seen `new`.
            drop(unsafe { Box::from_raw(new) });
        }
        Ok(self.existing().expect("this process has stored a value"))
    }

    /// The value, if this process has made it. A signal handler may ask.
    pub fn existing(&self) -> Option<&T> {
        // SAFETY: what has been in `latest` lives for as long as `self`.
        let (made_in, value) = unsafe { self.latest.load(SeqCst).as_ref() }?;
        made_in.is_current().then_some(value)
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        let latest = *self.latest.get_mut();
        if !latest.is_null() {
            // SAFETY: it came from a box, and nothing borrows it any more.
            drop(unsafe { Box::from_raw(latest) });
        }
    }
}
