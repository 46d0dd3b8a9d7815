//! Opening a file.
//!
//! In a task every open is non-blocking, so that none can wait for ever where a cancellation cannot reach it.

use std::path::Path;
use std::{fs, io};

use super::File;
use super::offload::{Fail, GoThrough, on_thread, pay_for};
use crate::retry::retry_until;
use crate::scheduler::{in_task, on_behalf_of_caller};
use crate::sys::cache;
use crate::sys::file::would_open_wait;
use crate::sys::open_settings::OpenSettings;

/// Says how to open a file, like [`std::fs::OpenOptions`].
///
/// ```
/// use std::io::Write;
/// use turnwise::fs::OpenOptions;
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("log");
/// turnwise::run(|| OpenOptions::new().append(true).create(true).open(path)?.write_all(b"started"))?;
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct OpenOptions(OpenSettings);

macro_rules! setters {
    ($($(#[$doc:meta])+ $name:ident $(in $part:ident)?: $type:ty;)+) => {$(
        $(#[$doc])+
        pub fn $name(&mut self, $name: $type) -> &mut OpenOptions {
            self.0$(.$part)?.$name = $name;
            self
        }
    )+};
}

impl OpenOptions {
    /// Options that are all off.
    #[allow(clippy::new_without_default, reason = "as std's")]
    pub fn new() -> OpenOptions {
        OpenOptions(OpenSettings::default())
    }

    setters! {
        /// Allows reading.
        read: bool;
        /// Allows writing.
        write: bool;
        /// Allows writing, and makes each write go to the end.
        append: bool;
        /// Empties the file. It needs `write`.
        truncate: bool;
        /// Makes the file if there is none. It needs `write` or `append`.
        create: bool;
        /// Makes the file, and fails if anything is at its path.
        create_new: bool;
        /// The permissions of a new file, less the process's umask. The default is `0o666`.
        #[cfg(unix)]
        mode in system: u32;
        /// Further flags for the system's `open`, such as `O_NOFOLLOW`.
        #[cfg(unix)]
        custom_flags in system: i32;
        /// What others may do with the file while it is open. The default lets them read, write and remove it.
        #[cfg(windows)]
        share_mode in system: u32;
        /// Further flags for `CreateFile`, such as `FILE_FLAG_DELETE_ON_CLOSE`.
        #[cfg(windows)]
        custom_flags in system: u32;
    }

    pub(super) fn for_copy_with(permissions: &fs::Permissions) -> OpenOptions {
        OpenOptions(OpenSettings::default().with_permissions(permissions))
    }

    /// Opens the file at `path`.
    ///
    /// # Errors
    ///
    /// As std's, and on [cancellation](super#cancellation) if it is opened only to read.
    #[track_caller]
    pub fn open(&self, path: impl AsRef<Path>) -> io::Result<File> {
        let file = self.open_plain(path.as_ref())?;
        Ok(File::new(cache::status(&file), file, self.0.is_nonblocking()))
    }

    /// Opens std's file, which may be left non-blocking.
    #[track_caller]
    pub(super) fn open_plain(&self, path: &Path) -> io::Result<fs::File> {
        self.open_then(path, Ok)
    }

    /// As [`OpenOptions::open_plain`]. If the file is opened to write, `work` runs on the same thread, and so may block.
    #[track_caller]
    pub(super) fn open_then<T: Send>(
        &self,
        path: &Path,
        work: impl Fn(fs::File) -> io::Result<T> + Sync,
    ) -> io::Result<T> {
        let settings = &self.0;
        if !settings.writes() {
            pay_for(Fail, 0)?;
        }
        if !in_task() {
            return work(settings.to_std().open(path)?);
        }
        if settings.is_plain_read()
            && let Some(opened) = cache::open(path)
        {
            return work(opened?);
        }
        let label = "a named pipe's reader, or the end of a lease";
        on_behalf_of_caller(|| retry_until(label, None, || try_open(path, settings, &work)))
    }
}

/// `None` if a blocking open would have to wait for another process.
fn try_open<T: Send>(
    path: &Path,
    asked: &OpenSettings,
    work: &(impl Fn(fs::File) -> io::Result<T> + Sync),
) -> io::Result<Option<T>> {
    let if_cancelled = if asked.writes() { GoThrough } else { Fail };
    on_thread(if_cancelled, || match asked.nonblocking().to_std().open(path) {
        Err(error) if !asked.is_nonblocking() && would_open_wait(path, &error) => Ok(None),
        opened => work(opened?).map(Some),
    })
}
