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

use std::marker::PhantomData;
use std::sync::atomic::Ordering::{Acquire, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU32};
use std::{convert::Infallible, ptr};

pub(crate) use super::system::forks::{count, is_process_ending, set_in_run, without_forks};
use super::system::forks::{generation, watch_for_forks};

/// Tells this process from each of its forked descendants.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Generation(u32);

impl Generation {
    #[inline]
    pub fn current() -> Generation {
        watch_for_forks();
        Generation(generation())
    }

    /// False in a forked child. A signal handler may ask.
    #[inline]
    pub fn is_current(self) -> bool {
        self.0 == generation()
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
        let mark = generation() + 1;
        self.mark.swap(if is_set { mark } else { 0 }, SeqCst) == mark
    }

    pub fn get(&self) -> bool {
        self.mark.load(SeqCst) == generation() + 1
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
