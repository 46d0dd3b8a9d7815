//! What the ring can be asked to do with a socket or a file.

#![cfg_attr(not(all(target_os = "linux", feature = "io-uring")), expect(dead_code))]

use std::ffi::CStr;
use std::os::fd::BorrowedFd;

use super::descriptor::Direction;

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
