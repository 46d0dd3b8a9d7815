//! Windows has no call that uses the cache or else refuses, so each of these refuses.

use std::fs::{File, Metadata};
use std::io;
use std::path::Path;

use super::file::{Medium, Status};

pub(crate) fn open(_: &Path) -> Option<io::Result<File>> {
    None
}

pub(crate) fn metadata(_: &Path, _: bool) -> Option<io::Result<Metadata>> {
    None
}

/// Every file counts as remote. Any call on a handle waits for the one before it, a file on a share cannot be told
/// from a local one, and a named pipe or a device cannot be polled.
pub(crate) fn status(_: &File) -> Status {
    Status { medium: Medium::Remote, size: 0 }
}

pub(crate) fn read(_: &File, _: Medium, _: &mut [u8], _: Option<u64>) -> Option<usize> {
    None
}
