//! An open file: how to get one, and its calls that move no bytes.

mod conversions;
mod transfer;

use std::fs::{self, FileTimes, Metadata, Permissions, TryLockError};
use std::path::Path;
use std::time::SystemTime;
use std::{fmt, io};

use super::OpenOptions;
use super::offload::{Fail, GoThrough, IfCancelled, on_thread};
use super::storage::Storage;
use super::stream::Stream;
use crate::retry::retry_until;
use crate::scheduler::{in_task, on_behalf_of_caller};
use crate::sys::file::{Medium, Status, settle_flags};

/// An open file, like [`std::fs::File`]. The [module](super#cancellation) says which calls a cancellation stops.
///
/// `&File` is `Read`, `Write` and `Seek` too. Tasks that share a file take turns at its position, in order of arrival.
/// It has no buffer of its own. Dropping it closes it. That parks the task if it could be slow: on a remote file
/// system, and for a file over 1 MiB that is open to write or has been removed.
///
/// ```
/// use std::io::{self, Seek, Write};
/// use turnwise::fs::File;
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("greeting");
/// let text = turnwise::run(|| {
///     let mut file = File::create_new(path)?;
///     file.write_all(b"hello")?;
///     file.sync_all()?;
///     file.rewind()?;
///     io::read_to_string(file)
/// })?;
/// assert_eq!(text, "hello");
/// # Ok::<(), io::Error>(())
/// ```
pub struct File(Backing);

enum Backing {
    Storage(Storage),
    Stream(Stream),
}

impl File {
    /// Opens a file to read.
    #[track_caller]
    pub fn open(path: impl AsRef<Path>) -> io::Result<File> {
        File::options().read(true).open(path)
    }

    /// Opens a file to write. It is made if there is none, and emptied if there is.
    #[track_caller]
    pub fn create(path: impl AsRef<Path>) -> io::Result<File> {
        File::options().write(true).create(true).truncate(true).open(path)
    }

    /// Makes a file, and opens it to read and write. It fails if anything is at `path`.
    #[track_caller]
    pub fn create_new(path: impl AsRef<Path>) -> io::Result<File> {
        File::options().read(true).write(true).create_new(true).open(path)
    }

    /// The same as [`OpenOptions::new`].
    pub fn options() -> OpenOptions {
        OpenOptions::new()
    }

    /// `is_nonblocking` says whether the user has asked for that mode.
    pub(super) fn new(status: Status, file: fs::File, is_nonblocking: bool) -> File {
        if status.medium == Medium::Stream {
            return File(Backing::Stream(Stream::new(file, is_nonblocking)));
        }
        let flags = settle_flags(&file, is_nonblocking);
        File(Backing::Storage(Storage::new(file, status.medium, flags)))
    }

    pub(super) fn plain(&self) -> &fs::File {
        match &self.0 {
            Backing::Storage(storage) => storage.get(),
            Backing::Stream(stream) => stream.source.get(),
        }
    }

    pub(super) fn is_stream(&self) -> bool {
        matches!(self.0, Backing::Stream(_))
    }

    /// Another handle to the same open file, with the same position.
    pub fn try_clone(&self) -> io::Result<File> {
        Ok(File(match &self.0 {
            Backing::Storage(storage) => Backing::Storage(storage.try_clone()?),
            Backing::Stream(stream) => Backing::Stream(stream.try_clone()?),
        }))
    }

    /// Waits until the data and the metadata have reached the disk.
    #[track_caller]
    pub fn sync_all(&self) -> io::Result<()> {
        on_thread(GoThrough, || self.plain().sync_all())
    }

    /// As [`File::sync_all`], but it may leave out metadata that a read does not need.
    #[track_caller]
    pub fn sync_data(&self) -> io::Result<()> {
        on_thread(GoThrough, || self.plain().sync_data())
    }

    /// Cuts the file, or lengthens it with zeros. Its position stays where it is.
    #[track_caller]
    pub fn set_len(&self, size: u64) -> io::Result<()> {
        on_thread(GoThrough, || self.plain().set_len(size))
    }

    /// Sets who may use the file.
    #[track_caller]
    pub fn set_permissions(&self, permissions: Permissions) -> io::Result<()> {
        on_thread(GoThrough, || self.plain().set_permissions(permissions))
    }

    /// Sets when the file was last read or changed.
    #[track_caller]
    pub fn set_times(&self, times: FileTimes) -> io::Result<()> {
        on_thread(GoThrough, || self.plain().set_times(times))
    }

    /// Sets when the file was last changed.
    #[track_caller]
    pub fn set_modified(&self, time: SystemTime) -> io::Result<()> {
        self.set_times(FileTimes::new().set_modified(time))
    }

    /// What is known of the file.
    #[track_caller]
    pub fn metadata(&self) -> io::Result<Metadata> {
        self.ask(Fail, fs::File::metadata)
    }

    /// Whether the file is a terminal. std's `IsTerminal` is sealed.
    pub fn is_terminal(&self) -> bool {
        io::IsTerminal::is_terminal(self.plain())
    }

    #[track_caller]
    fn ask<T: Send>(
        &self,
        if_cancelled: IfCancelled,
        call: impl FnOnce(&fs::File) -> io::Result<T> + Send,
    ) -> io::Result<T> {
        match &self.0 {
            Backing::Storage(storage) => storage.ask(if_cancelled, call),
            Backing::Stream(stream) => call(stream.source.get()),
        }
    }

    /// Waits until no other handle has the file locked, and locks it. Closing the file unlocks it.
    ///
    /// The system does not announce an unlock, so a task keeps trying, at most 50 ms apart. Waiters are served in no
    /// particular order.
    #[track_caller]
    pub fn lock(&self) -> io::Result<()> {
        self.wait_for_lock(fs::File::lock, fs::File::try_lock)
    }

    /// As [`File::lock`], for a lock that many handles can hold together.
    #[track_caller]
    pub fn lock_shared(&self) -> io::Result<()> {
        self.wait_for_lock(fs::File::lock_shared, fs::File::try_lock_shared)
    }

    #[track_caller]
    fn wait_for_lock(
        &self,
        lock: fn(&fs::File) -> io::Result<()>,
        try_lock: fn(&fs::File) -> Result<(), TryLockError>,
    ) -> io::Result<()> {
        if !in_task() {
            return lock(self.plain());
        }
        let attempt = || match self.ask(Fail, |file| Ok(try_lock(file)))? {
            Err(TryLockError::WouldBlock) => Ok(None),
            locked => Ok(Some(locked?)),
        };
        on_behalf_of_caller(|| retry_until("a lock on a file", None, attempt))
    }

    /// As [`File::lock`], but it fails with `WouldBlock` rather than wait for another handle.
    #[track_caller]
    pub fn try_lock(&self) -> Result<(), TryLockError> {
        self.ask(GoThrough, |file| Ok(file.try_lock())).map_err(TryLockError::Error)?
    }

    /// As [`File::lock_shared`], but it fails with `WouldBlock` rather than wait for another handle.
    #[track_caller]
    pub fn try_lock_shared(&self) -> Result<(), TryLockError> {
        self.ask(GoThrough, |file| Ok(file.try_lock_shared())).map_err(TryLockError::Error)?
    }

    /// Gives up this handle's lock.
    #[track_caller]
    pub fn unlock(&self) -> io::Result<()> {
        self.ask(GoThrough, fs::File::unlock)
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.plain().fmt(f)
    }
}
