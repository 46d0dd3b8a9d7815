//! Opening a file, and telling what has been opened. No open waits for another process here.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::windows::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use windows_sys::Win32::Storage::FileSystem::{
    FILE_SHARE_DELETE, FILE_SHARE_READ, FILE_SHARE_WRITE,
};

pub(crate) use crate::sys::findings::{Flags, Medium, Status};
use crate::sys::open_settings::OpenSettings;

/// The part of [`OpenSettings`] that only this system has.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SystemSettings {
    pub share_mode: u32,
    pub custom_flags: u32,
}

impl Default for SystemSettings {
    fn default() -> SystemSettings {
        SystemSettings {
            share_mode: FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
            custom_flags: 0,
        }
    }
}

impl SystemSettings {
    pub fn add_to(self, options: &mut fs::OpenOptions) {
        options.share_mode(self.share_mode).custom_flags(self.custom_flags);
    }
}

impl OpenSettings {
    /// A new file gets its folder's permissions.
    pub fn with_permissions(self, _: &Permissions) -> OpenSettings {
        self
    }

    pub fn is_plain_read(&self) -> bool {
        false
    }

    pub fn nonblocking(self) -> OpenSettings {
        self
    }

    pub fn is_nonblocking(&self) -> bool {
        false
    }
}

pub(crate) fn would_open_wait(_: &Path, _: &io::Error) -> bool {
    false
}

/// No call on Windows depends on the flags.
pub(crate) fn settle_flags(_: &File, _: bool) -> Flags {
    Flags::default()
}

pub(crate) fn is_pipe(_: &Metadata) -> bool {
    false
}

pub(crate) fn is_removed(_: &Metadata) -> bool {
    false
}

/// It moves the file's position, as every read does here.
pub(crate) fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    file.seek_read(buffer, offset)
}

pub(crate) fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<usize> {
    file.seek_write(bytes, offset)
}
