//! Opening a file without waiting for its other end, and telling what has been opened.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use rustix::fs::OFlags;

pub(crate) use crate::sys::findings::{Flags, Medium, Status};
use crate::sys::open_settings::OpenSettings;

/// The part of [`OpenSettings`] that only this system has.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SystemSettings {
    pub mode: u32,
    pub custom_flags: i32,
}

impl Default for SystemSettings {
    fn default() -> SystemSettings {
        SystemSettings { mode: 0o666, custom_flags: 0 }
    }
}

impl SystemSettings {
    pub fn add_to(self, options: &mut fs::OpenOptions) {
        options.mode(self.mode).custom_flags(self.custom_flags);
    }
}

impl OpenSettings {
    /// A new file gets at most these permissions.
    pub fn with_permissions(mut self, permissions: &Permissions) -> OpenSettings {
        self.system.mode = permissions.mode();
        self
    }

    /// Whether it asks only to read, in the usual way.
    pub fn is_plain_read(&self) -> bool {
        let changes_file = self.writes() || self.truncate || self.create || self.create_new;
        self.read && !changes_file && self.system.custom_flags == 0
    }

    /// A named pipe is then opened at once, or not at all.
    pub fn nonblocking(mut self) -> OpenSettings {
        self.system.custom_flags |= libc::O_NONBLOCK;
        self
    }

    pub fn is_nonblocking(&self) -> bool {
        self.system.custom_flags & libc::O_NONBLOCK != 0
    }
}

/// Whether a non-blocking open has failed where a blocking one would wait: for a named pipe's reader, or for another
/// process to give up its lease. This may block.
pub(crate) fn would_open_wait(path: &Path, error: &io::Error) -> bool {
    let is_at_pipe = || fs::metadata(path).is_ok_and(|it| is_pipe(&it));
    let lacks_reader = error.raw_os_error() == Some(libc::ENXIO);
    error.kind() == io::ErrorKind::WouldBlock || lacks_reader && is_at_pipe()
}

/// Gives a stored file the flags that std's would have.
pub(crate) fn settle_flags(file: &File, keeps_nonblocking: bool) -> Flags {
    let Ok(flags) = rustix::fs::fcntl_getfl(file) else { return Flags::default() };
    if flags.contains(OFlags::NONBLOCK) && !keeps_nonblocking {
        let _ = rustix::fs::fcntl_setfl(file, flags - OFlags::NONBLOCK);
    }
    #[cfg(target_os = "linux")]
    let uses_cache = !flags.contains(OFlags::DIRECT);
    #[cfg(not(target_os = "linux"))]
    let uses_cache = true;
    let writes = flags.intersects(OFlags::WRONLY | OFlags::RDWR);
    Flags { writes, uses_cache }
}

/// An eventfd, a timerfd and the like have no type at all.
pub(super) fn is_stream(mode: libc::mode_t) -> bool {
    !matches!(mode & libc::S_IFMT, libc::S_IFREG | libc::S_IFDIR | libc::S_IFBLK | libc::S_IFLNK)
}

pub(crate) fn is_pipe(metadata: &Metadata) -> bool {
    metadata.file_type().is_fifo()
}

/// Whether the file has no name left, so that closing it frees it.
pub(crate) fn is_removed(metadata: &Metadata) -> bool {
    metadata.nlink() == 0
}

pub(crate) fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    file.read_at(buffer, offset)
}

pub(crate) fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<usize> {
    file.write_at(bytes, offset)
}
