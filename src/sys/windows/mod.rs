//! Windows.

pub(crate) mod cache;
pub(crate) mod child;
mod console;
pub(crate) mod descriptor;
pub(crate) mod file;
pub(super) mod forks;
pub(super) mod guard;
pub(crate) mod memory;
pub(super) mod overflow;
pub(crate) mod pipe;
pub(super) mod selector;
mod shutdowns;
pub(crate) mod signal;
pub(crate) mod socket;
pub(crate) mod standard;
pub(crate) mod thread_clock;
mod traits;
mod write_behind;

use std::io;

/// Turns a call's `FALSE` into the thread's last error.
fn check(succeeded: windows_sys::core::BOOL) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn has_code(error: &io::Error, code: u32) -> bool {
    error.raw_os_error() == Some(code as i32)
}
