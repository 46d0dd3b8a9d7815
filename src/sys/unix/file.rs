//! Opening a file without waiting for its other end, and telling what has been opened.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;

use rustix::fs::OFlags;

/// Where a file's bytes are, which decides how to reach them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) enum Medium {
    /// A pipe, a socket or a terminal. It can be polled, and a call may have to wait for ever.
    Stream,
    /// tmpfs. A read or a write needs no disk.
    Memory,
    /// A read or a write may wait, but a seek or a look at the metadata does not.
    Disk,
    /// Any call may wait for a server.
    Remote,
}

#[derive(Clone, Copy)]
pub(crate) struct Status {
    pub medium: Medium,
    /// Zero if it is unknown, as for most of /proc.
    pub size: u64,
}

/// The settings of std's `OpenOptions`, which gives no way to read them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OpenSettings {
    pub read: bool,
    pub write: bool,
    pub append: bool,
    pub truncate: bool,
    pub create: bool,
    pub create_new: bool,
    pub mode: u32,
    pub custom_flags: i32,
}

impl OpenSettings {
    pub const NONE: OpenSettings = OpenSettings {
        read: false,
        write: false,
        append: false,
        truncate: false,
        create: false,
        create_new: false,
        mode: 0o666,
        custom_flags: 0,
    };

    pub fn writes(&self) -> bool {
        self.write || self.append
    }

    pub fn to_std(self) -> fs::OpenOptions {
        let mut options = File::options();
        options.read(self.read).write(self.write).append(self.append).truncate(self.truncate);
        options.create(self.create).create_new(self.create_new);
        options.mode(self.mode).custom_flags(self.custom_flags);
        options
    }

    /// A named pipe is then opened at once, or not at all.
    pub fn nonblocking(self) -> OpenSettings {
        OpenSettings { custom_flags: self.custom_flags | libc::O_NONBLOCK, ..self }
    }

    /// The flags that std would pass. `None` if it would refuse these settings.
    pub fn flags(&self) -> Option<i32> {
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
        let others = only_if(self.append, libc::O_APPEND) | self.custom_flags & !libc::O_ACCMODE;
        Some(libc::O_CLOEXEC | access | creation | others)
    }

    pub fn is_nonblocking(&self) -> bool {
        self.custom_flags & libc::O_NONBLOCK != 0
    }
}

/// Whether a non-blocking open has failed where a blocking one would wait: for a named pipe's reader, or for another
/// process to give up its lease. This may block.
pub(crate) fn would_open_wait(path: &Path, error: &io::Error) -> bool {
    let is_pipe = || fs::metadata(path).is_ok_and(|it| it.file_type().is_fifo());
    error.kind() == io::ErrorKind::WouldBlock || lacks_other_end(error) && is_pipe()
}

pub(crate) fn lacks_other_end(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::ENXIO)
}

/// How a stored file has been opened.
#[derive(Clone, Copy, Default)]
pub(crate) struct Flags {
    pub writes: bool,
    pub appends: bool,
    /// False with `O_DIRECT`, under which even a read that must not wait goes to the disk.
    pub uses_cache: bool,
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
