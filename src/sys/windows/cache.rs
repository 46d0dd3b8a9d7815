//! Windows has no call that uses the cache or else refuses, so each of these refuses.

use std::fs::{File, Metadata};
use std::io;
use std::path::Path;

use windows_sys::Win32::Storage::FileSystem::FILE_TYPE_DISK;

use super::file::{Medium, Status, kind_of};

pub(crate) fn open(_: &Path) -> Option<io::Result<File>> {
    None
}

pub(crate) fn metadata(_: &Path, _: bool) -> Option<io::Result<Metadata>> {
    None
}

/// A named pipe or a device cannot be polled, so every call on one goes to a thread.
pub(crate) fn status(file: &File) -> Status {
    match kind_of(file) {
        FILE_TYPE_DISK => {
            Status { medium: Medium::Disk, size: file.metadata().map_or(0, |it| it.len()) }
        }
        _ => Status { medium: Medium::Remote, size: 0 },
    }
}

pub(crate) fn read(_: &File, _: Medium, _: &mut [u8], _: Option<u64>) -> Option<usize> {
    None
}
