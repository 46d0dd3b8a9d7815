//! Opening a file without waiting for its other end, and telling what has been opened.

use std::ffi::CStr;
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::fd::FromRawFd;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use rustix::fs::OFlags;

pub(crate) use crate::sys::findings::{Flags, Medium, Status};
use crate::sys::open_settings::OpenSettings;
use crate::sys::request::FileRequest;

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
    /// A file that is made gets no more than these.
    pub fn with_permissions(mut self, permissions: &Permissions) -> OpenSettings {
        self.system.mode = permissions.mode();
        self
    }

    /// Has `ring` open `path`. `None` if it has not.
    ///
    /// # Safety
    ///
    /// A number that `ring` gives is the kernel's result for the request.
    pub unsafe fn open_on_ring(
        &self,
        path: &CStr,
        ring: impl FnOnce(FileRequest<'_>) -> Option<io::Result<usize>>,
    ) -> Option<io::Result<File>> {
        let opened =
            ring(FileRequest::Open { path, flags: self.flags()?, mode: self.system.mode })?;
        // SAFETY: the kernel has just made this descriptor, and has told nobody else.
        Some(opened.map(|fd| unsafe { File::from_raw_fd(fd as _) }))
    }

    /// Whether it asks only to read, in the usual way.
    pub fn is_plain_read(&self) -> bool {
        !self.writes() && self.system.custom_flags == 0 && self.flags().is_some()
    }

    /// A named pipe is then opened at once, or not at all.
    pub fn nonblocking(mut self) -> OpenSettings {
        self.system.custom_flags |= libc::O_NONBLOCK;
        self
    }

    /// The flags that std would pass. `None` if it would refuse these settings.
    fn flags(&self) -> Option<i32> {
        let access = match (self.read, self.writes()) {
            (true, true) => libc::O_RDWR,
            (false, true) => libc::O_WRONLY,
            (true, false) if !(self.truncate || self.create || self.create_new) => libc::O_RDONLY,
            _ => return None,
        };
        let only_if = |is_set, flag| if is_set { flag } else { 0 };
        let creation = match self.create_new {
            true => libc::O_CREAT | libc::O_EXCL,
            false if self.append && self.truncate => return None,
            false => only_if(self.create, libc::O_CREAT) | only_if(self.truncate, libc::O_TRUNC),
        };
        let others =
            only_if(self.append, libc::O_APPEND) | self.system.custom_flags & !libc::O_ACCMODE;
        Some(libc::O_CLOEXEC | access | creation | others)
    }

    pub fn is_nonblocking(&self) -> bool {
        self.system.custom_flags & libc::O_NONBLOCK != 0
    }
}

/// Whether a non-blocking open has failed where a blocking one would wait: for a named pipe's reader, or for another
/// process to give up its lease. This may block.
pub(crate) fn would_open_wait(path: &Path, error: &io::Error) -> bool {
    let is_at_pipe = || fs::metadata(path).is_ok_and(|it| is_pipe(&it));
    error.kind() == io::ErrorKind::WouldBlock || lacks_other_end(error) && is_at_pipe()
}

pub(crate) fn lacks_other_end(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::ENXIO)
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
    Flags { writes, appends: flags.contains(OFlags::APPEND), uses_cache }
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
