//! Making, listing and removing folders.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs::{self, FileType, Metadata};
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{fmt, io};

use super::offload::{Fail, GoThrough, on_thread};
use crate::cancel::CancelOnce;
use crate::scheduler::checkpoint;

/// How many entries a thread reads at a time.
const BATCH: usize = 256;

/// Makes one folder, whose parent must exist.
#[track_caller]
pub fn create_dir(path: impl AsRef<Path>) -> io::Result<()> {
    let path = path.as_ref();
    on_thread(GoThrough, || fs::create_dir(path))
}

/// Makes a folder and any parents that it lacks. It is no error if it exists.
#[track_caller]
pub fn create_dir_all(path: impl AsRef<Path>) -> io::Result<()> {
    DirBuilder::new().recursive(true).create(path)
}

/// Removes an empty folder.
#[track_caller]
pub fn remove_dir(path: impl AsRef<Path>) -> io::Result<()> {
    let path = path.as_ref();
    on_thread(GoThrough, || fs::remove_dir(path))
}

/// Removes a folder with all that is in it. It follows no symbolic link.
#[track_caller]
pub fn remove_dir_all(path: impl AsRef<Path>) -> io::Result<()> {
    let path = path.as_ref();
    on_thread(GoThrough, || fs::remove_dir_all(path))
}

/// Makes folders with chosen settings, like [`std::fs::DirBuilder`].
#[derive(Debug)]
pub struct DirBuilder(fs::DirBuilder);

impl DirBuilder {
    /// The settings of [`create_dir`].
    #[allow(clippy::new_without_default, reason = "as std's")]
    pub fn new() -> DirBuilder {
        DirBuilder(fs::DirBuilder::new())
    }

    /// Also makes the parents, as [`create_dir_all`] does.
    pub fn recursive(&mut self, recursive: bool) -> &mut DirBuilder {
        self.0.recursive(recursive);
        self
    }

    /// The permissions of new folders, less the process's umask. The default is `0o777`.
    #[cfg(unix)]
    pub fn mode(&mut self, mode: u32) -> &mut DirBuilder {
        self.0.mode(mode);
        self
    }

    /// Makes the folder.
    #[track_caller]
    pub fn create(&self, path: impl AsRef<Path>) -> io::Result<()> {
        let path = path.as_ref();
        on_thread(GoThrough, || self.0.create(path))
    }
}

/// The entries of a folder, in no particular order and without `.` and `..`.
///
/// ```
/// let count = turnwise::run(|| turnwise::fs::read_dir("/").map(Iterator::count))?;
/// assert_eq!(count, std::fs::read_dir("/")?.count());
/// # Ok::<(), std::io::Error>(())
/// ```
#[track_caller]
pub fn read_dir(path: impl AsRef<Path>) -> io::Result<ReadDir> {
    let path = path.as_ref();
    on_thread(Fail, || {
        let rest = Some(fs::read_dir(path)?);
        let mut entries = ReadDir {
            batch: VecDeque::new(),
            rest,
            #[cfg(unix)]
            device: fs::metadata(path).map_or(0, |folder| folder.dev()),
            cancel: CancelOnce::default(),
        };
        entries.read_batch();
        Ok(entries)
    })
}

/// The entries of a folder, from [`read_dir`].
///
/// A [cancelled](crate#cancellation) task gets one error and then `None`, so a loop that skips errors ends too. Outside
/// that cancellation the listing goes on, and misses nothing.
#[derive(Debug)]
#[must_use = "an iterator lists nothing until it is used"]
pub struct ReadDir {
    batch: VecDeque<io::Result<DirEntry>>,
    /// `None` once it has ended.
    rest: Option<fs::ReadDir>,
    /// The one that the folder is on.
    #[cfg(unix)]
    device: u64,
    cancel: CancelOnce,
}

impl ReadDir {
    /// This may block.
    fn read_batch(&mut self) {
        let wrap = |inner: fs::DirEntry| DirEntry {
            file_type: inner.file_type().ok(),
            inner,
            #[cfg(unix)]
            device: self.device,
        };
        self.batch.extend(self.rest.iter_mut().flatten().take(BATCH).map(|entry| entry.map(wrap)));
        self.rest.take_if(|_| self.batch.len() < BATCH);
    }

    #[track_caller]
    fn fill(&mut self) -> io::Result<()> {
        checkpoint(1)?;
        if self.batch.is_empty() {
            on_thread(Fail, || {
                self.read_batch();
                Ok(())
            })?;
        }
        Ok(())
    }
}

impl Iterator for ReadDir {
    type Item = io::Result<DirEntry>;

    #[track_caller]
    fn next(&mut self) -> Option<io::Result<DirEntry>> {
        if self.batch.is_empty() && self.rest.is_none() {
            return None;
        }
        let entry = match self.fill() {
            Ok(()) => self.batch.pop_front()?,
            Err(error) => Err(error),
        };
        self.cancel.pass_on(entry)
    }
}

/// One entry of a folder.
pub struct DirEntry {
    inner: fs::DirEntry,
    /// The type is fetched with the listing, since on some file systems that takes a system call.
    file_type: Option<FileType>,
    #[cfg(unix)]
    device: u64,
}

impl DirEntry {
    /// The path that was given to [`read_dir`], joined with the name.
    pub fn path(&self) -> PathBuf {
        self.inner.path()
    }

    /// The name alone.
    pub fn file_name(&self) -> OsString {
        self.inner.file_name()
    }

    /// What is known of the entry. It follows no symbolic link.
    #[track_caller]
    pub fn metadata(&self) -> io::Result<Metadata> {
        // By now the path may lead to another file, as the folder may have been moved. This is for the benchmark row `list-large`.
        #[cfg(unix)]
        if crate::scheduler::in_task() {
            super::offload::pay_for(Fail, 0)?;
            if let Some(Ok(known)) = crate::sys::cache::metadata(&self.path(), false)
                && (known.dev(), known.ino()) == (self.device, self.ino())
            {
                return Ok(known);
            }
        }
        on_thread(Fail, || self.inner.metadata())
    }

    /// Whether it is a file, a folder or a symbolic link.
    #[track_caller]
    pub fn file_type(&self) -> io::Result<FileType> {
        match self.file_type {
            Some(file_type) => Ok(file_type),
            None => on_thread(Fail, || self.inner.file_type()),
        }
    }

    /// The number of its inode.
    #[cfg(unix)]
    pub fn ino(&self) -> u64 {
        self.inner.ino()
    }
}

impl fmt::Debug for DirEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}
