//! How each part of the scheduler finds its own state, without knowing the parts above it.
//!
//! A part keeps a pointer to its state in a thread-local, for as long as a run lasts. No thread-local owns the state,
//! because `process::exit` runs their destructors on the calling task's stack, and they must not free that stack.
//!
//! A closure that is given to [`with`] must not call user code. User code can suspend a coroutine, and resume it after the
//! run has ended. That is why nothing outside the scheduler can call these functions. The closure may pause its task,
//! since a run outlives all its tasks.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr;
use std::thread::LocalKey;

/// Null outside a run.
pub struct Current<T>(Cell<*const T>);

impl<T> Current<T> {
    pub const fn none() -> Current<T> {
        Current(Cell::new(ptr::null()))
    }
}

/// Makes `state` the current one. Whoever frees it must first set `None`.
pub fn set<T>(place: &'static LocalKey<Current<T>>, state: Option<&'static T>) {
    place.with(|current| current.0.set(state.map_or(ptr::null(), ptr::from_ref)));
}

/// Null outside a run.
#[inline]
pub fn pointer<T>(place: &'static LocalKey<Current<T>>) -> *const T {
    place.with(|current| current.0.get())
}

/// Calls `work` if this thread is inside a run.
#[inline(always)]
pub fn with<T, R>(place: &'static LocalKey<Current<T>>, work: impl FnOnce(&T) -> R) -> Option<R> {
    // SAFETY: the state is not freed while the pointer is set, and by the module's rule `work` ends before the run does.
    let state = unsafe { pointer(place).as_ref() }?;
    Some(work(state))
}
