//! What the ring can be asked to do with a socket or a file.

#![cfg_attr(not(all(target_os = "linux", feature = "io-uring")), expect(dead_code))]

use std::ffi::CStr;
use std::io;

use super::descriptor::{BorrowedFd, Direction};

pub(crate) enum Request<'a> {
    Receive(&'a mut [u8]),
    Send(&'a [u8]),
    /// It only waits until the socket is ready.
    Ready(Direction),
}

/// An offset is at most `i64::MAX`. The ring could use the file's own position, but it takes no lock on that, and leaves
/// it behind when a write fills the disk part way.
pub(crate) enum FileRequest<'a> {
    /// The result is a new descriptor.
    Open {
        path: &'a CStr,
        flags: i32,
        mode: u32,
    },
    Read {
        file: BorrowedFd<'a>,
        buffer: &'a mut [u8],
        offset: u64,
    },
    Write {
        file: BorrowedFd<'a>,
        bytes: &'a [u8],
        offset: u64,
    },
    Sync {
        file: BorrowedFd<'a>,
        only_data: bool,
    },
    Rename {
        from: &'a CStr,
        to: &'a CStr,
    },
    Remove {
        path: &'a CStr,
        is_folder: bool,
    },
    MakeFolder {
        path: &'a CStr,
    },
    Link {
        original: &'a CStr,
        link: &'a CStr,
        is_symbolic: bool,
    },
}

/// The ring's result for a call that a signal has stopped.
pub(crate) const INTERRUPTED: i32 = -4;

/// What a result of the ring means. `None` if the call has done nothing.
#[inline(always)]
pub(crate) fn outcome(result: i32) -> Option<io::Result<usize>> {
    match -result {
        ..=0 => Some(Ok(result as usize)),
        #[cfg(target_os = "linux")]
        libc::ECANCELED | libc::EINTR | libc::EAGAIN => None,
        error => Some(Err(io::Error::from_raw_os_error(error))),
    }
}

#[cfg(target_os = "linux")]
const _: () = assert!(INTERRUPTED == -libc::EINTR);
