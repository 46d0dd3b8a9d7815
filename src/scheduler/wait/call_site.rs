//! Keeping the user's line in dumps, where `#[track_caller]` cannot carry it.

use std::panic::Location;

use crate::scheduler::task::{Site, with_task};

/// Runs a call that is made of several waits, so that dumps show its caller's line for them all. If such
/// calls nest, the outermost wins.
#[track_caller]
pub fn on_behalf_of_caller<T>(call: impl FnOnce() -> T) -> T {
    at_site(Location::caller(), call)
}

/// As [`on_behalf_of_caller`], inside a closure, which has no caller's line of its own.
pub fn at_site<T>(site: Site, call: impl FnOnce() -> T) -> T {
    struct ForgetCaller;
    impl Drop for ForgetCaller {
        fn drop(&mut self) {
            with_task(|_, task| task.set_caller(None));
        }
    }
    let _outermost = with_task(|_, task| {
        task.caller().is_none().then(|| {
            task.set_caller(Some(site));
            ForgetCaller
        })
    });
    call()
}
