//! A file to and from std's types and descriptors.

use std::fs;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, IntoRawFd, OwnedFd, RawFd};
use std::process::Stdio;

use super::{Backing, File};
use crate::sys::cache;
use crate::sys::descriptor::from_raw_fd;

impl File {
    /// Takes over std's file. A pipe or a device becomes non-blocking, which its duplicates will notice too.
    pub fn from_std(file: fs::File) -> File {
        let file = File::new(cache::status(&file), file, false);
        // It may have duplicates already.
        let _ = file.as_fd();
        file
    }

    /// Turns this into std's file. A pipe or a device is blocking again, unless a clone of it is left.
    pub fn into_std(self) -> fs::File {
        match self.0 {
            Backing::Storage(storage) => storage.into_inner(),
            Backing::Stream(stream) => stream.source.release_any(),
        }
    }
}

impl AsFd for File {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match &self.0 {
            Backing::Storage(storage) => storage.expose().as_fd(),
            Backing::Stream(stream) => stream.source.expose(),
        }
    }
}

impl AsRawFd for File {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

impl IntoRawFd for File {
    fn into_raw_fd(self) -> RawFd {
        self.into_std().into_raw_fd()
    }
}

from_raw_fd!(File);

/// As [`File::from_std`].
impl From<fs::File> for File {
    fn from(file: fs::File) -> File {
        File::from_std(file)
    }
}

/// As [`File::from_std`].
impl From<OwnedFd> for File {
    fn from(fd: OwnedFd) -> File {
        File::from_std(fd.into())
    }
}

/// As [`File::into_std`].
impl From<File> for OwnedFd {
    fn from(file: File) -> OwnedFd {
        file.into_std().into()
    }
}

/// As [`File::into_std`].
impl From<File> for Stdio {
    fn from(file: File) -> Stdio {
        file.into_std().into()
    }
}
