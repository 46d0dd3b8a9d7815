//! What stands in for the calls on the cache where the system has none: each refuses.

use std::fs::{File, Metadata};
use std::io;
use std::path::Path;

use super::file::{Medium, Status, is_stream};

pub(crate) fn open(_: &Path) -> Option<io::Result<File>> {
    None
}

pub(crate) fn metadata(_: &Path, _: bool) -> Option<io::Result<Metadata>> {
    None
}

pub(crate) fn status(file: &File) -> Status {
    match rustix::fs::fstat(file) {
        Ok(it) if is_stream(it.st_mode) => Status { medium: Medium::Stream, size: 0 },
        found => Status { medium: Medium::Disk, size: found.map_or(0, |it| it.st_size as u64) },
    }
}

pub(crate) fn read(_: &File, _: Medium, _: &mut [u8], _: Option<u64>) -> Option<usize> {
    None
}
